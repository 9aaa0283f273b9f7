"""A plugin for tests that this machine cannot run: they are listed by cause at the end, and in CI they fail."""

import os
import tomllib
from collections import Counter
from pathlib import Path

import pytest

from runner import extras

_PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
_EXTRAS = [name for name in _PROJECT["optional-dependencies"] if name not in ("all", "dev", "onnxruntime-gpu")]
# Taken now, since some tests pretend that an extra is missing.
MISSING_EXTRAS = [name for name in _EXTRAS if extras.is_missing(name)]


def needs_extra(name):
    if name in MISSING_EXTRAS:
        pytest.skip(f"needs the {name} extra")


def skip_if_an_extra_is_asked_for(printed):
    """The product knows best which jobs need which extra, so tests do not repeat that."""
    for name in MISSING_EXTRAS:
        if f"needs the '{name}' extra" in " ".join(printed.split()):
            needs_extra(name)


def _reason(report):
    return report.longrepr[2].removeprefix("Skipped: ")


def _refuse_skip(report, node):
    if report.skipped and os.environ.get("RUNNER_REQUIRE_ALL") and not node.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"Only GPU tests may be left out here. This one {_reason(report)}."
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _refuse_skip((yield), item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refuse_skip((yield), collector)


def pytest_terminal_summary(terminalreporter):
    if causes := Counter(map(_reason, terminalreporter.stats.get("skipped", ()))):
        terminalreporter.section("left out")
        for cause, count in causes.most_common():
            terminalreporter.line(f"{count:4}  {cause}")
