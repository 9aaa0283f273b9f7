from dataclasses import astuple
from pathlib import Path
from types import SimpleNamespace

import pytest

from runner.machine import waiting
from tests.support.running import write


@pytest.mark.parametrize(
    ("waits", "cpu_s", "share"),
    [
        pytest.param([0.01, 0.4], 1.2, 0.4, id="the most delayed thread counts"),
        pytest.param([0.5, 0.5, 0.5, 0.5], 2.0, 0, id="threads that wait for each other"),
        pytest.param([], 1.0, None, id="a kernel that does not tell"),
    ],
)
def test_the_share_of_a_second_on_two_cores(monkeypatch, waits, cpu_s, share):
    def count(scale):
        monkeypatch.setattr(
            waiting, "time", SimpleNamespace(perf_counter=lambda: scale, process_time=lambda: scale * cpu_s)
        )
        ticks = {"cpu": 120, "cpu0": 10, "cpu1": 30, "cpu10": 80}
        write("stat", "".join(f"{name} 1 2 3 4 5 6 7 {9 + scale * stolen} 0 0\n" for name, stolen in ticks.items()))
        for thread, seconds in enumerate(waits):
            write(f"self/task/{thread}/schedstat", f"5 {int((7 + scale * seconds) * 1e9)} 3\n")

    monkeypatch.setattr(waiting, "PROC", Path())
    count(0)
    timer = waiting.CoreTimer([0, 1])
    count(1)
    assert astuple(timer.stop()) == pytest.approx((cpu_s, share, 0.3))
