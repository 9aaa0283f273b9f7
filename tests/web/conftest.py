import contextlib
import re
import shutil
import signal
from pathlib import Path

import pytest

from tests.support.hub import stand_in
from tests.support.running import Command, write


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
    arguments = ["--allow", "models", "--max-time", "20m"]
    with stand_in() as hub, serving(folder, cache_dir, arguments, hub.environment) as server:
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
