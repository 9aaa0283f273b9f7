"""What a release has stored keeps opening. The folders beside this file are never edited."""

import json
import shutil
from pathlib import Path

import pytest

import runner
from runner.config.expand import expand
from runner.config.naming import job_name
from runner.config.presets import Presets
from runner.results.report import read_report, read_samples
from runner.results.stats.samples import Round, Samples
from runner.results.stats.timings import timing_metrics
from tests.support.running import read_rows, snapshot, write

HERE = Path(__file__).parent
STORED = sorted(HERE.glob("version-1/*/report.json"))
RUNS = HERE / "runs-daebee5"
SWEEP = HERE / "sweep-f6e7c2b"
# What that release was given, beside the arguments of the `run` fixture.
SWEEP_ARGUMENTS = (
    "model=builtin:bert-tiny",
    "backend=pytorch,openvino",
    "baseline=pytorch",
    "hardware.threads=1",
    "hardware.device=cpu,cuda:63",
)


def test_a_folder_of_format_1_opens_whole_in_every_view(cli):
    shutil.copytree(HERE / "version-1", "out")
    assert cli("aggregate", "out").err == ""
    rows = runner.load("out").set_index("job")
    assert set(rows["scenario"]) == {"inference", "generation", "training", "export"}
    for report in (json.loads(file.read_text()) for file in STORED):
        row, metrics = rows.loc[report["job"]], report["metrics"]
        assert row["status"] == report["status"]
        assert {name: row[name] for name in metrics if metrics[name] is not None} == {
            name: value for name, value in metrics.items() if value is not None
        }
    assert "best" in cli("recommend", "out").out
    assert cli("compare", "out", HERE / "version-1", "--fail-over", "5%").code == 0


@pytest.mark.parametrize("file", STORED, ids=lambda file: file.parent.name)
def test_a_job_of_format_1_keeps_its_name_and_its_samples_give_its_figures(file):
    report = json.loads(file.read_text())
    [config] = expand(report["config"]["arguments"], Presets(), sweeping=False)
    assert job_name(config) == report["job"], "Its sweep would not resume."
    if report["status"] == "ok":
        rounds = [Round(**stored) for stored in json.loads(file.with_name("samples.json").read_text())["job"]]
        derived = timing_metrics(Samples(rounds), config.scenario.input_shapes.batch_size)
        derived.pop("ttft_alone_p95_ms", None)  # That release did not have it.
        assert derived == pytest.approx({name: report["metrics"][name] for name in derived})


def test_reports_that_are_read_compactly_are_the_same_and_share_their_keys():
    one, other = (read_report(file, compact=True) for file in STORED[:2])
    assert one.to_json() == read_report(STORED[0]).to_json()
    assert next(iter(one.config)) is next(iter(other.config))


@pytest.mark.parametrize("name", ["decide", "load"])
def test_a_released_race_or_load_run_keeps_its_cells_its_names_and_its_samples(cli, name):
    shutil.copytree(RUNS / name, "out")
    result = cli("aggregate", "out")
    assert result.err == ""
    for before, after in zip(read_rows(RUNS / name), result.rows, strict=True):
        assert before.items() <= after.items()
    for file in Path("out").glob("*/report.json"):
        report = read_report(file)
        assert json.loads(report.to_json()) == json.loads(file.read_text())
        [config] = expand(report.config["arguments"], Presets(), sweeping=False)
        assert job_name(config) == report.job
        assert (read_samples(report) is not None) == file.with_name("samples.json").exists()


def test_a_released_race_or_load_run_gives_the_choice_that_the_release_gave(cli):
    [raced] = json.loads(cli("recommend", RUNS / "decide", "--json").out)["choices"]
    assert raced["job"] == "bert-tiny_onnxruntime_b2-6f03f456b3"
    [sized] = json.loads(cli("recommend", RUNS / "load", "--rate", 100, "--json").out)["choices"]
    assert sized["capacity_requests_s"] == pytest.approx(1225.6267)
    assert sized["machines"] == 1
    assert sized["cost_per_million"] == pytest.approx(10)


def test_a_released_sweep_gives_the_same_cells(cli):
    shutil.copytree(SWEEP, "out")
    result = cli("aggregate", "out")
    assert result.err == ""
    for before, after in zip(read_rows(SWEEP), result.rows, strict=True):
        assert before.items() <= after.items()
    for file in SWEEP.glob("*/report.json"):
        assert json.loads(read_report(file).to_json()) == json.loads(file.read_text()) | {"disturbed": False}


@pytest.mark.slow
def test_a_released_sweep_compares_with_a_new_one_and_has_an_answer(run, cli):
    shutil.copytree(SWEEP, "old")
    run(*SWEEP_ARGUMENTS)
    compared = json.loads(cli("compare", "old", "out", "--json").out)
    assert len(compared["jobs"]) == 4
    assert compared["only_old"] == []
    assert compared["only_new"] == []
    assert compared["unreadable"] == []
    assert sum(bool(job["time_ratio"]) for job in compared["jobs"]) == 2
    assert "Ship OpenVINO" in cli("aggregate", "old").out


@pytest.mark.slow
def test_a_released_sweep_resumes(run):
    # A result holds only for its own libraries and a refusal for its own machine, so the copy gets today's.
    today = run(*SWEEP_ARGUMENTS, "hardware.device=cuda:63", "output_dir=today")
    assert today.code == 1
    here = {
        report["config"]["backend"]["name"]: report
        for report in (json.loads(file.read_text()) for file in Path("today").glob("*/report.json"))
    }
    shutil.copytree(SWEEP, "out")
    for file in Path("out").glob("*/report.json"):
        report = json.loads(file.read_text())
        report |= {key: here[report["config"]["backend"]["name"]][key] for key in ("versions", "machine")}
        if report["baseline"]:
            report["baseline"]["versions"] = here["pytorch"]["versions"]
        write(file, json.dumps(report))
    before = {path: found for path, found in snapshot(Path("out")).items() if path.parent.name != "out"}
    result = run(*SWEEP_ARGUMENTS, "backend=pytorch,openvino,onnxruntime")
    assert result.out.count("(done before)") == 4
    assert sorted(result.statuses) == ["ok"] * 3 + ["unsupported"] * 3
    assert before.items() <= snapshot(Path("out")).items()
