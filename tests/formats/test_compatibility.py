"""What was released keeps working. The files in version-1/ and sweep-f6e7c2b/ are never edited."""

import json
import shutil
from pathlib import Path

import pytest

import runner
from runner.config.expand import expand
from runner.config.naming import job_name
from runner.config.presets import Presets
from runner.results.report import read_report
from runner.stats.samples import Round, Samples
from runner.stats.timings import timing_metrics
from tests.formats import signatures
from tests.formats.interface import public_names
from tests.support.running import read_rows, snapshot, write

HERE = Path(__file__).parent
STORED = sorted(HERE.glob("version-1/*/report.json"))
SWEEP = HERE / "sweep-f6e7c2b"
# What that release was given, beside the arguments of the `run` fixture.
SWEEP_ARGUMENTS = (
    "model=builtin:bert-tiny",
    "backend=pytorch,openvino",
    "baseline=pytorch",
    "hardware.threads=1",
    "hardware.device=cpu,cuda:63",
)


def test_no_public_name_has_gone_and_each_new_one_is_listed():
    listed, present = set((HERE / "interface.txt").read_text().splitlines()), public_names()
    assert listed - present == set(), "Programs rely on these. Keep them working."
    assert present - listed == set(), "Add these to interface.txt."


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
        assert derived == pytest.approx({name: report["metrics"][name] for name in derived})


def test_reports_that_are_read_compactly_are_the_same_and_share_their_keys():
    one, other = (read_report(file, compact=True) for file in STORED[:2])
    assert one.to_json() == read_report(STORED[0]).to_json()
    assert next(iter(one.config)) is next(iter(other.config))


@pytest.mark.parametrize(("path", "released"), signatures.listed().items())
def test_a_public_python_name_takes_the_arguments_that_it_was_released_with(path, released):
    now = signatures.describe(signatures.find(path))
    assert [word for word in now if word in released] == released
    assert [word for word in now if word not in released and "=" not in word] == [], "A new parameter needs a default."
    positional = [word for word in released if not word.endswith("!") and not word.startswith(("*", "abstract:"))]
    assert now[: len(positional)] == positional


def test_each_new_public_python_name_is_listed():
    assert set(signatures.public_paths()) - set(signatures.listed()) == set(), "See tests/formats/signatures.py."


@pytest.mark.parametrize(
    "flags",
    [
        ["-m"],
        ["--multirun"],
        ["--resolve"],
        ["-cd", "."],
        ["--config-dir", "."],
        ["-c", "job"],
        ["-h"],
        ["--help"],
        ["backend=openvino", "--fail-over", "5%", "--strict"],
    ],
)
def test_the_main_command_keeps_its_flags(cli, flags):
    assert cli("--cfg", "job", *flags).code == 0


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
    assert (len(compared["jobs"]), compared["only_old"], compared["only_new"], compared["unreadable"]) == (
        4,
        [],
        [],
        [],
    )
    assert sum(bool(job["time_ratio"]) for job in compared["jobs"]) == 2
    assert "Ship OpenVINO" in cli("aggregate", "old").out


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


@pytest.fixture
def released_backend():
    write("site/theirs/__init__.py", (HERE / "released_backend.py").read_text())
    write("site/theirs/conf/backend/released.yaml", "runtime: released\n")
    write("site/theirs-1.dist-info/METADATA", "Name: theirs\nVersion: 1\n")
    write("site/theirs-1.dist-info/entry_points.txt", "[runner.backends]\nreleased = theirs\n")
    return {"PYTHONPATH": str(Path("site").resolve())}


@pytest.mark.slow
def test_a_backend_written_against_the_first_release_runs(start, released_backend):
    arguments = (
        "model=builtin:bert-tiny",
        "backend=released",
        "backend.quantization=int8",
        "backend.fault=null,packing",
    )
    result = start(*arguments, env=released_backend).finish()
    report = result.report(status="ok")
    assert (report["ran"]["flavour"], report["metrics"]["quantized_share"]) == ("plain", 0.5)
    assert result.warnings(status="ok")["runtime"] == "Old."
    assert report["ran"]["export_was_forked"] is False
    assert result.row(status="oom")["stage"] == "packing"
