"""A run's state follows its process."""

import contextlib
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from runner.cli.web import command
from runner.cli.web.run import RunState, load_run
from runner.cli.web.settings import Settings
from runner.cli.web.state import State
from tests.support.app import LONG_RUN, expect, open_run, press, queue_up, stored, submit
from tests.support.reports import store, timed
from tests.support.running import wait_for, write
from tests.support.scripts import cue


def process_of(run):
    return wait_for(lambda: load_run(Path("out", run, ".request.json").resolve()).process())


@pytest.fixture
def idle_run(cued_backend):
    """It outlasts any test, and leaves the cores to the browser."""
    write("conf/backend/idle.yaml", f"runtime: cued\nscript: {cue('net', 'time.sleep(999)', 'check')}")
    return {"model": "builtin:bert-tiny", "backend": ["idle"]}


@pytest.mark.browser
@pytest.mark.xdist_group("app")
def test_the_queue_holds_ten_and_outlives_its_server_and_each_run_ends_as_its_process_does(page, serve, idle_run):
    for number in range(10):
        queue_up(f"0{number}", idle_run)
    killed = serve()
    page.goto(killed.url)
    submit(page)
    expect(page.locator("#run h3")).to_have_text("Waiting, at position 10 of 10")
    submit(page)
    expect(page.locator("#verdict")).to_contain_text("The queue is full")
    page.go_back()
    press(page, "Cancel")
    expect(page.locator("#run h3")).to_have_text("Cancelled")
    page.goto("about:blank")
    orphan = process_of("00")
    killed.process.kill()
    killed.process.wait()
    assert stored("state") == ["running", *["waiting"] * 9, "cancelled"]
    for number in range(2, 10):
        shutil.rmtree(f"out/0{number}")

    # The next server follows the run that is still going, and can cancel it.
    server = serve()
    page.goto(f"{server.url}#run=00")
    expect(page.locator("#run h3")).to_contain_text("Running")
    assert stored("pid") == [orphan.pid, None, None]
    assert orphan.is_running()
    press(page, "Cancel")
    expect(page.locator("#run h3")).to_have_text("Cancelled")
    killed.assert_nothing_left()

    # A resumed run goes to the end of the queue, and a killed one is not done.
    waited = process_of("01")
    press(page, "Resume")
    expect(page.locator("#run h3")).to_have_text("Waiting, at position 1 of 1")
    page.get_by_role("link", name="All runs").click()
    open_run(page, "01")
    expect(page.locator("#run")).to_contain_text("This is the run 01.")
    waited.kill()
    expect(page.locator("#run h3")).to_have_text("Stopped")
    expect(page.locator("#run .mistake").first).to_contain_text("killed by signal 9")

    # A server that is stopped ends its run, and leaves it to the next server.
    process_of("00")
    page.goto("about:blank")
    server.process.send_signal(signal.SIGTERM)
    server.finish()
    server.assert_nothing_left()
    assert stored("state") == ["running", "stopped", "cancelled"]
    assert load_run(Path("out/00/.request.json")).state == RunState.WAITING


def test_the_apps_command_tells_only_why_it_could_not_end():
    started = [sys.executable, "-m", command.__name__]
    refused = subprocess.run([*started, "backend=openvno"], capture_output=True, text=True)
    assert refused.stderr.startswith("backend=openvno is no preset")
    assert refused.stdout == f"Error: {refused.stderr}\n"
    write("out/a/report.json", "{")
    store([timed()])
    warned = subprocess.run([*started, "aggregate", "out"], capture_output=True, text=True)
    assert "a/report.json" in warned.stdout
    assert warned.stderr == ""


@pytest.mark.slow
def test_a_run_is_checked_again_when_it_starts_and_ends_at_the_time_limit():
    queue_up("a", LONG_RUN | {"model": "net.py:make"})
    queue_up("b", LONG_RUN)
    state = State(Settings([Path("out").resolve()], max_seconds=1))
    state.queue.start()
    with contextlib.closing(state.queue), contextlib.closing(state.uploads):
        wait_for(lambda: stored("state") == ["stopped", "stopped"])
    first, second = stored("reason")
    assert "Python files" in first
    assert "limit of 1 s" in second
