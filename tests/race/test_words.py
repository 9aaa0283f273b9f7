"""What a race's result says, and its rules on made-up rows."""

import pytest

from runner.cli.web.wording import VISITOR
from runner.results.limits import Limits
from runner.results.sections import Outcome, Result
from runner.results.stats.estimate import Estimate
from runner.results.verdicts.misses import misses_on_resources, sure_misses_on_resources
from runner.results.verdicts.proven import misses_on_answers
from runner.results.verdicts.verdict import Subject, Verdict, complexity
from runner.views.figures import figure_sentences
from runner.views.rivals import rivals_sentence
from runner.views.sentence import verdict_sentence
from tests.support.reports import timed_row

LIMITS = Limits(max_p95_ms=50, min_agreement=0.99)


def row(backend, *arguments, agreement=1.0, examples=872, **more):
    job = (f"backend={backend}", "hardware.threads=2", "scenario.input_shapes.batch_size=1", *arguments)
    metrics = {"agreement": agreement, "relative_error": 0.05 if arguments else 1e-6}
    return timed_row(*job, metrics=metrics, model={"examples": {"count": examples}}, **more)


def misses_of(row, limits):
    return misses_on_resources(row, limits) + misses_on_answers([row], limits)[row]


def raced(best, others=None):
    misses = misses_of(best, LIMITS)
    results = {best: Result(Outcome.MISSES if misses else Outcome.CHOSEN, None, misses), **(others or {})}
    return Verdict(Subject.of(best), LIMITS, results, best, raced=True)


def test_the_answer_comes_with_what_came_close():
    best = row("openvino", "backend.quantization=int8", agreement=0.9965, ms=7.2, speedup=3.1, reach=0.06)
    close = row("onnxruntime", "backend.quantization=int8", agreement=0.976)
    others = {close: Result(Outcome.MISSES, Estimate(1, 0.9, 1.1), misses_of(close, LIMITS))}
    verdict = raced(best, others | {row("pytorch"): Result(Outcome.SLOWER) for _ in range(14)})
    assert verdict_sentence(verdict) == "Ship OpenVINO int8: 3.1× faster than PyTorch, 99.6% of 872 answers unchanged."
    assert figure_sentences(verdict) == [
        "Settings: batch 1, 2 threads.",
        "It does 139 examples/s, and its p95 is 9.00 ms.",
        "The speed-up's 95% interval is 2.9× to 3.3×.",
    ]
    assert (
        rivals_sentence(verdict)
        == "ONNX Runtime int8 is as fast, but changes 2.40% of the answers. 14 others were slower."
    )


def test_when_nothing_fits_the_suggested_limits_would_hold():
    slow = verdict_sentence(raced(row("openvino", ms=49.87)))
    assert slow.endswith("Raise --max-p95-ms from 50 to 62.4 or more.")
    changing = verdict_sentence(raced(row("openvino", "backend.quantization=int8", agreement=0.9768)))
    assert changing.endswith("changes 2.32% of the answers. With --min-agreement 0.95, OpenVINO int8 would fit.")


def test_advice_in_the_app_names_its_fields_and_buttons():
    slow = verdict_sentence(raced(row("openvino", ms=49.87)), VISITOR)
    assert slow.endswith("Raise “Time limit (ms)” from 50 to 62.4 or more.")
    changing = verdict_sentence(raced(row("openvino", "backend.quantization=int8", agreement=0.9768)), VISITOR)
    assert changing.endswith("With “Same answers (%)” 95, OpenVINO int8 would fit.")
    assert verdict_sentence(raced(row("openvino", disturbed=True)), VISITOR).endswith("then press Resume.")


def test_a_disturbed_winner_is_no_answer():
    verdict = raced(row("openvino", disturbed=True))
    assert verdict.choice is None
    assert verdict_sentence(verdict).startswith("Cannot tell")


@pytest.mark.parametrize(
    ("agreement", "whole", "out"), [(63 / 64, False, False), (60 / 64, False, True), (63 / 64, True, True)]
)
def test_a_sample_rules_out_only_what_is_surely_too_low(agreement, whole, out):
    checked = row("openvino", "backend.quantization=int8", agreement=agreement, examples=64)
    assert bool(misses_on_answers([checked], LIMITS, [] if whole else [checked])[checked]) == out


@pytest.mark.parametrize(
    ("seconds", "out"), [([0.01] * 9 + [0.2], False), ([0.08, 0.09], True), ([0.01] * 37 + [0.2] * 3, True)]
)
def test_one_slow_call_among_few_rules_nothing_out(seconds, out):
    assert bool(list(sure_misses_on_resources(row("openvino", ms=80), seconds, LIMITS))) == out


def test_the_simplest_changes_the_model_least_and_then_takes_least():
    order = [row("openvino", "hardware.threads=1"), row("onnxruntime"), row("openvino", "backend.dtype=bfloat16")]
    order += [row("openvino", f"backend.quantization={name}") for name in ("int8", "int8-static", "int4")]
    assert sorted([*order[3:], *order[:3]], key=complexity) == order


def slower(times):
    return Result(Outcome.SLOWER, Estimate.around(1 / times, 0.02))


def test_the_answer_says_where_the_gain_comes_from():
    best = row("openvino", "backend.quantization=int8", speedup=6.0)
    verdict = raced(best, {row("openvino"): slower(2.5), row("pytorch"): slower(6)})
    assert rivals_sentence(verdict).startswith(
        "About 2.4× of its speed-up comes from OpenVINO float32, and 2.5× from int8."
    )


@pytest.mark.parametrize(
    ("instructions", "times", "said"),
    [("avx2", 1.2, "lacks VNNI"), ("avx512_vnni", 1.0, "takes as long as it saves"), ("avx2", 0.5, None)],
)
def test_it_says_why_int8_gains_nothing(instructions, times, said):
    best = row("openvino", speedup=2.0, machine={"int8_instructions": instructions})
    sentence = rivals_sentence(raced(best, {row("openvino", "backend.quantization=int8"): slower(times)}))
    assert said in sentence if said else "gains nothing" not in sentence
