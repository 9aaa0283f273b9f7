import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.config.arguments import as_data, literal
from runner.config.expand import expand
from runner.config.naming import job_name
from runner.config.presets import Presets
from tests.support.reports import store, timed
from tests.support.running import write

BATCH = "scenario.input_shapes.batch_size"


def verdicts(result):
    return re.findall(r"^(best|tied|next|nearest) +(\S+)", result.out, re.MULTILINE)


@pytest.fixture
def deploy():
    near = {"process_memory_mib": 200, "agreement": 0.9, "relative_error": 0.05}
    store(
        [
            timed("backend=pytorch", ms=20, speedup=1),
            timed("backend=openvino", ms=10, speedup=2, metrics=near, model={"examples": {"count": 1000}}),
            timed("backend=onnxruntime", ms=12, speedup=1.67, metrics={"process_memory_mib": 100, "agreement": 1.0}),
            timed("backend=pytorch-compile", f"{BATCH}=16", ms=50, speedup=3),
            timed("backend=pytorch-aoti", ms=1, speedup=20, status="mismatch", stage="check", error="No."),
        ]
    )


@pytest.mark.parametrize(
    ("limits", "best"),
    [
        ([], "pytorch-compile"),
        (["--max-p95-ms", 30], "onnxruntime"),
        (["--max-p95-ms", 30, "--min-agreement", 0.85], "openvino"),
        (["--max-memory-mib", 150], "onnxruntime"),
        (["--max-p95-ms", 30, "--min-agreement", "95%"], "onnxruntime"),
    ],
)
def test_the_ok_row_with_the_highest_throughput_within_the_limits_is_recommended(cli, deploy, limits, best):
    result = cli("recommend", "out", *limits)
    assert result.code == 0
    assert verdicts(result)[0] == ("best", best)
    assert "tied" not in result.out


def test_if_none_fits_the_nearest_is_named_with_the_reason(cli, deploy):
    result = cli("recommend", "out", "--max-p95-ms", 5, "--min-agreement", 0)
    assert result.code == 1
    assert verdicts(result) == [("nearest", "openvino")]
    assert "has a p95 of 12.5 ms. Raise --max-p95-ms from 5 to 12.5" in " ".join(result.out.split())


def test_rows_are_tied_by_their_intervals_or_without_a_shared_baseline_by_the_drift(cli):
    close = [
        timed("backend=openvino", ms=10, speedup=2),
        timed("backend=onnxruntime", ms=10.2, speedup=1.97, baseline_ms=20),
    ]
    store([*close, timed("backend=pytorch-compile", f"{BATCH}=4", ms=23, speedup=1.5)], "steady")
    assert verdicts(cli("recommend", "steady")) == [
        ("best", "openvino"),
        ("tied", "onnxruntime"),
        ("next", "pytorch-compile"),
    ]
    shutil.copytree("steady", "drifting")
    store([timed("backend=pytorch", ms=26, speedup=1)], "drifting")
    result = cli("recommend", "drifting")
    assert verdicts(result)[2:] == [("tied", "pytorch-compile"), ("next", "pytorch")]
    assert "drift of 30%" in result.out


def test_unlike_work_is_never_compared_and_a_first_token_has_its_limit(cli):
    generation = ("scenario=generation", "model=builtin:gpt2-tiny")
    store(
        [
            timed(*generation, "backend=openvino", metrics={"output_tokens_s": 90, "ttft_p50_ms": 50}),
            timed(*generation, "backend=pytorch", metrics={"output_tokens_s": 40, "ttft_p50_ms": 20}),
            timed("backend=onnxruntime", ms=1),
            timed("backend=pytorch", "scenario.input_shapes.sequence_length=512", ms=99),
        ]
    )
    assert verdicts(cli("recommend", "out", "--max-ttft-ms", 30)) == [
        ("best", "onnxruntime"),
        *[("best", "pytorch")] * 2,
    ]


def test_compare_names_what_changed_and_what_has_no_match(cli):
    store([timed("backend=openvino", versions={"openvino": "1"}, machine={"cpu": "A"}), timed("seed=1")], "old")
    store([timed("backend=openvino", versions={"openvino": "2"}, machine={"cpu": "B"})], "new")
    said = cli("compare", "old", "new").out
    assert all(words in said for words in ("openvino: 1 → 2", "cpu: A → B", "Only in OLD, 1"))
    cli("aggregate", "old")
    assert "1 matched job" in cli("compare", "old/summary.csv", "new").out
    store([timed("backend=onnxruntime")], "other")
    assert "no job in common" in cli("compare", "old", "other").err
    assert "such as 5%" in cli("compare", "old", "new", "--fail-over", "0.05").err


@pytest.mark.parametrize("name", ["summary.csv", "summary.md", "summary.xlsx", "report.html"])
def test_a_file_that_runner_did_not_write_is_never_replaced(cli, name):
    store([timed()])
    mine = write(f"out/{name}", "mine")
    result = cli("aggregate", "out")
    assert result.code == 2
    assert mine.read_text() == "mine"
    assert "was not written by runner" in result.err


def test_sweeps_at_any_depth_are_told_apart_and_a_newer_or_broken_report_is_named(cli):
    store([timed(started_at="2026-01-01")], "all/a/monday")
    store([timed(started_at="2026-01-02")], "all/b/c/tuesday")
    shutil.copytree("all/a/monday", "all/copy")
    newer, broken = store([timed("seed=1"), timed("seed=2")], "all/a/monday")
    write(newer, json.dumps({"format_version": 2}))
    write(broken, broken.read_text()[:100])
    [mistyped] = store([timed("seed=3", ran={"threads": [2]})], "all/a/monday")
    result = cli("aggregate", "all", "--out", "out")
    assert mistyped.parent.name in result.err
    assert [row["folder"] for row in result.rows] == ["a/monday", "b/c/tuesday"]
    assert "from a newer runner" in result.err
    assert broken.parent.name in result.err


def test_the_workbook_has_its_sheets_formats_and_filters_and_text_stays_text(cli):
    import openpyxl

    store(
        [
            timed("backend=openvino", "tag==1+1", ms=4, speedup=2.5),
            timed("tag==1+1", status="oom", stage="run", error="=A1"),
        ]
    )
    store([timed("backend=openvino", "tag=x", f"{BATCH}=8")])
    cli("aggregate", "out")
    book = openpyxl.load_workbook("out/summary.xlsx")
    assert book.sheetnames == ["Summary", "Raw", "Models × backends", "Errors"]
    assert all(sheet.freeze_panes == "B2" and sheet.auto_filter.ref for sheet in book)
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in cells if cell.value in ("=1+1", "=A1")} == {"s"}
    assert {cell.number_format for cell in cells if cell.value == 2.5} == {'0.00"×"'}
    assert [row[-3:] for row in book["Models × backends"].values] == [
        ("unit", "openvino", "pytorch"),
        ("samples/s", 500, "oom"),
        ("samples/s", 800, None),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["sweep=xla-generation", "scenario.num_beams=3"],
        ["sweep=precision", "tag=a b,007,=1+1", "hardware.cores=[0,1]", "output_dir=secret"],
        ["suite=timm", "models=0", "forward_kwargs={a:[1,x]}", "backend=onnxruntime,openvino", "backend.opset=20"],
    ],
)
def test_each_rows_command_gives_that_job_alone(arguments):
    for config in expand(arguments, Presets(), sweeping=True):
        [again] = expand(shlex.split(shlex.join(config.arguments)), Presets(), sweeping=False)
        assert job_name(again) == job_name(config)
        assert "secret" not in str(config.arguments)


@pytest.mark.slow
@settings(max_examples=25)
@given(st.text("a1 ,'\"\\${}[]()=:é-~", max_size=10))
def test_any_text_that_is_passed_as_data_arrives_as_it_is(text):
    [config] = expand([f"tag={literal(as_data(text))}"], Presets(), sweeping=True)
    assert config.tag == text


@pytest.mark.slow
def test_the_python_api_runs_a_sweep_and_loads_its_results(cli, cache_dir):
    import runner

    given_as_mapping = {"scenario": {"duration": 0}, BATCH: [1, 3], "cache_dir": cache_dir}
    frame = runner.run(
        "baseline=none", given_as_mapping, model="builtin:bert-tiny", tag="a,${b}", output_dir=Path("out")
    )
    assert frame["batch_size"].tolist() == [1, 3]
    assert frame["status"].tolist() == ["ok", "ok"]
    assert frame["latency_p50_ms"].dtype == float
    assert frame["energy_j"].dtype == float
    assert runner.load(frame.attrs["output_dir"]).equals(frame)
    assert json.loads(next(Path("out").glob("*/report.json")).read_text())["config"]["tag"] == "a,${b}"
    with pytest.raises(runner.UsageError, match="Did you mean openvino"):
        runner.run(backend="openvin")
