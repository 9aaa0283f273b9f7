import json
import os
import shlex
import shutil
import signal
from pathlib import Path

import pytest
import yaml

from runner.job import identify
from runner.machine.processes.workers import WorkerProcess
from tests.support.running import Command, read_rows, snapshot, wait_for, write
from tests.support.scripts import cue, gated, script

TINY = "model=builtin:bert-tiny"


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])
def test_an_interrupted_sweep_shows_its_table_and_resumes_with_the_command_it_prints(start, cued, number):
    scripts = f"backend.script={cue('a')},{cue('b')},{gated('c')},{cue('d')}"
    command = start(*cued, scripts, "tag=it's mine", "rerun=true")
    wait_for(Path("c.reached").exists)
    # summary.csv is rewritten as each job ends.
    assert [row["status"] for row in read_rows(Path("out"))] == ["ok", "ok", "incomplete", "incomplete"]
    command.process.send_signal(number)
    stopped = command.finish(timeout=20)
    command.assert_nothing_left()
    assert stopped.code == 130
    assert stopped.statuses == ["ok", "ok", "incomplete", "incomplete"]
    assert "p50" in stopped.out
    if number == signal.SIGTERM:
        return

    finished = [snapshot(stopped.folder / row["job"]) for row in stopped.rows[:2]]
    Path("c.open").touch()
    resumed = Command(shlex.split(stopped.out.splitlines()[-1])[3:]).finish()
    resumed.assert_ok(4)
    assert [snapshot(resumed.folder / row["job"]) for row in resumed.rows[:2]] == finished


def test_a_finished_job_is_skipped_and_a_changed_setting_is_a_new_folder(run):
    first = run(TINY)
    before = snapshot(first.folder / first.row()["job"])
    assert "(done before)" in run(TINY, "launcher.timeout=500").out
    result = run(TINY, "scenario.iterations=11")
    result.assert_ok(2)
    assert before.items() <= snapshot(result.folder).items()
    for row in result.rows:
        config = yaml.safe_load(result.file("config.yaml", job=row["job"]).read_text())
        assert config["scenario"]["iterations"] == int(row["samples"])


@pytest.mark.slow
def test_a_worker_that_is_killed_while_a_sweep_resumes_does_not_outdate_a_result(run, monkeypatch):
    run(TINY).assert_ok(1)
    call, killed = WorkerProcess.call, []

    def call_a_dead_one(worker, *arguments, **keywords):
        if not killed:
            killed.append(worker.pid)
            os.kill(worker.pid, signal.SIGKILL)
        return call(worker, *arguments, **keywords)

    monkeypatch.setattr(WorkerProcess, "call", call_a_dead_one)
    result = run(TINY)
    assert killed
    result.assert_ok(1)
    assert "(done before)" in result.out


@pytest.mark.slow
def test_a_failed_job_is_retried_and_its_attempt_is_kept(run):
    model = script("net", "assert (HERE / 'mended').exists()", "timing")
    assert run(f"model={model}").statuses == ["failed"]
    Path("mended").touch()
    result = run(f"model={model}")
    result.assert_ok(1)
    assert json.loads(result.file("attempts/1/report.json").read_text())["status"] == "failed"
    assert "AssertionError" in result.file("attempts/1/job.log").read_text()
    assert "AssertionError" not in result.file("job.log").read_text()


@pytest.mark.parametrize("why", ["rerun", "weights", "versions"])
@pytest.mark.slow
def test_measuring_again_keeps_the_earlier_result(run, saved, monkeypatch, why):
    shutil.copytree(saved / "enc", "enc")
    first = run("model=./enc")
    before = snapshot(first.folder / first.row()["job"])
    if why == "weights":
        weights = Path("enc/model.safetensors")
        weights.write_bytes(weights.read_bytes()[:-4] + b"\0\0\0\x3f")
    if why == "versions":
        monkeypatch.setattr(identify, "__version__", "99")
    result = run("model=./enc", f"rerun={why == 'rerun'}")
    result.assert_ok(2)
    assert [row["run"] for row in result.rows] == ["1", "2"]
    assert before.items() <= snapshot(result.folder).items()
    run("model=./enc").assert_ok(2)


@pytest.mark.slow
def test_a_truncated_report_is_measured_again_and_a_newer_one_is_left_alone(run):
    result = run(TINY, "seed=1,2")
    truncated, newer = (result.file("report.json", seed=seed) for seed in (1, 2))
    truncated.write_text("{")
    newer.write_text('{"format_version": 99}')
    run(TINY, "seed=1,2").assert_ok(2)
    assert (truncated.parent / "attempts/1/report.json").read_text() == "{"
    assert newer.read_text() == '{"format_version": 99}'


@pytest.mark.slow
def test_two_sweeps_into_one_folder_run_each_job_once(start, cued):
    count = "if not hasattr(act, 'seen'): act.seen = open(HERE / 'runs', 'a').write('x'); time.sleep(0.3)"
    arguments = (*cued, f"backend.script={cue('net', count)}", f"tag={','.join('abcdefgh')}")
    for command in [start(*arguments), start(*arguments)]:
        command.finish().assert_ok(8)
    assert Path("runs").read_text() == "x" * 8


@pytest.mark.slow
def test_a_dry_run_lists_what_is_done_unsupported_and_left_and_changes_nothing(run, saved):
    model = f"model={saved / 'enc'}"
    folder = run(model).folder
    before = snapshot(folder)
    result = run(model, "scenario.input_shapes.sequence_length=16,32,65", "dry_run=true")
    assert result.code == 0
    assert [line.partition(":")[0] for line in result.out.splitlines()[:3]] == ["done", "to run", "unsupported"]
    assert "limit of 64" in " ".join(result.out.split())
    assert snapshot(folder) == before


def test_a_dry_run_knows_what_the_runtime_lacks_and_makes_no_folder(run):
    result = run(TINY, "backend=onnxruntime", "backend.provider=CUDAExecutionProvider", "dry_run=true")
    assert result.out.startswith("unsupported")
    assert not result.folder.exists()


def test_a_folder_with_only_a_config_is_an_incomplete_row(run, cli):
    run(TINY).file("report.json").unlink()
    write("out/notes/config.yaml", "not: a job")
    assert cli("aggregate", "out").statuses == ["incomplete"]


@pytest.mark.slow
def test_the_smoke_preset_runs(cli, cache_dir):
    cli("sweep=smoke", "hardware.isolation=off", "output_dir=out", f"cache_dir={cache_dir}").assert_ok(8)
