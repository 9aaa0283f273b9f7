"""Whatever a worker does, its job is a row, the sweep goes on, and no process is left."""

import contextlib
import errno
import os
import signal
from pathlib import Path

import psutil
import pytest

from runner.job.worker.timing import Load
from runner.machine import cgroup
from runner.machine.processes import workers
from tests.support.running import wait_for, write
from tests.support.scripts import cue, gated, script

FAULTS = {
    "failed": ("raise ValueError('the sky fell')", "ValueError: the sky fell"),
    "crashed": ("ctypes.string_at(0)", "SIGSEGV"),
    "oom": ("bytearray(2**60)", "Out of memory"),
    "timeout": ("time.sleep(1000)", "No progress for 3 s"),
}
# The stage, the step that the fault is planted in, and the settings that make that step the stage.
PLACES = {
    "reference": ("reference", []),
    "export": ("export", ["backend=openvino"]),
    "run": ("timing", []),
    "baseline": ("timing", ["backend=openvino", "baseline=pytorch"]),
}
DAEMON = "subprocess.run(['setsid', '--fork', 'sleep', '1000']); subprocess.Popen(['sleep', '1000'])"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "stage"),
    [
        ("failed", "reference"),
        ("failed", "baseline"),
        ("crashed", "export"),
        ("crashed", "run"),
        ("oom", "reference"),
        ("oom", "run"),
        ("timeout", "export"),
        ("timeout", "baseline"),
    ],
)
def test_a_fault_in_any_process_is_a_row_with_stage_reason_and_log(run, status, stage):
    (action, words), (step, settings) = FAULTS[status], PLACES[stage]
    if status == "timeout":
        # Imports first, or the short limit would end those.
        run(f"model={script('good')}", *settings, "output_dir=elsewhere")
        settings = [*settings, "launcher.timeout=3"]
    result = run(f"model={script('net', action, step)}", *settings)
    row = result.row()
    assert result.code == 1
    assert row["status"] == status
    assert row["stage"] == stage
    assert row["latency_p50_ms"] == ""
    assert words in row["error"]
    assert "net.py" in result.file("job.log").read_text()


def test_good_raises_killed_good_gives_four_rows(run):
    kill = "os.kill(os.getpid(), signal.SIGKILL)"
    models = [script("a"), script("b", FAULTS["failed"][0], "timing"), script("c", kill, "timing"), script("d")]
    result = run(f"model={','.join(models)}")
    assert result.code == 1
    assert result.statuses == ["ok", "failed", "crashed", "ok"]
    assert "the sky fell" in result.out
    assert "SIGKILL" in result.out


@pytest.mark.slow
def test_fail_fast_leaves_the_rest_incomplete(run):
    result = run(f"model={script('a')},{script('b', 'assert False')},{script('c')}", "fail_fast=true")
    assert result.code == 1
    assert result.statuses == ["ok", "failed", "incomplete"]
    assert "To resume" in result.out


@pytest.mark.slow
def test_a_resumed_sweep_gets_past_the_mismatch_that_stopped_it(run):
    models = f"model={script('a', 'if torch.jit.is_tracing(): y = -y')},{script('b')}"
    assert run(models, "backend=openvino", "fail_fast=true").statuses == ["mismatch", "incomplete"]
    assert run(models, "backend=openvino", "fail_fast=true").statuses == ["mismatch", "ok"]


def test_a_kill_by_the_kernel_for_memory_is_oom(run, monkeypatch):
    monkeypatch.setattr(cgroup, "MEMBERSHIP", write("membership", "0::/"))
    monkeypatch.setattr(cgroup, "ROOT", Path())
    write("memory.events", "oom_kill 4")
    action = "(HERE / 'memory.events').write_text('oom_kill 5'); os.kill(os.getpid(), signal.SIGKILL)"
    assert run(f"model={script('net', action, 'timing')}").statuses == ["oom"]


@pytest.mark.parametrize(
    "action", ["torch.ones(2**28)", "held = torch.ones(2**28); time.sleep(1000)"], ids=["spike", "held"]
)
@pytest.mark.slow
def test_max_memory_caps_a_job(run, action):
    usual = float(run(f"model={script('good')}").row()["process_memory_mib"])
    result = run(f"model={script('net', action, 'timing')}", f"launcher.max_memory={usual + 400:.0f}")
    assert result.row(status="oom")["stage"] == "run"
    assert "launcher.max_memory" in result.out


@pytest.mark.slow
def test_slow_but_steady_progress_is_no_timeout(run):
    model = script("net", "time.sleep(0.4)")
    run(f"model={model}", "scenario.iterations=1", "output_dir=elsewhere")
    run(f"model={model}", "scenario.warmup_runs=6", "scenario.iterations=6", "launcher.timeout=2").assert_ok(1)


def test_a_worker_killed_while_it_starts_is_crashed(run, monkeypatch):
    call = workers.WorkerProcess.call

    def killing(self, request):
        if isinstance(request, Load):
            os.kill(self.pid, signal.SIGKILL)
        return call(self, request)

    monkeypatch.setattr(workers.WorkerProcess, "call", killing)
    row = run("model=builtin:bert-tiny").row()
    assert row["status"] == "crashed"
    assert row["stage"] == "load"


@pytest.mark.slow
def test_a_crash_is_seen_although_a_grandchild_holds_the_connection(run):
    action = (
        "if os.fork() == 0: (HERE / 'pid').write_text(str(os.getpid())); time.sleep(1000)\ntime.sleep(0.5); os._exit(7)"
    )
    assert "exited with code 7" in run(f"model={script('net', action, 'timing')}").row()["error"]
    assert not psutil.pid_exists(int(Path("pid").read_text()))


@pytest.mark.slow
def test_a_sweep_outlives_the_death_of_all_its_servers(start, cued):
    command = start(*cued, f"backend.script={gated('a')},{cue('b')}")
    wait_for(Path("a.reached").exists)
    for process in psutil.Process(command.process.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):  # It has gone with its parent.
            process.kill()
    assert command.finish().statuses == ["crashed", "ok"]
    command.assert_nothing_left()


@pytest.mark.slow
def test_nothing_outlives_a_parent_that_is_killed(start, cli, cued):
    file = cue("net", f"{DAEMON}; (HERE / 'reached').touch(); time.sleep(1000)")
    command = start(*cued, f"backend.script={file}", "baseline=self", "tag=a,b")
    wait_for(Path("reached").exists)
    assert [item.name() for item in command.processes()].count("sleep") == 2
    assert "1 running" in cli("status", "out").out
    command.process.kill()
    command.assert_nothing_left()
    result = cli("aggregate", "out")
    assert result.statuses == ["incomplete"] * 2
    assert [result.row(tag=tag)["stage"] for tag in "ab"] == ["run", "queue"]


@pytest.mark.slow
def test_nothing_outlives_a_parent_that_is_killed_while_libraries_load(start):
    command = start("model=builtin:bert-tiny")
    wait_for(lambda: len(command.processes()) >= 4)
    command.process.kill()
    command.assert_nothing_left()


@pytest.mark.slow
def test_a_full_disk_stops_the_sweep_and_leaves_no_half_report(run, monkeypatch):
    fsync, written = os.fsync, []

    def fills_up(descriptor):
        written.append(descriptor)
        if len(written) > 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    arguments = ("model=builtin:bert-tiny", "seed=1,2,3")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fills_up)
        result = run(*arguments)
    assert result.code == 1
    assert sorted(result.statuses) == ["incomplete", "incomplete", "ok"]
    assert "the disk is full" in result.err
    assert "output_dir=out" in result.err
    assert not list(result.folder.rglob("*.tmp"))
    run(*arguments).assert_ok(3)


@pytest.mark.slow
def test_an_export_that_cannot_be_written_leaves_nothing_in_the_cache(run):
    small_files = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
    large_weights = "y = y @ torch.tensor([[1.0] * 20_000] * 4)"
    model = script("net", f"{large_weights}\nif inside('Export'): {small_files}")
    result = run(f"model={model}", "backend=onnxruntime-torchscript", "cache_dir=cache")
    assert "too large" in result.row()["error"]
    assert result.row()["status"] == "failed"
    assert result.row()["stage"] == "export"
    assert not [path for path in Path("cache/exports").iterdir() if path.is_dir()]
