"""The sentence that every view opens on."""

import html
import re
from pathlib import Path

import pytest

from runner.results.table import build_table
from runner.results.warnings import JobWarning, WarningKind
from runner.views.answers import answers
from tests.support.reports import store, timed

FAILED = {"status": "failed", "stage": "load", "error": "No."}


def answer(*reports):
    [found] = answers(build_table(reports))
    return found


def baseline():
    return timed("backend=pytorch", ms=20, speedup=1)


def test_the_terminal_the_markdown_the_page_and_recommend_say_the_same_sentence(cli):
    store([timed("backend=openvino", ms=8, speedup=2.5), baseline()])
    sentence = "Ship OpenVINO float32, batch 2: 2.5× faster than PyTorch, the same answers on synthetic inputs."
    figures = "It does 250 examples/s, and its p95 is 10.0 ms. The speed-up's 95% interval is 2.5× to 2.5×."
    printed = [" ".join(cli(command, "out").out.split()) for command in ("aggregate", "recommend")]
    written = [html.unescape(Path("out", name).read_text()) for name in ("summary.md", "report.html")]
    assert [sentence in text.replace("\\", "") for text in (*printed, *written)] == [True] * 4
    assert all(figures in text for text in (*printed, *written))
    assert printed[0].endswith(f"{sentence} {figures}")


@pytest.mark.parametrize(
    ("rows", "start"),
    [
        ([{"ms": 40, "speedup": 0.5}, None], r"Ship PyTorch float32.*2\.0× .* faster than OpenVINO"),
        ([{"ms": 40, "speedup": 0.5}], "Keep the baseline, which beats OpenVINO"),
        ([{"ms": 20, "speedup": 1.01}], "Cannot tell OpenVINO .* from its baseline"),
        ([{"ms": 5, "speedup": 4, "metrics": {"relative_error": None}}, None], "The fastest is OpenVINO.*unchecked"),
        (
            [{"ms": 5, "speedup": 4, "status": "mismatch", "stage": "check", "error": "No."}, None],
            "PyTorch.* only result",
        ),
        ([{"ms": 5, "speedup": 4, "disturbed": True}], "Cannot tell: other processes disturbed"),
        ([FAILED], r"Nothing to ship: .*1 failed"),
    ],
)
def test_only_a_checked_row_that_is_shown_to_be_best_is_called_one_to_ship(rows, start):
    found = answer(*(timed("backend=openvino", **row) if row else baseline() for row in rows))
    assert re.match(start, found.sentence), found.sentence
    assert bool(found.choice) == start.startswith("Ship")


def test_ties_and_the_jobs_that_might_have_won_are_named():
    rows = [timed("backend=openvino", ms=8, speedup=2.5), timed("backend=onnxruntime", ms=8, speedup=2.48), baseline()]
    found = answer(*rows, timed("backend=pytorch-aoti", **FAILED), timed("backend=tensorflow", status="incomplete"))
    assert found.details.endswith("×. It is tied with ONNX Runtime float32, batch 2.")
    assert [("missing" in words, "failed" in words) for words in found.caveats] == [(True, False), (False, True)]


def test_the_terminal_has_only_the_warnings_that_could_change_the_decision_each_once(cli):
    warnings = [JobWarning(WarningKind.TRUNCATED, "Texts were cut.", ""), JobWarning(WarningKind.WARM_UP, "Cold.", "")]
    store([timed("backend=openvino", ms=8, speedup=2.5, warnings=warnings), timed(speedup=1, warnings=warnings)])
    printed = cli("aggregate", "out").out
    assert printed.count("Texts were cut.") == 1
    assert "Cold." not in printed
    assert "Cold." in Path("out/summary.md").read_text()


def test_warnings_that_differ_in_their_figures_come_once_and_those_about_other_options_do_not(cli):
    def warnings(count):
        idle = JobWarning(WarningKind.IDLE_OPTION, f"option{count} is idle.", "Drop it.")
        return [JobWarning(WarningKind.TRUNCATED, f"{count} texts were cut.", "Shorten them."), idle]

    store([timed(f"seed={count}", warnings=warnings(count)) for count in (1, 2)])
    printed = cli("aggregate", "out", "--no-workbook").out
    assert printed.count("texts were cut.") == 1
    assert printed.count("is idle.") == 2


@pytest.mark.slow
def test_a_pages_title_and_scores_outlast_a_resumed_sweep(cli, run):
    run("model=builtin:bert-tiny").assert_ok(1)
    Path("scores.csv").write_text("model,average\nbuiltin:bert-tiny,61.5\n")
    cli("aggregate", "out", "--title", "Ours", "--scores", "scores.csv")
    assert run("model=builtin:bert-tiny").row()["score"] == "61.5"
    assert "<title>Ours</title>" in Path("out/report.html").read_text()
