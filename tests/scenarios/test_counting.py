"""The figures of generation, on a clock that only the made-up runtime moves."""

import numpy as np
import pytest

from runner.backends.base import Call
from runner.errors import JobError
from runner.job.scenarios import make_scenario
from runner.job.worker.rotation import Rotation
from runner.job.worker.timing import LoadedModel
from runner.machine.clock import RoundPlan
from runner.machine.processes.requests import WorkerState
from runner.models.decoding import Generation
from runner.results.stats.latency import latency_metrics
from runner.results.stats.samples import Samples
from runner.results.stats.startup import first_call_metrics
from runner.results.stats.tokens import token_metrics
from runner.schema.generation import GenerationOptions


class Runtime:
    """The first token takes 100 ms, and each later one 10 ms."""

    def __init__(self, short_by=0):
        self.now = 0.0
        self.short_by = short_by

    def generation(self, prompt, decoding):
        marks = []

        def run():
            for step in range(decoding.new_tokens - self.short_by):
                self.now += 0.01 if step else 0.1
                marks.append(self.now)

        return Generation(run, lambda: np.zeros((len(prompt["input_ids"]), len(marks))), marks.clear, marks)


def timed_round(rotation, calls):
    rotation.time(RoundPlan(calls, 0))
    return rotation.last_round()


def measure(batch, runtime=None, **options):
    runtime = runtime or Runtime()
    scenario = make_scenario(GenerationOptions(kind="generation", new_tokens=5, **options))
    ones = np.ones((batch, 16), int)
    rotation = Rotation([scenario.bind(runtime, {"input_ids": ones, "attention_mask": ones})], lambda: runtime.now)
    rounds = [timed_round(rotation, 1) for _ in range(10)]
    return latency_metrics(Samples(rounds), batch) | token_metrics(rounds), rounds


@pytest.mark.parametrize("padding", [None, 64])
def test_the_worked_example(padding):
    metrics, rounds = measure(4, pad_to_multiple_of=padding)
    expected = {
        "samples": 10,
        "ttft_p50_ms": 100,
        "tpot_p50_ms": 10,
        "itl_p99_ms": 10,
        "latency_p50_ms": 140,
        "prefill_tokens_s": 640,
        "decode_tokens_s": 400,
        "output_tokens_s": 142.86,
        "throughput_samples_s": 28.57,
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=0.005)
    assert sum(len(note["gaps_s"]) for item in rounds for note in item.notes) == 40


def test_sixteen_times_the_batch_has_the_same_tpot_and_sixteen_times_the_tokens():
    one, sixteen = measure(1)[0], measure(16)[0]
    assert sixteen["tpot_p50_ms"] == pytest.approx(one["tpot_p50_ms"])
    for name in ("output_tokens_s", "decode_tokens_s", "prefill_tokens_s"):
        assert sixteen[name] == pytest.approx(16 * one[name])


def test_a_runtime_that_stops_early_is_not_timed():
    with pytest.raises(JobError, match="Asked for 5 new tokens, but got 4"):
        measure(1, Runtime(short_by=1))


def test_compiling_at_first_sight_of_each_shape_is_all_in_the_first_call_and_not_in_the_samples():
    runtime, seen = Runtime(), set()

    def call(size):
        def run():
            runtime.now += 0.01 * size + (0 if size in seen else 2)
            seen.add(size)

        return Call(run, list)

    sizes = [3, 1, 3, 2]
    rotation = Rotation([call(size) for size in sizes], lambda: runtime.now)
    model = LoadedModel(None, runtime, rotation, [{"x": np.zeros(size)} for size in sizes])
    first_calls = list(model.first_calls(WorkerState(lambda stage: None)))
    rounds = [timed_round(rotation, 4)]
    assert rounds[0].seconds == pytest.approx([0.03, 0.01, 0.03, 0.02])
    assert first_call_metrics(first_calls, rounds, compiled=True) == pytest.approx(
        {"first_call_s": 6.03, "compile_s": 6}
    )
