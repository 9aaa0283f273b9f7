"""Real workers: pairing, memory, energy, isolation, and a harness that stays out of the way."""

import json
import os
import subprocess
import sys
import sysconfig
import time
import venv
from pathlib import Path

import psutil
import pytest

from runner.job import model_process
from runner.machine.processes.workers import WorkerProcess
from runner.views.progress import ProgressView
from tests.support.running import wait_for, write
from tests.support.scripts import gated, script

TINY = "model=builtin:bert-tiny"
PAIRED = ("backend=openvino", "baseline=pytorch")


def test_a_paired_job_keeps_both_sides_samples_and_the_baselines_latency(run):
    # Only PyTorch runs the sleep; the exported graph does not have it.
    result = run(f"model={script('net', 'time.sleep(0.02)')}", *PAIRED)
    result.assert_ok(1)
    row, samples = result.row(), json.loads(result.file("samples.json").read_text())
    assert len(samples["job"]) == len(samples["baseline"]) == result.report()["baseline"]["rounds"]
    assert sum(len(item["seconds"]) for item in samples["job"]) == int(row["samples"]) >= 10
    assert float(row["baseline_latency_p50_ms"]) >= 20
    assert float(row["speedup"]) > 1


@pytest.mark.slow
@pytest.mark.alone
def test_cheap_workers_are_replaced_by_new_processes(run):
    model = script("net", "open(HERE / 'pids', 'a').write(f'{os.getpid()}\\n')", "timing")
    result = run(
        f"model={model}",
        "baseline=pytorch",
        "backend.dtype=float32",
        "scenario.max_duration=60",
        "scenario.target_error=0.5",
    )
    pairs = result.report()["baseline"]["pairs"]
    assert pairs >= 2
    assert len(set(Path("pids").read_text().split())) == 2 * pairs


@pytest.mark.slow
def test_two_hundred_thousand_calls_are_all_kept(run):
    write("net.py", "import torch\ndef make(shapes): return torch.nn.Identity(), {'input': torch.ones(2)}")
    result = run("model=net.py:make", "scenario.iterations=200000")
    assert result.row()["samples"] == "200000"
    assert sum(len(item["seconds"]) for item in json.loads(result.file("samples.json").read_text())["job"]) == 200_000


@pytest.mark.slow
def test_a_slow_first_call_is_in_first_call_s_and_in_no_sample(run):
    model = script("net", "if not hasattr(self, 'seen'): self.seen = time.sleep(1)")
    row = run(f"model={model}", "scenario.warmup_runs=0").row()
    assert float(row["first_call_s"]) >= 1 > float(row["latency_p99_ms"]) / 1e3


@pytest.mark.slow
def test_a_brief_peak_counts_for_its_job_and_not_for_the_next(run, saved):
    spike = script("spike", "y = y + torch.ones(200 * 2**18)[0]")
    result = run(f"model={spike},{saved / 'enc'}")
    assert 200 <= float(result.row(model=spike)["peak_memory_mib"]) < 240
    assert float(result.row(task="text-classification")["peak_memory_mib"]) < 60


def test_memory_and_energy_are_reported_only_when_asked_for(run):
    row = run(TINY, "scenario.memory=false").row()
    assert (row["peak_memory_mib"], row["process_memory_mib"], row["energy_j"], row["energy_source"]) == ("",) * 4
    result = run(TINY, "scenario.energy=true")
    row = result.row(**{"scenario.energy": True})
    assert float(row["co2_g"]) == pytest.approx(float(row["energy_j"]) / 3.6e6 * 475)
    assert float(row["energy_j"]) > 0
    assert row["energy_source"] in ("rapl", "estimate")
    assert ("is an estimate" in result.out) == (row["energy_source"] == "estimate")


@pytest.mark.slow
@pytest.mark.alone
def test_the_parent_and_the_waiting_worker_use_no_cpu(start, cued):
    command = start(*cued, f"backend.script={gated('net')}", "baseline=self")
    wait_for(Path("net.reached").exists)

    def switches():
        return {item.pid: sum(item.num_ctx_switches()) for item in command.processes()}

    time.sleep(0.3)
    before = switches()
    time.sleep(1.5)
    # Only the side that is inside its round is ever woken.
    assert len([pid for pid, count in switches().items() if count != before[pid]]) == 1
    assert [item.info["status"] for item in command.processes()].count(psutil.STATUS_STOPPED) == 1
    Path("net.open").touch()
    command.finish().assert_ok(1)


@pytest.mark.slow
def test_progress_is_never_drawn_during_a_round(run, monkeypatch):
    events, call = [], WorkerProcess.call

    def recorded(self, request):
        events.append(type(request).__name__)
        try:
            return call(self, request)
        finally:
            events.append("returned")

    monkeypatch.setattr(WorkerProcess, "call", recorded)
    monkeypatch.setattr(ProgressView, "tick", lambda self: events.append("drawn"))
    model = script("net", "time.sleep(0.7)", "timing")
    run(f"model={model}", "scenario.iterations=2", "launcher.max_memory=100GiB").assert_ok(1)
    assert "drawn" in events
    assert {events[index + 1] for index, event in enumerate(events) if event == "RunRound"} == {"returned"}


@pytest.mark.slow
def test_without_room_for_two_copies_a_job_runs_alone_and_says_so(run, monkeypatch):
    monkeypatch.setattr(model_process, "available_memory", lambda: 2**20)
    result = run(TINY, *PAIRED)
    result.assert_ok(1)
    assert result.row()["speedup"] == ""
    assert "Two copies" in result.warnings()["unpaired"]
    assert "Two copies" in result.out


@pytest.mark.slow
def test_max_memory_that_holds_one_copy_runs_the_job_alone(run):
    one = float(run(TINY).row()["process_memory_mib"])
    result = run(TINY, "baseline=pytorch", "backend.dtype=float32", f"launcher.max_memory={1.5 * one:.0f}")
    assert "unpaired" in result.warnings(baseline="pytorch")


@pytest.mark.slow
def test_a_baseline_that_is_unsupported_here_leaves_the_job_alone(run):
    write("conf/backend/gpu.yaml", "defaults: [onnxruntime]\nprovider: CUDAExecutionProvider")
    result = run(TINY, "baseline=gpu")
    result.assert_ok(1)
    assert "CUDAExecutionProvider" in result.warnings()["unpaired"]


@pytest.mark.slow
def test_a_baseline_with_wrong_answers_is_pointed_out(run):
    result = run(f"model={script('net', 'if torch.jit.is_tracing(): y = -y')}", "baseline=openvino")
    assert "baseline_mismatch" in result.warnings()


@pytest.mark.slow
def test_the_baseline_can_run_in_another_environment_and_the_differences_are_listed(run):
    venv.create("old", symlinks=True)
    packages = next(Path("old/lib").glob("*/site-packages"))
    write(packages / "borrowed.pth", sysconfig.get_path("purelib"))
    write(packages / "timm-0.1.dist-info/METADATA", "Name: timm\nVersion: 0.1\n")
    model = script("net", "if sys.prefix.endswith('old'): time.sleep(0.02)")
    result = run(f"model={model}", "baseline=pytorch", "baseline_python=old")
    result.assert_ok(1)
    assert float(result.row()["baseline_latency_p50_ms"]) >= 20 > float(result.row()["latency_p50_ms"])
    assert list(result.report()["baseline"]["version_differences"]) == ["timm"]
    assert "timm 0.1 →" in " ".join(result.out.split())


@pytest.mark.slow
def test_baseline_self_has_the_jobs_own_options(run):
    result = run("model=builtin:bert-tiny", "backend=openvino", "backend.quantization=none,int8", "baseline=self")
    result.assert_ok(2)
    for quantization, weights in (("none", "float32"), ("int8", "int8")):
        report = result.report(quantization=quantization)
        assert report["baseline"]["ran"]["weights_dtype"] == report["ran"]["weights_dtype"] == weights
    assert " itself." in (result.folder / "summary.md").read_text()


@pytest.mark.slow
def test_spawned_workers_work_too(run):
    run(TINY, "backend=openvino").assert_ok(1)
    run(TINY, "backend=openvino", "launcher.start_method=spawn").assert_ok(2)


@pytest.fixture
def hog():
    """Starts a busy process on our first core."""
    started = []

    def begin():
        started.append(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
        os.sched_setaffinity(started[0].pid, [min(os.sched_getaffinity(0))])
        return f"(pid {started[0].pid})"

    yield begin
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.slow
@pytest.mark.alone
def test_other_load_is_a_warning_that_names_the_process_or_an_error(run, hog):
    name = hog()
    result = run(TINY, "scenario.duration=1.2", "hardware.isolation=off,warn,error")
    assert "other_load" not in result.warnings(**{"hardware.isolation": "off"})
    assert name in result.warnings(**{"hardware.isolation": "warn"})["other_load"]
    row = result.row(**{"hardware.isolation": "error"})
    assert row["status"] == "failed"
    assert row["stage"] == "isolation"
    assert row["latency_p50_ms"] == ""
    assert row["error"].startswith("Before timing")
    assert name in row["error"]


@pytest.mark.slow
@pytest.mark.alone
def test_load_that_begins_during_the_job_is_seen(start, cued, hog):
    command = start(*cued, f"backend.script={gated('net')}", "hardware.isolation=warn")
    wait_for(Path("net.reached").exists)
    name = hog()
    time.sleep(1.5)
    Path("net.open").touch()
    warning = command.finish().warnings()["other_load"]
    assert warning.startswith("While timing")
    assert name in warning


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
@pytest.mark.slow
@pytest.mark.alone
def test_load_on_other_cores_and_our_own_work_are_not_named(run, hog):
    name = hog()
    result = run(
        TINY, "scenario.duration=1.2", "hardware.isolation=warn", f"hardware.cores={max(os.sched_getaffinity(0))}"
    )
    assert name not in result.warnings().get("other_load", "")


@pytest.mark.slow
@pytest.mark.alone
def test_a_job_on_a_busy_core_is_disturbed_and_is_measured_again_on_resuming(run, hog, cli):
    job = (TINY, *PAIRED, "hardware.isolation=warn", "hardware.max_cores=1", "scenario.duration=1")
    hog()
    result = run(*job)
    result.assert_ok(1)
    assert result.row()["disturbed"] == "True"
    assert result.row()["rank"] == ""
    assert float(result.row()["core_wait_share"]) > 0.15
    assert "faster than" not in result.out
    assert cli("recommend", "out").code == 1
    again = run(*job)
    again.assert_ok(1)
    assert json.loads(again.file("attempts/1/report.json").read_text())["disturbed"] is True
