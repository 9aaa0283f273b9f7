from pathlib import Path

import pytest

from runner.cli.gate import finish_gate
from runner.results.row import make_row
from runner.results.verdicts.gate import Thresholds
from runner.results.verdicts.paired import judge_jobs
from runner.views.gate_words import gate_sentence
from tests.support.reports import timed
from tests.support.running import write

LIMIT = Thresholds(0.05)


def job(speedup=1.0, *arguments, model="./old", **fields):
    return timed(
        "backend=openvino", *arguments, speedup=speedup, also={"baseline_model": model, "baseline": "self"}, **fields
    )


@pytest.mark.parametrize(
    ("jobs", "verdict"),
    [
        ([{"reach": 0.05}], "Passed"),
        ([{"speedup": 2, "reach": 0.5}], "Passed"),
        ([{"reach": 0.08}], "Inconclusive"),
        ([{"speedup": 1 / 1.15, "reach": 0.08}], "Failed"),
        ([{"speedup": 1 / 1.15, "reach": 0.2}], "Inconclusive"),
        ([{"speedup": 0.1, "disturbed": True}], "Inconclusive"),
        ([{"speedup": None}], "Inconclusive"),
        ([{}, {"status": "unsupported"}], "Inconclusive"),
        ([{}, {"status": "incomplete"}], "Inconclusive"),
        ([{}, {"status": "mismatch"}, {"reach": 0.5}], "Failed"),
        ([], "Inconclusive"),
    ],
)
def test_the_words_the_markdown_and_the_exit_code_agree(capfd, jobs, verdict):
    codes = [finish_gate([job(**fields) for fields in jobs], LIMIT, strict, Path()) for strict in (False, True)]
    assert codes == {"Passed": [0, 0], "Failed": [1, 1], "Inconclusive": [0, 1]}[verdict]
    said, markdown = capfd.readouterr().out, Path("gate.md").read_text()
    assert said.splitlines()[-1].startswith(f"{verdict}: ")
    assert markdown.startswith(f"**{verdict}:** ")
    assert ("passed" in markdown.lower()) == (verdict == "Passed")


def test_the_markdown_has_the_change_the_answers_and_the_versions_and_text_stays_text():
    baseline = {"python": "../env", "version_differences": {"openvino": {"job": "2", "baseline": "1"}}}
    metrics = {"baseline_agreement": 0.975, "baseline_relative_error": 0.02}
    finish_gate([job(0.8, model="./<b>|*@old", baseline=baseline, metrics=metrics)], LIMIT, False, Path())
    markdown = Path("gate.md").read_text()
    for words in ("+25.0% (+22.5% to +27.5%)", "97.5% of the decisions", "error of 0.0200", "openvino 1 → 2"):
        assert words in markdown
    assert "&lt;b&gt;\\|\\*" in markdown
    assert "<b>" not in markdown
    assert "@old" not in markdown


SAME_WEIGHTS = {"fingerprint": "a", "other_fingerprints": {"baseline_model": "a"}}
OTHER_WEIGHTS = {"fingerprint": "b", "other_fingerprints": {"baseline_model": "a"}}


def answering(agreement, examples, weights=OTHER_WEIGHTS, error=0.1, speedup=1.0, baseline=None, **metrics):
    metrics = {"baseline_examples": examples or 2, **metrics}
    report = job(speedup, metrics={"baseline_agreement": agreement, "baseline_relative_error": error, **metrics})
    report.baseline.update(baseline or {})
    report.model.update(weights | ({"examples": {"count": examples}} if examples else {}))
    return report


def sentence(*reports, **limits):
    return gate_sentence(judge_jobs(map(make_row, reports), Thresholds(0.05, **limits)))


@pytest.mark.parametrize(
    ("agreement", "examples", "weights", "least", "verdict", "words"),
    [
        (0.0, 40, OTHER_WEIGHTS, None, "Passed", "changes 100% of the answers on 40 examples"),
        (0.0, 40, OTHER_WEIGHTS, 0.5, "Failed", "100% of the answers on 40 examples, which breaks --min-agreement 0.5"),
        (0.98, 400, SAME_WEIGHTS, None, "Failed", "2% of the answers on 400 examples, which breaks the default of"),
        (0.98, 400, SAME_WEIGHTS, 0, "Passed", "changes 2% of the answers"),
        (0.98, 400, SAME_WEIGHTS, 0.95, "Passed", "which keeps --min-agreement 0.95"),
        (1.0, 298, SAME_WEIGHTS, None, "Inconclusive", "about 299 examples"),
        (1.0, 299, SAME_WEIGHTS, None, "Passed", "changes none of the answers"),
        (0.996, 1000, OTHER_WEIGHTS, 0.99, "Passed", "0.4% of the answers"),
        (0.995, 1000, OTHER_WEIGHTS, 0.99, "Inconclusive", "0.5% of the answers"),
        (1.0, 1000, OTHER_WEIGHTS, 1, "Inconclusive", "any number of examples"),
        (1.0, 0, OTHER_WEIGHTS, 0.01, "Inconclusive", "give inputs=FILE"),
        (None, 40, OTHER_WEIGHTS, None, "Passed", "relative error of 0.100"),
        (None, 40, SAME_WEIGHTS, None, "Inconclusive", "no answers to count"),
    ],
)
def test_a_limit_on_the_agreement_must_be_proven(agreement, examples, weights, least, verdict, words):
    said = sentence(answering(agreement, examples, weights), min_agreement=least)
    assert said.startswith(f"{verdict}: ")
    assert said.count(words) == 1


def test_the_same_numbers_need_no_proof():
    said = sentence(answering(1.0, 0, error=1e-6), min_agreement=1, max_accuracy_drop=0)
    assert said.startswith("Passed: ")
    assert said.count("computes the same numbers") == 1


@pytest.mark.parametrize(("weights", "verdict"), [(SAME_WEIGHTS, "Passed"), (OTHER_WEIGHTS, "Inconclusive")])
def test_equal_tokens_show_the_same_numbers_only_with_the_same_weights(weights, verdict):
    assert sentence(answering(1.0, 4, weights, error=None), min_agreement=0.99).startswith(verdict)


@pytest.mark.parametrize(("weights", "verdict"), [("pretrained", "Failed"), ("random", "Passed")])
def test_an_upgrade_has_the_default_limit_unless_it_draws_the_weights(weights, verdict):
    report = answering(0.9, 40, {"weights": weights}, baseline={"python": "../env"})
    report.config["baseline_model"] = None
    assert sentence(report).startswith(verdict)


def test_only_the_examples_that_both_models_answered_count():
    said = sentence(answering(1.0, 1000, baseline_examples=20), min_agreement=0.99)
    assert said.startswith("Inconclusive: ")
    assert "on 20 examples" in said


@pytest.mark.parametrize(
    ("figure", "new", "examples", "verdict"),
    [
        ("accuracy", 0.48, 2000, "Failed"),
        ("accuracy", 0.499, 2000, "Passed"),
        ("accuracy", 0.499, 100, "Inconclusive"),
        ("accuracy", None, 2000, "Inconclusive"),
        ("wer", 0.48, 2000, "Passed"),
        ("wer", 0.52, 2000, "Failed"),
    ],
)
def test_a_limit_on_the_tasks_figure_replaces_the_default(figure, new, examples, verdict):
    metrics = {figure: new, "baseline_quality": 0.5, "baseline_drop_spread": 0.15, "quality_drop_count": examples}
    said = sentence(answering(0.97, examples, SAME_WEIGHTS, **metrics), max_accuracy_drop=0.01)
    assert said.startswith(f"{verdict}: ")
    assert "changes 3% of the answers" in said


def test_changed_answers_are_named_however_many_other_reasons_there_are():
    slow = [job(1 / factor) for factor in (2, 3, 4, 5)]
    said = sentence(*slow, answering(0.75, 40))
    assert "and 1 more" in said
    assert "changes 25% of the answers" in said


def test_a_foreign_file_stays_and_the_verdict_stands(capfd):
    mine = write("gate.md", "mine")
    assert finish_gate([job(0.5)], LIMIT, False, Path()) == 1
    assert mine.read_text() == "mine"
    assert "not written by runner" in capfd.readouterr().err
