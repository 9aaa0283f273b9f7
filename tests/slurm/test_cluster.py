import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from runner.runs.slurm import scheduler
from tests.matrix.sample import assert_as_documented_under
from tests.support.running import QUICK, read_rows, wait_for, write
from tests.support.scripts import cue, gated

# One cluster serves them all.
pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]

TINY = "model=builtin:bert-tiny"
SLURM = "launcher=slurm"
ONE_NODE = "hardware.slurm.partition=first"
LEAVE = (SLURM, "launcher.wait=false")


def job_id(result, **wanted):
    return json.loads(result.file("slurm.json", **wanted).read_text())["job_id"]


def facts(slurm, result, **wanted):
    words = slurm("scontrol", "--oneliner", "show", "job", job_id(result, **wanted)).split()
    return dict(word.split("=", 1) for word in words if "=" in word)


def drain(slurm):
    wait_for(lambda: not slurm("squeue", "-h"), 180)


def test_each_hardware_preset_is_an_array_with_its_own_resources_and_node(slurm, run, converted):
    write("conf/local/site.yaml", "hardware: {slurm: {account: ours, time: 0:20:00, partition: both}}")
    write("conf/hardware/a.yaml", "defaults: [cpu-1core]\nslurm: {partition: first, memory: 2GiB}")
    write(
        "conf/hardware/b.yaml", "defaults: [cpu-1core]\nslurm: {partition: second, time: 7, cpus: 1, exclusive: false}"
    )
    sweep = (*converted, SLURM, "hardware=a,b", "backend.static_shapes=true", "baseline=openvino", "tag=x,y")
    result = run(*sweep)
    result.assert_ok(4)
    arrays = {(row["hardware"], job_id(result, job=row["job"]).partition("_")[0]) for row in result.rows}
    assert len(arrays) == len({array for _, array in arrays}) == 2
    a, b = (facts(slurm, result, hardware=name, tag="x") for name in "ab")
    assert a["Account"] == "ours"
    assert a["TimeLimit"] == "00:20:00"
    assert a["MinMemoryNode"] == "2G"
    assert a["OverSubscribe"] == "NO"
    assert b["TimeLimit"] == "00:07:00"
    assert b["NumCPUs"] == "1"
    assert b["OverSubscribe"] == "OK"
    for name, node in (("a", "node1"), ("b", "node2")):
        report = result.report(hardware=name, tag="x")
        assert report["machine"]["slurm"]["node"] == node
        assert report["metrics"]["speedup"] > 0
    assert "Submitted" not in run(*sweep).out


def test_replicas_take_traffic_on_a_node(slurm, run, converted):
    traffic = (*converted, "scenario=load", "scenario.request=inference", "scenario.max_p95_ms=5000")
    run(*traffic, "scenario.rate=1000", "scenario.iterations=2", "output_dir=prepared")
    job = (*traffic, SLURM, "scenario.replicas=2")
    result = run(*job)
    result.assert_ok(1)
    calibration = json.loads(result.file("samples.json").read_text())["load"][1]
    assert float(result.row()["capacity_requests_s"]) > 0
    assert calibration["concurrency"] == 2
    assert "Submitted" not in run(*job).out


def test_hydras_own_launcher_settings_work(slurm, run, converted):
    result = run(
        *converted,
        "hydra/launcher=submitit_slurm",
        "hydra.launcher.partition=second",
        "hydra.launcher.timeout_min=9",
        "output_dir=my out",
    )
    result.folder = Path("my out").resolve()
    result.assert_ok(1)
    assert facts(slurm, result)["TimeLimit"] == "00:09:00"
    assert result.report()["machine"]["slurm"]["node"] == "node2"


def test_a_failed_job_is_failed_in_slurm_too_with_its_unpicklable_message(slurm, run, cued):
    unpicklable = "class Odd(Exception): pass\nraise Odd('the original message', lambda: 0)"
    result = run(*cued, f"backend.script={cue('bad', unpicklable)},{cue('good')}", SLURM)
    assert result.code == 1
    bad, good = ({"backend.script": name} for name in ("bad.py", "good.py"))
    assert [result.row(**job)["status"] for job in (bad, good)] == ["failed", "ok"]
    assert "the original message" in result.row(**bad)["error"]
    drain(slurm)
    assert [facts(slurm, result, **job)["JobState"] for job in (bad, good)] == ["FAILED", "COMPLETED"]


def test_submit_and_leave_then_status_then_aggregate_with_conf_edited_meanwhile(slurm, run, cli, cued):
    write("conf/scenario/mine.yaml", "defaults: [inference]\niterations: 13")
    arguments = (*cued, f"backend.script={gated('net')}", "scenario=mine", "tag=a,b", ONE_NODE, *LEAVE)
    assert run(*arguments).code == 0
    write("conf/scenario/mine.yaml", "broken:\n\t- yaml")
    wait_for(Path("net.reached").exists)
    assert "1 running" in (status := cli("status", "out").out)
    assert "1 queued" in status
    assert cli("aggregate", "out").statuses == ["incomplete"] * 2
    write("conf/scenario/mine.yaml", "defaults: [inference]\niterations: 13")
    assert "in Slurm's queue already" in run(*arguments).out
    assert len(slurm("squeue", "-h", "-r").splitlines()) == 2
    write("conf/scenario/mine.yaml", "defaults: [inference]\niterations: 99")
    Path("net.open").touch()
    drain(slurm)
    assert [(row["status"], row["samples"]) for row in read_rows(Path("out"))] == [("ok", "13")] * 2
    assert "2 ok" in cli("status", "out").out


def test_cancelled_jobs_are_rows_and_resume(slurm, run, cli, cued):
    arguments = (*cued, f"backend.script={gated('net')}", "tag=a,b", ONE_NODE)
    run(*arguments, *LEAVE)
    wait_for(Path("net.reached").exists)
    assert "Cancelled 2" in cli("cancel", "out").out
    drain(slurm)
    rows = cli("aggregate", "out").rows
    assert sorted((row["status"], row["stage"]) for row in rows) == [("incomplete", "queue"), ("incomplete", "run")]
    assert all("Cancelled in Slurm" in row["error"] for row in rows)
    Path("net.open").touch()
    run(*arguments, SLURM).assert_ok(2)


def test_a_waiting_sweep_notices_a_job_that_someone_else_cancels(slurm, start):
    command = start(TINY, SLURM, "hardware.slurm.partition=closed")
    wait_for(lambda: list(Path("out").glob("*/slurm.json")))
    slurm("scancel", "--me")
    result = command.finish(60)
    assert result.code == 1
    assert result.statuses == ["incomplete"]
    assert "Cancelled" in result.out


def test_ctrl_c_cancels_the_jobs_and_prints_the_resume_command(slurm, start):
    command = start(TINY, SLURM, "hardware.slurm.partition=closed", "seed=1,2")
    wait_for(lambda: len(list(Path("out").glob("*/slurm.json"))) == 2)
    command.process.send_signal(signal.SIGINT)
    result = command.finish(30)
    assert result.code == 130
    assert result.statuses == ["incomplete"] * 2
    assert "To resume" in result.out
    assert not slurm("squeue", "-h")


@pytest.mark.parametrize(
    ("ending", "status", "words"), [("time", "timeout", "time limit"), ("pre-emption", "incomplete", "Pre-empted")]
)
def test_a_job_that_slurm_ends_is_a_row_without_accounting(slurm, run, cli, cued, monkeypatch, ending, status, words):
    result = run(*cued, f"backend.script={gated('net')}", ONE_NODE, *LEAVE)
    wait_for(Path("net.reached").exists)
    if ending == "time":
        slurm("scontrol", "update", f"JobId={job_id(result)}", "EndTime=now+1")
    else:
        subprocess.run(["sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true"], check=True)
    drain(slurm)
    shutil.copytree("out", "forgotten")
    cli("aggregate", "out")
    # As when Slurm no longer lists the job, and only its log tells.
    monkeypatch.setattr(scheduler, "queue", dict)
    cli("aggregate", "forgotten")
    for folder in ("out", "forgotten"):
        [row] = read_rows(Path(folder))
        assert row["status"] == status
        assert row["stage"] == "run"
        assert words in row["error"]


def test_a_job_whose_own_process_dies_on_the_node_is_crashed(slurm, run, cued):
    action = "import psutil\n[p for p in psutil.Process().parents() if 'submitit' in str(p.cmdline())][0].kill()\n"
    action += "time.sleep(60)"
    result = run(*cued, f"backend.script={cue('net', action)}", SLURM)
    assert result.statuses == ["crashed"]


def test_a_submission_that_slurm_refuses_is_a_row_and_the_rest_go_on(slurm, run, converted):
    result = run(*converted, SLURM, "hardware.slurm.partition=nowhere,first")
    row = result.row(status="failed")
    assert row["stage"] == "submit"
    assert "nvalid partition" in row["error"]
    assert sorted(result.statuses) == ["failed", "ok"]


def test_fail_fast_cancels_the_rest(slurm, run, cued):
    scripts = f"backend.script={cue('a', 'assert False')},{gated('b')}"
    result = run(*cued, scripts, SLURM, "fail_fast=true", ONE_NODE)
    assert [result.row(**{"backend.script": name})["status"] for name in ("a.py", "b.py")] == ["failed", "incomplete"]


def test_one_training_job_spans_both_nodes(slurm, run):
    training = ("scenario=training", "scenario.iterations=4", "scenario.dataset_size=8", "hardware.threads=1")
    result = run(TINY, SLURM, *training, "hardware.slurm.nodes=2")
    result.assert_ok(1)
    ranks = result.report()["ranks"]
    assert [rank["node"] for rank in ranks] == ["node1", "node2"]
    assert ranks[0]["trained_weights"] == ranks[1]["trained_weights"]


def test_a_sample_of_the_matrix_ends_as_documented(slurm, run):
    assert_as_documented_under("slurm", run, run)


@pytest.mark.hub
def test_an_ordinary_user_submits_a_hub_model(slurm, ordinary_user):
    result, home = ordinary_user(*QUICK, "model=distilbert/distilgpt2", "no_weights=true", SLURM, "output_dir=out")
    [row] = read_rows(home / "out")
    assert row["status"] == "ok", result.out
    assert result.code == 0, result.out
    assert (home / "out" / row["job"] / "report.json").owner() == "nobody"


# These jobs end at once, as unsupported.
BRIEF = (TINY, SLURM, "hardware.expects.cpu=Z80", "hardware.slurm.exclusive=false")


def test_a_sweep_beyond_max_array_size_goes_in_parts_and_a_node_of_another_kind_gives_no_result(slurm, run):
    result = run(*BRIEF, "seed=range(4)")
    assert result.statuses == ["unsupported"] * 4
    assert all(row["latency_p50_ms"] == "" and "expects Z80" in row["error"] for row in result.rows)
    assert "Submitted 3" in result.out
    assert "Submitted 1" in result.out


# The real limit needs an accounting database. This refuses as sbatch then does.
LIMITED_SBATCH = """#!/bin/bash
tasks=$(sed -n 's/^#SBATCH --array=0-\\([0-9]*\\).*/\\1/p' "${{@: -1}}")
if (( $(squeue -h -r | wc -l) + ${{tasks:-0}} + 1 > 2 )); then
  echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2; exit 1
fi
exec {sbatch} "$@"
"""


def test_jobs_beyond_the_submit_limit_wait_for_room(slurm, run, monkeypatch):
    write("bin/sbatch", LIMITED_SBATCH.format(sbatch=shutil.which("sbatch"))).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").resolve()), prepend=":")
    left = run(*BRIEF, "seed=range(3)", "launcher.wait=false", "hardware.slurm.partition=closed", "output_dir=left")
    assert left.code == 0
    assert "no room for the other 1" in left.out
    assert "output_dir=left" in left.out
    slurm("scancel", "--me")
    assert run(*BRIEF, "seed=range(4)").statuses == ["unsupported"] * 4


def test_the_users_slurm_variables_apply_unless_the_config_sets_the_same(slurm, run, cli, monkeypatch):
    given = {"SBATCH_ACCOUNT": "mine", "SBATCH_TIMELIMIT": "11", "SBATCH_PARTITION": "first", "SBATCH_JOB_NAME": "x"}
    with monkeypatch.context() as patch:
        for name, value in (given | {"SQUEUE_PARTITION": "second"}).items():
            patch.setenv(name, value)
        result = run(TINY, *LEAVE, "hardware.slurm.partition=closed")
        assert "1 queued" in cli("status", "out").out
    job = facts(slurm, result)
    assert [job[key] for key in ("Account", "TimeLimit", "Partition")] == ["mine", "00:11:00", "closed"]
    assert "wckey" not in next(Path("out/.slurm").glob("*.sh")).read_text()
