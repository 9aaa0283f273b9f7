"""The benchmarks drive a worker through the package's inside, so a change there can break them unseen."""

import contextlib

import pytest

from runner.jobs.context import SweepResources
from tests.support.running import REPOSITORY
from tests.support.tiny import tiny


@pytest.mark.slow
def test_our_worker_takes_turns_with_the_bare_loop(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    from turns import against_bare_loop

    with contextlib.closing(SweepResources()) as shared:
        ratio = against_bare_loop("bare_loop.py", [tiny("bert", "")], shared, 2, 4)
    assert 0 < ratio.low <= ratio.value <= ratio.high
