import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.errors import JobError
from runner.models.checks import quality
from runner.models.checks.answers import default_tolerance
from runner.models.checks.cases import AnswerCollector, Cases, write_answers, write_cases
from runner.models.checks.judges import Transcript
from runner.models.checks.quality import Grader
from runner.models.user_labels import Classes
from runner.pipeline.decoders import Decoder
from runner.pipeline.records import Layout, Window
from runner.pipeline.settings import DecoderSettings
from runner.schema.examples import Case, Decision, Example, Grading

DECODERS = {
    Decision.TOP: ("label", "softmax"),
    Decision.LABEL_SET: ("labels", "sigmoid"),
    Decision.NEIGHBOURS: ("embedding", "identity"),
    Decision.ORDER: ("score", "identity"),
}


def graded(batches, grading, cases=(), name="logits"):
    """The right answers are those that the expected outputs give."""
    batches = [
        (
            *({name: np.array(outputs, float)} if name else outputs for outputs in (expected, made)),
            inputs,
            np.array(counted),
        )
        for expected, made, inputs, counted in batches
    ]
    collector = AnswerCollector(Decoder(grading.decoder), cases)
    write_cases(Path(), cases)
    answers = (answer for theirs, *_, counted in batches for _, answer in collector.add(theirs, counted))
    write_answers(Path(), answers if cases else ())
    writer, grader = Grader(grading, ()), Grader(grading, (), Cases(Path()))
    for theirs, ours, inputs, counted in batches:
        grader.grade(writer.reference(theirs, inputs, {"counted": counted}), ours, inputs)
    return grader.result(10)


def grading_of(decision, labels=()):
    return Grading("text-classification", decision, DecoderSettings(*DECODERS[decision], list(labels)))


def in_one_batch(expected, made, decision, cases=None, labels=(), **more):
    cases = cases or [Case(f"line {row}", f"text {row}") for row in range(len(expected))]
    return graded([(expected, made, {}, [True] * len(expected))], grading_of(decision, labels), cases, **more)


def test_all_examples_count_also_those_whose_outputs_were_not_kept(monkeypatch):
    monkeypatch.setattr(quality, "_WHOLE_BYTES", 1)
    first, second = [[1, 0], [0, 1]], [[0, 1], [1, 0]]
    result = graded(
        [
            (first, first, {}, [True, True]),
            (first, second, {}, [True, True]),
            (first, first, {}, [True, False]),
        ],
        grading_of(Decision.TOP, ["no", "yes"]),
        [Case(f"line {row}", classes=label) for row, label in enumerate([[0], [1], [0], None, [1]])],
    )
    assert result.relative_error == 0
    assert result.agreement == 3 / 5
    # Of the four labelled examples, one became wrong.
    drop = {"quality_drop": 1 / 4, "quality_drop_count": 4, "quality_drop_spread": np.std([0, 0, 1, 0])}
    assert result.scores == pytest.approx(
        {"agreement_count": 5, "accuracy": 2 / 4, "reference_accuracy": 3 / 4, **drop}
    )
    assert [(changed.place, changed.reference, changed.answer) for changed in result.changed] == [
        ("line 2", "no (0.731)", "yes (0.731)"),
        ("line 3", "yes (0.731)", "no (0.731)"),
    ]


def test_perplexity_leaves_out_padding_and_each_first_token():
    inputs = {"input_ids": np.array([[3, 0, 1, 2]]), "attention_mask": np.array([[1, 1, 1, 0]])}
    even = np.zeros((1, 4, 4))
    sure = np.log([[[0.5, 0.2, 0.2, 0.1], [0.25, 0.125, 0.5, 0.125], [0.25] * 4, [math.nan] * 4]])
    result = graded([(even, sure, inputs, [True])], Grading("text-generation"))
    assert result.scores == pytest.approx(
        {"agreement_count": 1, "agreement_spread": 0, "perplexity": 4, "reference_perplexity": 4}
    )
    assert result.mismatch is None


def test_only_the_ten_that_changed_most_are_kept():
    result = in_one_batch([[0, 1]] * 30, [[row, 1] for row in range(30)], Decision.TOP, labels="ab")
    assert [changed.place for changed in result.changed] == [f"line {row}" for row in range(29, 19, -1)]


@pytest.mark.parametrize(
    ("labels", "words"),
    [([0, 1, 2], None), ([2, 1, 0], "it answers 2 (c) where the file says 0"), ([1, 0, 0], "only 0%")],
)
def test_labels_in_another_order_are_pointed_out(labels, words):
    cases = [Case(classes=[label]) for label in labels]
    label_warning = in_one_batch(np.eye(3), np.eye(3), Decision.TOP, cases, "abc").label_warning
    assert label_warning is None if words is None else words in label_warning


def test_a_multi_label_decision_is_the_whole_set():
    expected, made = [[3, 1, -1]] * 4, [[3, 1, -1], [3, -1, -1], [3, 1, 1], [3, -1, 1]]
    cases = [Case(classes=[0, 1])] * 3 + [Case()]
    result = in_one_batch(expected, made, Decision.LABEL_SET, cases, "abc")
    assert result.agreement == 1 / 4
    assert result.scores["f1"] == 2 * 5 / (8 + 6)
    assert result.scores["reference_f1"] == 2 * 6 / (8 + 6)
    assert result.scores["quality_drop"] == pytest.approx(2 / (8 + 6))
    assert result.changed[0].answer == "a (0.953), c (0.731)"


@pytest.mark.parametrize(
    "label", ['["Joy", "fear"]', "joy; fear", "joy,2", "['joy' 'fear']", "[1 0 1]", "[1.0, 0.0, 1.0]"]
)
def test_a_set_of_labels_is_read_as_people_write_it(label):
    classes = Classes(["joy", "anger", "fear"])
    assert classes.several(Example("", label=label)) == [0, 2]
    with pytest.raises(JobError, match="Did you mean anger"):
        classes.several(Example("", label="joy|angre"))


@given(st.integers(0, 1000), st.integers(21, 150), st.floats(0, 1))
def test_neighbours_are_those_that_a_plain_search_finds(seed, count, noise):
    chance = np.random.default_rng(seed)
    expected = chance.normal(size=(count, 8))
    made = expected + noise * chance.normal(size=expected.shape)
    theirs, ours = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True) for vectors in (expected, made))
    nearest = [np.argsort(-vectors @ vectors.T)[:, 1:11] for vectors in (theirs, ours)]
    kept = [len(set(one) & set(other)) / 10 for one, other in zip(*nearest, strict=True)]
    result = in_one_batch(expected, made, Decision.NEIGHBOURS, name="sentence_embedding")
    assert result.agreement == pytest.approx(np.mean(kept), abs=0.005)
    assert result.scores.pop("agreement_spread") == pytest.approx(np.std(kept), abs=0.02)
    assert result.scores.pop("agreement_count") == count
    cosines = (theirs * ours).sum(1)
    assert result.scores == pytest.approx({"cosine_mean": cosines.mean(), "cosine_min": cosines.min()}, abs=1e-5)


def test_equal_texts_and_small_files_hide_no_change_and_invent_none():
    chance = np.random.default_rng(0)
    repeated = np.tile(chance.normal(size=(3, 8)), (20, 1))
    assert in_one_batch(repeated, repeated + chance.normal(size=(60, 8)) / 1e6, Decision.NEIGHBOURS).agreement == 1
    assert in_one_batch(chance.normal(size=(9, 8)), chance.normal(size=(9, 8)), Decision.NEIGHBOURS).agreement < 0.8


def test_each_query_searches_all_passages():
    angles = np.array([0, *np.arange(1, 13) / 10])
    expected = np.stack([np.cos(angles), np.sin(angles)], 1)
    cases = [Case(passages=[(2, 1.0), (12, 1.0), (1, 0.0)])] + [Case(is_passage=True)] * 12
    scores = in_one_batch(expected, expected[[0, 2, 1, *range(3, 13)]], Decision.NEIGHBOURS, cases).scores
    best = 1 + 1 / math.log2(3)
    assert scores["recall_at_10"] == 0.5
    assert scores["reference_recall_at_10"] == 0.5
    assert [scores["ndcg_at_10"], scores["reference_ndcg_at_10"]] == pytest.approx([1 / best, 1 / math.log2(3) / best])


def test_scores_are_ordered_within_a_query_or_all_together():
    expected, made = np.array([[3, 2, 1, 9, 8]]).T, np.array([[2, 3, 1, -8, -9]]).T
    cases = [Case(query=query, relevance=grade) for query, grade in zip([0, 0, 0, 1, 1], [1, 0, 0, 2, 0], strict=True)]
    result = in_one_batch(expected, made, Decision.ORDER, cases)
    assert result.agreement == 3 / 4
    assert result.scores["ndcg_at_10"] == pytest.approx((1 / math.log2(3) + 1) / 2)
    assert result.scores["reference_ndcg_at_10"] == pytest.approx(1)
    assert result.scores["agreement_count"] == result.scores["quality_drop_count"] == 2
    assert in_one_batch(expected, made, Decision.ORDER).agreement == pytest.approx(3 / 10)
    assert "may be ranks" in in_one_batch(-expected, made, Decision.ORDER, cases).label_warning


def test_each_value_of_a_regression_orders_the_examples():
    grading = Grading("text-classification", Decision.ORDER, DecoderSettings("regression", labels=["x", "y"]))
    assert graded([([[1, 1], [2, 2]], [[1, 2], [2, 1]], {}, [True, True])], grading, [Case(), Case()]).agreement == 0.5


def test_a_span_lies_in_the_context_and_ends_after_it_starts():
    def logits(starts, ends):
        return {"start_logits": np.array([starts], float), "end_logits": np.array([ends], float)}

    case = Case(layout=Layout([Window(4, offsets=[None, (0, 2), (3, 5), (6, 8)])], "11 12 13"))
    expected = logits([9, 1, 2, 0], [9, 3, 0, 2.5])
    batches = [
        (expected, made, {}, [True])
        for made in (logits([0, 0, 5, 0], [0, 0, 0, 5]), logits([0, 5, 0, 0], [0, 5, 0, 0]))
    ]
    result = graded(
        batches, Grading("question-answering", Decision.SPAN, DecoderSettings("span")), [case, case], name=None
    )
    assert result.agreement == 0.5
    assert result.changed[0].reference == "12 13"
    assert result.changed[0].answer == "11"


def test_transcripts_are_compared_word_by_word_without_case_and_punctuation():
    judge = Transcript(Grading("automatic-speech-recognition", Decision.TRANSCRIPT), Cases())
    judge.add(Case(transcript="Aa, b-c. b!"), {"text": "AA B C"}, {"text": " AA B"})
    scores, [changed] = judge.scores(), judge.changed()
    assert scores["agreement"] == 1 - 1 / 3
    assert scores["wer"] == 2 / 4
    assert scores["reference_wer"] == 1 / 4
    assert scores["quality_drop"] == 1 / 4
    assert changed.reference == "AA B C"
    assert changed.answer == "AA B"


def test_the_tolerance_is_that_of_the_coarsest_thing_that_ran():
    plain = {"dtype": "float32", "kv_cache": "off"}
    looser = [{"autocast": "float16"}, {"kv_cache": "bfloat16"}, {"quantization": "int8"}, {"quantization": "int4"}]
    tolerances = [default_tolerance(plain | more) for more in ({}, *looser)]
    assert tolerances[0] == 1e-3
    assert tolerances == sorted(set(tolerances))
