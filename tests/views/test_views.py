import csv
import io
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from rich.console import Console

from runner.results.table import build_table
from runner.results.warnings import JobWarning, WarningKind
from runner.views import progress
from runner.views.console import make_console
from runner.views.markdown import job_markdown, summary_markdown
from runner.views.spreadsheet import summary_csv
from runner.views.terminal import show_table
from tests.support.reports import made_up, timed

PAIRED = {"speedup": 12.0, "speedup_low": 11.5, "speedup_high": 12.5}


def shown(reports):
    screen = io.StringIO()
    show_table(make_console(screen), build_table(reports))
    return screen.getvalue()


def csv_rows(reports):
    return list(csv.DictReader(io.StringIO(summary_csv(build_table(reports)))))


def test_the_csv_has_the_fixed_columns_then_any_key_that_differs():
    rows = csv_rows(made_up("backend=pytorch,onnxruntime", "seed=1,2"))
    columns = list(rows[0])
    fixed = "job model task scenario backend dtype quantization hardware threads batch_size sequence_length"
    assert columns[:15] == [*fixed.split(), "status", "stage", "error", "warnings"]
    assert columns[-3:] == ["weights", "baseline", "seed"]
    assert rows[0]["samples"] == "700"
    assert rows[0]["energy_j"] == ""


def test_the_table_shows_only_the_settings_that_differ():
    lines = shown(made_up("backend=pytorch,pytorch-compile", "scenario.input_shapes.batch_size=1,8")).splitlines()
    [heading] = [line for line in lines if line.startswith("#")]
    assert heading.split()[:4] == ["#", "backend", "batch", "p50"]
    assert "length 16" in lines[1]


@pytest.mark.parametrize(
    "axes",
    [
        ["backend=pytorch,onnxruntime"],
        [
            "model=distilbert/distilbert-base-uncased-finetuned-sst-2-english,google-t5/t5-small",
            "backend=pytorch,onnxruntime",
        ],
        [
            "model=a/very-long-name-of-a-model,b/c",
            "seed=1,2",
            "tag=x,y",
            "hardware.threads=1,2",
            "backend.dtype=fp32,bf16",
        ],
    ],
)
def test_the_table_fits_100_columns_without_cutting_a_figure(axes):
    reports = made_up(*axes, metrics=PAIRED | {"energy_j": 0.5, "energy_source": "estimate"})
    text = shown(reports)
    assert max(map(len, text.splitlines())) <= 100
    assert text.count("12.00× (11.50–12.50)") == text.count("~0.500") == len(reports)


def test_random_weights_and_rough_percentiles_are_marked():
    reports = made_up("model=builtin:bert-tiny", model={"weights": "random"}, metrics={"samples": 129})
    text = shown(reports + made_up("model=a/b", model={"weights": "pretrained"}))
    assert "builtin:bert-tiny*" in text
    assert "a/b*" not in text
    assert text.count("~12.5") == 1


def test_a_mismatch_is_never_called_faster():
    assert "faster than pytorch" in summary_markdown(build_table(made_up("backend=openvino", metrics=PAIRED)))
    wrong = made_up("backend=openvino", metrics=PAIRED, status="mismatch", stage="check", error="No.")
    assert "faster" not in shown(wrong) + summary_markdown(build_table(wrong))


def test_a_warning_comes_with_its_remedy_in_every_view():
    reports = made_up("seed=1,2", warnings=[JobWarning(WarningKind.TRUNCATED, "It was cut.", "Do this.")])
    assert "Rows 1-2: It was cut. Do this." in shown(reports)
    assert "It was cut. Do this." in job_markdown(reports[0])
    assert csv_rows(reports)[0]["warnings"] == "It was cut. Do this."


def test_users_text_stays_text():
    reports = made_up("tag==1+1,</script>,a|b(,[red]x[/red],\x1b[2J")
    assert "'=1+1" in [row["tag"] for row in csv_rows(reports)]
    markdown = summary_markdown(build_table(reports))
    assert "&lt;/script&gt;" in markdown
    assert "a\\|b(" in markdown
    assert "[red]x[/red]" in shown(reports)
    assert "\x1b" not in shown(reports)


def test_a_deploy_sweep_takes_one_line_a_row_and_keeps_its_throughput_and_tail():
    quality = {"agreement": 0.98, "accuracy": 0.95, "weights_mib": 256.0, "relative_error": 0.07}
    paired = {"speedup": 5.0, "speedup_low": 4.0, "speedup_high": 6.0}
    lines = shown(made_up("sweep=deploy", metrics=paired | quality)).splitlines()
    start = lines.index("hardware=cpu batch=1")
    assert lines[start - 2].split()[:3] == ["#", "backend", "precision"]
    precisions = [line.split()[2] for line in lines[start + 1 : start + 8]]
    assert precisions == ["float32", "int8", "bfloat16", "float32", "int8", "float32", "int8"]
    assert " 12.5 200 5.00× " in " ".join(lines[start + 1].split())
    assert lines[start + 8] == "hardware=cpu batch=8"


def test_a_deploy_sweep_of_generations_keeps_its_backends_names_whole():
    metrics = {"speedup": 5.0, "speedup_low": 4.0, "speedup_high": 6.0, "agreement": 0.819, "perplexity": 47.7}
    metrics |= {"ttft_p50_ms": 20.0, "tpot_p50_ms": 14.7, "output_tokens_s": 67.2, "process_memory_mib": 1016}
    reports = made_up("sweep=deploy", "scenario=generation", metrics=metrics, ran={"quantization_method": "dynamic"})
    assert shown(reports).count(" onnxruntime ") == 8


def test_an_unsupported_job_does_not_split_its_group():
    reports = made_up("sweep=deploy", metrics={"speedup": 5.0, "speedup_low": 4.0, "speedup_high": 6.0})
    reports = [
        replace(report, status="unsupported", metrics={})
        if report.config["backend"]["dtype"] == "bfloat16"
        else replace(report, ran={"threads": 2 if report.config["hardware"]["name"] == "cpu" else 1})
        for report in reports
    ]
    labels = [line for line in shown(reports).splitlines() if line.startswith("hardware=")]
    assert labels == [f"hardware={name} batch={n}" for name in ("cpu threads=2", "cpu-1core threads=1") for n in (1, 8)]


def test_the_bar_forecasts_from_the_jobs_that_were_measured(monkeypatch):
    screen, now = io.StringIO(), [0.0]
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setenv("TERM", "xterm")
    [report] = made_up("seed=1")
    with progress.ProgressView(Console(file=screen, force_terminal=True, width=100), 10) as view:
        view.end("old", report, " (done before)")
        for _ in range(3):
            assert "left" not in screen.getvalue()
            view.begin("new")
            now[0] += 120
            view.end("new", report)
        view.stage("run")
    assert "~12 min left" in screen.getvalue()


@pytest.mark.parametrize(("alone_ms", "drifted"), [(20.4, False), (26, True)])
def test_a_speed_up_stands_beside_the_baselines_time_in_the_same_turns(alone_ms, drifted):
    reports = [timed("backend=openvino", ms=8.0, speedup=2.5), timed("backend=pytorch", ms=alone_ms, speedup=1)]
    assert re.search(r"openvino +8\.00 .* 20\.0 +2\.50×", shown(reports))
    said = summary_markdown(build_table(reports))
    assert ("Row 2: timed at another moment, when a call took 30% longer" in said) == drifted
    assert ("another moment" in said) == drifted
