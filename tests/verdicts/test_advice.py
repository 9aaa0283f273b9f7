import io
import json

import openpyxl
import pytest

from runner.results.stats.estimate import wilson
from runner.views.console import make_console
from runner.views.progress import ProgressView
from tests.support.reports import store, timed
from tests.support.running import write

OPENVINO, ONNX, MINE = "backend=openvino", "backend=onnxruntime", "model=org/mine"
LONG = "scenario.input_shapes.sequence_length=512"
FAILED = {"status": "failed", "stage": "load", "error": "No."}


def advise(cli, *limits, path="out"):
    result = cli("recommend", path, *limits, "--json")
    choices = json.loads(result.out)["choices"]
    assert result.code == any(choice["job"] is None for choice in choices)
    return choices


def weights(fingerprint, day):
    return {"model": {"fingerprint": fingerprint, "weights": "pretrained"}, "finished_at": f"2026-01-0{day}"}


def test_every_view_has_one_order_from_the_paired_figure(cli):
    best, tied = timed(OPENVINO, ms=12, speedup=3), timed("backend=pytorch-aoti", ms=9, speedup=2.98)
    store([best, tied, timed(ONNX, ms=10, speedup=2), timed(ms=11, speedup=1)])
    result = cli("aggregate", "out")
    ranks = {"onnxruntime": 3, "openvino": 1, "pytorch": 4, "pytorch-aoti": 1}
    assert {row["backend"]: int(row["rank"]) for row in result.rows} == ranks
    for text in (result.out, (result.folder / "summary.md").read_text().replace("|", " ")):
        lines = [line.split() for line in text.splitlines() if "same (" in line]
        assert {words[1]: int(words[-3]) for words in lines} == ranks
    head, *lines = openpyxl.load_workbook("out/summary.xlsx")["Summary"].values
    assert {line[1]: line[head.index("rank")] for line in lines} == ranks
    for path in ("out", "out/summary.csv"):
        assert [(own["job"], own["tied"]) for own in advise(cli, path=path)] == [(best.job, [tied.job])]


def test_a_tie_does_not_pass_along_a_chain(cli):
    store([timed(OPENVINO, f"tag={step}", speedup=2 / 1.02**step) for step in range(4)])
    assert [row["rank"] for row in cli("aggregate", "out", "--no-workbook").rows] == ["1", "1", "3", "3"]


def test_rows_with_different_baseline_models_share_no_baseline(cli):
    slow = timed(OPENVINO, ms=20, speedup=9, also={"baseline_model": "./huge"})
    fast = timed(ONNX, ms=10, speedup=2, also={"baseline_model": "./old"}, metrics={"baseline_agreement": 0.975})
    store([slow, fast])
    said = cli("aggregate", "out", "--no-workbook").out
    assert "faster than ./old on pytorch" in " ".join(said.split())
    assert "97.5% of the decisions are equal" in said
    assert [advise(cli, path=path)[0]["job"] for path in ("out", "out/summary.csv")] == [fast.job] * 2


def test_a_disturbed_row_has_no_rank_and_is_not_called_faster(cli):
    disturbed, quiet = timed(OPENVINO, ms=1, speedup=1416, disturbed=True), timed(speedup=1)
    store([disturbed])
    [choice] = advise(cli)
    assert choice["job"] is None
    assert "Cannot tell" in choice["reason"]
    assert "output_dir" in choice["reason"]
    store([quiet])
    result = cli("aggregate", "out", "--no-workbook")
    assert [(row["disturbed"], row["rank"]) for row in result.rows] == [("True", ""), ("False", "1")]
    ProgressView(make_console(screen := io.StringIO()), 1).end("job", disturbed)
    for said in (result.out, screen.getvalue()):
        assert "disturbed" in said
        assert "faster" not in said
        assert "1416" not in said
    for path in ("out", "out/summary.csv"):
        [choice] = advise(cli, path=path)
        assert choice["job"] == quiet.job
        assert "1 disturbed row" in choice["reason"]


def test_an_older_interval_from_one_pair_does_not_call_a_twin_slower(cli):
    store([timed(OPENVINO, speedup=0.97, reach=0.01, baseline={"pairs": 1})])
    said = cli("aggregate", "out", "--no-workbook").out
    assert "Cannot tell OpenVINO" in said
    assert "0.97× (0.93–1.02)" in said


@pytest.mark.parametrize("other", [LONG, "model=org/other", "scenario=training", "+forward_kwargs.a=1"])
def test_a_workload_whose_rows_all_failed_is_named(cli, other):
    good = timed(model={"task": "fill-mask"}, shapes={"sequence_length": 16})
    store([good, timed(OPENVINO, **FAILED), timed(other, **FAILED)])
    assert sorted(str(choice["job"]) for choice in advise(cli)) == ["None", good.job]


def test_a_job_that_failed_before_it_knew_its_shapes_is_no_workload_of_its_own(cli):
    store([timed(model={"task": "image-classification"}, shapes={"height": 224}), timed(OPENVINO, **FAILED)])
    cli("aggregate", "out", "--no-workbook")
    assert [len(advise(cli, path=path)) for path in ("out", "out/summary.csv")] == [1, 1]


@pytest.mark.parametrize(
    ("arguments", "fields"),
    [
        ([OPENVINO], weights("old", 1)),
        ([OPENVINO, "no_weights=true"], {"model": {"fingerprint": "x", "weights": "random"}, "finished_at": "2027"}),
        ([], weights("new", 1)),
    ],
)
def test_an_outdated_row_never_stands_in(cli, arguments, fields):
    current = timed(MINE, run=2, **weights("new", 2))
    store([timed(MINE, *arguments, ms=1, **fields), current])
    assert sorted(row["rank"] for row in cli("aggregate", "out", "--no-workbook").rows) == ["", "1"]
    for path in ("out", "out/summary.csv"):
        [choice] = advise(cli, path=path)
        assert choice["job"] == current.job
        assert choice["tied"] == []
        assert "Left out: 1 row" in choice["reason"]


def test_older_weights_do_not_stand_in_for_new_ones_that_fail(cli):
    store([timed(MINE, OPENVINO, **weights("old", 1)), timed(MINE, **weights("new", 2), **FAILED)])
    assert advise(cli)[0]["job"] is None


def test_a_function_has_other_fingerprints_at_other_shapes_and_none_is_outdated(cli):
    for size in (1, 8):
        model = {"source": "function", "fingerprint": str(size)}
        store([timed(f"scenario.input_shapes.batch_size={size}", model=model, finished_at=f"2026-01-0{size}")])
    assert [row["outdated"] for row in cli("aggregate", "out", "--no-workbook").rows] == ["", ""]


def test_a_released_csv_shows_by_its_jobs_names_which_run_is_the_last(cli):
    write("a/summary.csv", "job,model,backend,latency_p50_ms\nm-0123456789-2,m,x,9\nm-0123456789,m,x,1\n")
    assert advise(cli, path="a")[0]["job"] == "m-0123456789-2"


def test_a_half_done_sweep_says_how_many_jobs_are_missing(cli):
    files = store([timed(), timed(OPENVINO, status="incomplete"), timed(ONNX, status="incomplete"), timed("seed=1")])
    write(files[-1], "{")
    assert "2 of 3 jobs are missing" in advise(cli)[0]["reason"]
    assert "1 file could not be read" in cli("recommend", "out").out


def test_a_time_exactly_at_its_limit_fits(cli):
    store([timed("scenario=generation", metrics={"tpot_p50_ms": 14.7, "output_tokens_s": 60})])
    assert [advise(cli, "--max-tpot-ms", limit)[0]["job"] is None for limit in (14.7, 14.69)] == [False, True]


def test_wilsons_interval_stays_honest_at_0():
    assert (wilson(0, 10).low, wilson(0, 10).high) == pytest.approx((0, 0.2775), abs=1e-4)
