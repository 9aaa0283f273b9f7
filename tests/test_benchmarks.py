"""The benchmarks drive a worker through the package's inside, so a change there can break them unseen."""

import contextlib

import pytest

from runner.job.context import SweepResources
from tests.support.running import REPOSITORY
from tests.support.tiny import tiny


@pytest.mark.slow
def test_our_worker_takes_turns_with_the_bare_loop(cli, monkeypatch):
    """`cli` lends its servers."""
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    import turns

    monkeypatch.setattr(turns, "noise_interval", lambda samples: samples)
    with contextlib.closing(SweepResources()) as shared:
        samples = turns.against_bare_loop("bare_loop.py", [tiny("bert", ""), "backend=openvino"], shared, 2, 4)
    assert [turn.pair for turn in samples.job] == [0] * 4 + [1] * 4
    assert len(samples.baseline) == 8
    assert all(turn.seconds and min(turn.seconds) > 0 for turn in samples.job + samples.baseline)
