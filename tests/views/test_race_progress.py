"""What `decide` shows while it runs."""

import io
import math
from types import SimpleNamespace

import pytest
from rich.console import Console

from runner.results.limits import Limits
from runner.views import progress
from runner.views.console import make_console
from tests.support.reports import timed
from tests.support.simulated_race import Model, race


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setenv("TERM", "xterm")
    return clock


def logged(models, limits, *, seed=0, verbose=False):
    _, bench = race(models, limits, seed=seed)
    with progress.RaceProgress(make_console(screen := io.StringIO()), verbose=verbose) as view:
        for name, arguments, _ in bench.progress.method_calls:
            getattr(view, name)(*arguments)
    return [line.partition("] ")[2] for line in screen.getvalue().splitlines()]


def test_a_log_has_a_line_for_each_change_of_leader_and_none_for_the_others():
    models = [Model("slow", ms=40), Model("broken", crashes=True), Model("fast", ms=10), Model("late", ms=30)]
    assert logged(models, Limits()) == ["Leading: slow", "Leading: fast"]
    assert sum(line.startswith(("broken: crashed", "late: ok")) for line in logged(models, Limits(), verbose=True)) == 2


def test_a_leader_that_misses_a_limit_in_the_end_is_replaced():
    models = [Model("leader", ms=10, final_ms=90), Model("loser", ms=30)]
    assert logged(models, Limits(max_p95_ms=60)) == ["Leading: leader", "Leading: loser"]


@pytest.mark.parametrize("seed", range(3))
def test_equal_candidates_do_not_swap_places_in_each_round(seed):
    assert len(logged([Model("a"), Model("b"), Model("c")], Limits(), seed=seed)) <= 3


@pytest.mark.parametrize(("deadline", "left"), [(math.inf, "about 7 min left"), (300, "at most 4 min left")])
def test_a_terminal_has_the_leader_and_the_time_left_in_one_display(clock, deadline, left):
    screen = io.StringIO()
    with progress.RaceProgress(Console(file=screen, force_terminal=True, width=100), deadline) as view:
        view.begin_race(3)
        view.begin("first")
        clock.now += 60
        view.end("first", timed())
        view.foresee(4)
        view.lead("first")
        view.begin("second")
        view.stage("run")
        shown = screen.getvalue().rpartition("\x1b[2K")[2]
    assert "Leading: first" in shown
    assert f"0:01:00, {left}; timing: second" in shown
    assert "first: ok" not in screen.getvalue()
