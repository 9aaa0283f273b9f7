"""Using the web app as a visitor does."""

import json
import re
from pathlib import Path

import pytest

from tests.support.running import write

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)

LOGIN = {"RUNNER_LOGIN": "ann:correct-horse"}
LONG_RUN = {"model": "builtin:bert-tiny", "backend": ["pytorch"], "scenario.duration": "60"}


def field(page, name, form="field"):
    return page.locator(f"#{form}-" + re.sub(r"\W", "-", name))


def fill(page, name, text, form="field"):
    field(page, name, form).locator("input").fill(text)
    field(page, name, form).locator("input").press("Enter")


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
    write(f"out/{name}/.request.json", json.dumps({"values": values, "state": "waiting", "reason": ""}))


def stored(key):
    return [json.loads(file.read_text()).get(key) for file in sorted(Path("out").glob("*/.request.json"))]
