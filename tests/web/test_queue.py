"""A run's state follows its process."""

import signal
from pathlib import Path

import psutil
import pytest

from runner.cli.web.run import RunState, load_run
from tests.support.app import LONG_RUN, expect, open_run, press, queue_up, stored, submit, tab
from tests.support.running import wait_for

pytestmark = pytest.mark.browser


def test_the_queue_holds_ten_survives_a_restart_and_a_run_can_be_cancelled(page, serve):
    for number in range(10):
        queue_up(f"0{number}", LONG_RUN)
    server = serve()
    page.goto(server.url)
    submit(page)
    expect(page.locator("#run h3")).to_have_text("Waiting, at position 10 of 10")
    submit(page)
    expect(page.locator("#verdict")).to_contain_text("The queue is full")
    tab(page, "Runs")
    press(page, "Cancel")
    expect(page.locator("#run h3")).to_have_text("Cancelled")
    page.goto("about:blank")
    server.process.send_signal(signal.SIGTERM)
    server.finish()
    server.assert_nothing_left()
    assert stored("state") == ["running", *["waiting"] * 9, "cancelled"]
    assert load_run(Path("out/00/.request.json")).state == RunState.WAITING


def test_a_run_that_outlived_its_server_can_be_cancelled_and_a_killed_one_is_not_done(page, serve):
    queue_up("first", LONG_RUN)
    server = serve()
    orphan = psutil.Process(wait_for(lambda: stored("pid")[0]))
    server.process.kill()
    server.process.wait()

    page.goto(serve().url)
    open_run(page, "first")
    expect(page.locator("#run h3")).to_contain_text("Running")
    assert stored("pid") == [orphan.pid]
    assert orphan.is_running()
    press(page, "Cancel")
    expect(page.locator("#run h3")).to_have_text("Cancelled")
    server.assert_nothing_left()

    press(page, "Resume")
    wait_for(lambda: stored("pid") != [orphan.pid])
    psutil.Process(stored("pid")[0]).kill()
    expect(page.locator("#run h3")).to_have_text("Stopped")
    expect(page.locator("#run .mistake").first).to_contain_text("killed by signal 9")


def test_a_run_is_checked_again_when_it_starts_and_ends_at_the_time_limit(serve):
    queue_up("a", LONG_RUN | {"model": "net.py:make"})
    queue_up("b", LONG_RUN)
    serve("--max-time", "2s")
    wait_for(lambda: stored("state") == ["stopped", "stopped"])
    first, second = stored("reason")
    assert "Python files" in first
    assert "limit of 2 s" in second
