from pathlib import Path

import pytest

from runner.cli.gate import finish_gate
from runner.results.verdicts.gate import Thresholds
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


def test_a_foreign_file_stays_and_the_verdict_stands(capfd):
    mine = write("gate.md", "mine")
    assert finish_gate([job(0.5)], LIMIT, False, Path()) == 1
    assert mine.read_text() == "mine"
    assert "not written by runner" in capfd.readouterr().err
