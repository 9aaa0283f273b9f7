import contextlib
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from tests.support.hub import stand_in
from tests.support.running import REPOSITORY, Command, wait_for, write
from tests.support.scripts import cue


@contextlib.contextmanager
def serving(folder, cache_dir, arguments, environment):
    write(folder / "conf/local/site.yaml", f"cache_dir: {cache_dir}")
    # Or the test that runs beside this one would disturb its jobs.
    write(folder / "conf/hardware/cpu.yaml", "isolation: 'off'")
    command = Command(["serve", "out", "--port", 0, *arguments], env=environment, cwd=folder)
    try:
        line = command.process.stdout.readline()
        assert line, command.finish().err
        command.url = re.search(r"http://\S+", line)[0]
        yield command
    finally:
        if command.process.poll() is None:
            command.process.send_signal(signal.SIGINT)
            command.finish()
    command.assert_nothing_left()


@pytest.fixture
def serve(cache_dir):
    """Starts an app for this test alone."""
    with contextlib.ExitStack() as servers:

        def start(*arguments, **environment):
            return servers.enter_context(serving(Path.cwd(), cache_dir, arguments, environment))

        yield start


@pytest.fixture(scope="module")
def shared_app(tmp_path_factory, cache_dir):
    folder = tmp_path_factory.mktemp("app")
    (folder / "models").mkdir()
    with contextlib.chdir(folder):
        script = cue("faulty", "raise ValueError('no such kernel')", "check")
        write("conf/backend/faulty.yaml", f"runtime: cued\nscript: {script}")
    environment = {
        "HOME": str(folder),
        "HF_HUB_CACHE": str(folder / "hub"),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(REPOSITORY / "tests/support/site"), os.getenv("PYTHONPATH")])),
    }
    arguments = ["--allow", "~/models", "--max-time", "20m"]
    with stand_in() as hub, serving(folder, cache_dir, arguments, environment | hub.environment) as server:
        server.folder = folder
        server.hub = hub
        yield server


@pytest.fixture
def app(shared_app, monkeypatch):
    """The module's app, since starting one takes longer than most tests. The test runs in its folder."""
    monkeypatch.chdir(shared_app.folder)
    yield shared_app
    for run in Path("out").glob("*/"):
        shutil.rmtree(run)


@pytest.fixture(scope="module")
def shared_page(browser, shared_app):
    """Its `faults` are the errors of scripts, and the requests to any host but this one."""
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.faults = []
        outside = re.compile(r"^(https?|wss?)://(?!127\.0\.0\.1[:/])")
        context.route(outside, lambda route: (page.faults.append(route.request.url), route.abort()))
        page.on("pageerror", lambda error: page.faults.append(error.stack))
        page.on(
            "console", lambda message: "Content Security Policy" in message.text and page.faults.append(message.text)
        )
        unanswered = set()
        page.on("request", lambda request: request.url.endswith("/predict") and unanswered.add(request))
        page.on("requestfinished", lambda request: unanswered.discard(request))
        page.on("domcontentloaded", lambda _: unanswered.clear())
        page.goto(shared_app.url)
        yield page
        # On a busy machine, the server could not end those in the two seconds that it takes to stop.
        wait_for(lambda: page.wait_for_timeout(200) or not unanswered)


@pytest.fixture
def visitor(shared_page, app):
    """The module's page on its first tab, since loading one takes longer than most tests."""
    shared_page.get_by_role("tab", name="Decide").click()
    yield shared_page
    faults, shared_page.faults = shared_page.faults, []
    assert faults == []
