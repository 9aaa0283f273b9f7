"""A limit on the answers is proven, with one risk for the whole verdict."""

import numpy as np
import pytest

from runner.results.limits import Limits
from runner.results.table import build_table
from runner.results.verdicts.proven import examples_to_check
from runner.results.verdicts.recommend import recommend
from runner.views.answers import answer_of, answers
from tests.support.reports import timed


def float32(count=2000):
    return timed("backend=pytorch", ms=20, speedup=1, metrics={"agreement": 1.0}, model={"examples": {"count": count}})


def int8(changed, count=2000, backend="onnxruntime", speedup=2.0, batch_size=2, **metrics):
    metrics = {"agreement": 1 - changed / (count or 1), "relative_error": 0.05} | metrics
    job = (f"backend={backend}", "backend.quantization=int8", f"batch_size={batch_size}")
    model = {"examples": {"count": count}} if count else {}
    return timed(*job, ms=10 * batch_size / speedup, speedup=speedup, metrics=metrics, model=model)


def judge(*reports, **limits):
    [verdict] = recommend(build_table(reports), Limits(**limits))
    return verdict


@pytest.mark.parametrize(
    ("changed", "count", "is_shipped"),
    [
        *[(0, 0, False), (0, 2, False), (0, 40, False), (0, 298, False), (0, 299, True)],
        *[(1, 500, True), (2, 500, False), (4, 1000, True), (5, 1000, False), (12, 2000, True), (13, 2000, False)],
    ],
)
def test_without_a_limit_99_percent_must_be_proven_in_every_view(changed, count, is_shipped):
    [answer] = answers(build_table([float32(count), int8(changed, count)]))
    assert judge(float32(count), int8(changed, count)).choice.quantization == ("int8" if is_shipped else "none")
    assert answer.sentence.startswith("Ship ONNX Runtime int8") == is_shipped


def test_0_lifts_the_limit():
    assert judge(float32(0), int8(0, 0), min_agreement=0).choice.quantization == "int8"


def test_too_few_examples_give_the_safe_row_and_the_number_that_would_decide():
    answer = answer_of(judge(float32(40), int8(0, 40)))
    assert answer.sentence.startswith("Ship PyTorch float32")
    assert answer.details.endswith(
        "With recommend --min-agreement 0.9, ONNX Runtime int8 is 2× faster still: "
        "it changes none of the answers, on too few examples to prove 99% (about 299 could)."
    )
    assert answer.caveats == []


def test_each_looser_limit_that_is_named_gives_the_row_that_is_named():
    reports = [float32(), int8(28), int8(70, backend="openvino", speedup=3)]
    rivals = answer_of(judge(*reports)).details
    assert "--min-agreement 0.98, ONNX Runtime int8 is 2× faster still: it changes 1.40%" in rivals
    assert "--min-agreement 0.95, OpenVINO int8 is 3× faster still" in rivals
    assert judge(*reports, min_agreement=0.98).choice.backend == "onnxruntime"
    assert judge(*reports, min_agreement=0.95).choice.backend == "openvino"


def test_a_close_miss_leaves_less_risk_for_the_next_and_a_clear_one_leaves_all():
    second = int8(12)
    assert judge(float32(), int8(22, backend="openvino", speedup=3), second).choice.quantization == "none"
    assert judge(float32(), int8(80, backend="openvino", speedup=3), second).choice.backend == "onnxruntime"


def test_another_batch_size_is_no_second_chance():
    assert judge(float32(), int8(20, batch_size=8, speedup=3), int8(0)).choice.quantization == "none"


def test_the_example_is_the_unit_where_it_holds_many_decisions():
    # 0.7% of the tokens changed: a few in each text, or all of them in a few texts.
    assert judge(float32(), int8(14, agreement_spread=0.02)).choice.quantization == "int8"
    assert judge(float32(), int8(14, agreement_spread=0.083)).choice.quantization == "none"


def test_a_limit_on_the_tasks_figure_replaces_that_on_the_agreement():
    speech = {"wer": 0.052, "reference_wer": 0.05, "quality_drop": 0.002, "quality_drop_spread": 0.03}
    verdict = judge(float32(), int8(60, **speech), max_accuracy_drop=0.01)
    assert "Its WER is 0.0520, and the original's is 0.0500." in answer_of(verdict).details
    assert judge(float32(), int8(60, **speech), max_accuracy_drop=0.0025).choice.quantization == "none"


def test_a_row_that_was_judged_on_its_calibration_examples_proves_nothing():
    earlier = timed(
        "backend=openvino",
        "backend.quantization=int8-static",
        speedup=2,
        metrics={"agreement": 1.0, "relative_error": 0.05},
        model={"examples": {"count": 2000}},
        also={"backend.hold_out": False},
    )
    assert judge(float32(), earlier).choice.quantization == "none"


def generated(task="text-generation", **metrics):
    model = {"task": task, "examples": {"count": 2000}}
    return timed("scenario=generation", metrics={"agreement": 1.0, "relative_error": 0.05} | metrics, model=model)


@pytest.mark.parametrize("task", ["text-generation", "text2text-generation"])
def test_next_tokens_prove_nothing_of_a_whole_text(task):
    assert judge(generated(task)).choice is None
    sentence = answer_of(judge(generated(task, agreement_unfinished=0.0))).sentence
    assert "all 2,000 texts unchanged word for word" in sentence


def test_a_text_that_goes_on_beyond_what_was_compared_is_not_known_to_be_unchanged():
    sentence = answer_of(judge(generated(agreement_unfinished=0.3))).sentence
    assert sentence.startswith("Nothing fits")
    assert "changes none of the texts in their first 64 tokens, but 30% go on" in sentence
    assert judge(generated(agreement_unfinished=0.3), min_agreement=0.6).choice


def test_a_tighter_limit_gets_more_examples_and_a_looser_one_the_same():
    limits = (Limits(min_agreement=0.9), Limits(), Limits(min_agreement=0.999), Limits(max_accuracy_drop=0.005))
    assert list(map(examples_to_check, limits)) == [2500, 2500, 25_000, 5000]


@pytest.mark.parametrize("count", [400, 1000])
def test_several_candidates_just_below_the_limit_are_shipped_in_at_most_one_of_twenty_verdicts(count):
    chance, backends = np.random.default_rng(0), {"onnxruntime": 2, "openvino": 3, "neural_compressor": 4}
    draws = [tuple(chance.binomial(count, 0.0101, len(backends))) for _ in range(400)]
    shipped = {}
    for draw in set(draws):
        rivals = [int8(int(changed), count, *pair) for changed, pair in zip(draw, backends.items(), strict=True)]
        shipped[draw] = judge(float32(count), *rivals).choice.quantization == "int8"
    assert 0 < np.mean([shipped[draw] for draw in draws]) <= 0.05


def test_a_test_that_takes_all_the_risk_is_the_last():
    def labelled(drop, backend, speedup):
        return int8(9, 100, backend, speedup, quality_drop=drop, quality_drop_spread=0.3, quality_drop_count=100)

    better = labelled(-0.09, "openvino", 2)
    assert judge(float32(100), better, max_accuracy_drop=0.01).choice.backend == "openvino"
    after_a_close_miss = judge(float32(100), labelled(0, "onnxruntime", 3), better, max_accuracy_drop=0.01)
    assert after_a_close_miss.choice.backend == "pytorch"


def test_random_weights_prove_nothing_of_the_real_ones():
    report = int8(0)
    report.config.update(model="./mine", no_weights=True)
    assert judge(report).choice is None
