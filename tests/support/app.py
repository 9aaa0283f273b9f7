"""Using the web app as a visitor does."""

import contextlib
import fcntl
import json
import re
from pathlib import Path

import pytest

from tests.support.running import write

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)

LOGIN = {"RUNNER_LOGIN": "ann:correct-horse"}
# It outlasts any test, and leaves a core for the browser.
LONG_RUN = {
    "model": "builtin:bert-small",
    "backend": ["pytorch"],
    "hardware.threads": "1",
    "scenario.input_shapes.batch_size": "64",
    "scenario.iterations": "10000",
}


def field(page, name, form="field"):
    return page.locator(f"#{form}-" + re.sub(r"\W", "-", name))


def fill(page, name, text, form="field"):
    field(page, name, form).locator("input").fill(text)
    field(page, name, form).locator("input").press("Enter")


def upload(page, name, content):
    page.locator("#ask-upload input").set_input_files(write(f"mine/{name}", content))


def tab(page, name):
    page.get_by_role("tab", name=name).click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def submit(page):
    tab(page, "All options")
    press(page, "Run")


def open_run(page, name):
    tab(page, "Runs")
    page.locator(f'#run-list [data-run="{name}"]').click()


def log_in(page, password="correct-horse"):
    page.get_by_label("username").fill("ann")
    page.get_by_label("password").fill(password)
    press(page, "Login")


def queue_up(name, values):
    # With its time, the run keeps its place in the list when its first job starts.
    run = {"values": values, "state": "waiting", "reason": "", "submitted_at": "2025-01-01T00:00:00+00:00"}
    write(f"out/{name}/.request.json", json.dumps(run))


@contextlib.contextmanager
def busy_machine():
    """Runs are queued and taken up, but their commands do not start."""
    with Path("out/.timing.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def stored(key):
    return [json.loads(file.read_text()).get(key) for file in sorted(Path("out").glob("*/.request.json"))]
