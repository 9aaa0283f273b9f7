"""The GPU code on a made-up driver and NVML, whose numbering differs as it does under CUDA_VISIBLE_DEVICES."""

import ctypes
import inspect
import os
import subprocess
import sys
import uuid
from types import SimpleNamespace

import pynvml
import pytest

from runner.config.expand import expand
from runner.config.presets import Presets
from runner.errors import JobError
from runner.job.job import resolve
from runner.job.measure import start_baseline
from runner.job.monitor import LoadMonitor
from runner.job.worker.prepare import ModelFacts
from runner.job.worker.timing import Usage
from runner.machine import host
from runner.machine.cores import Placement, share_out
from runner.machine.energy import choose_meter
from runner.machine.gpus import Gpus, cuda_uuids
from runner.machine.processes.failures import describe_failure
from runner.results.stats.energy import energy_metrics
from runner.schema.hardware import Expectations, HardwareOptions
from tests.support.running import needs_gpu
from tests.support.scripts import script

IDS = [uuid.UUID(int=number) for number in (7, 8, 9)]


@pytest.fixture
def devices(monkeypatch):
    """In NVML's order. CUDA sees only the second."""
    devices = [
        SimpleNamespace(name=name, millijoules=5000, processes={}, own_id=IDS[1], mode=0) for name in ("T4", "H100")
    ]
    devices.append(SimpleNamespace(name="H100 MIG 1g.10gb"))

    def energy(device):
        if device.millijoules is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return device.millijoules

    for name, function in {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetHandleByUUID": lambda name: devices[IDS.index(uuid.UUID(name[len("GPU-") :]))],
        "nvmlDeviceGetName": lambda device: device.name,
        "nvmlSystemGetDriverVersion": lambda: "580.1",
        "nvmlDeviceGetMemoryInfo": lambda device: SimpleNamespace(total=2**32, free=2**31),
        "nvmlDeviceGetComputeMode": lambda device: device.mode,
        "nvmlDeviceGetClockInfo": lambda device, kind: {pynvml.NVML_CLOCK_SM: 1400, pynvml.NVML_CLOCK_MEM: 2600}[kind],
        "nvmlDeviceGetMaxClockInfo": lambda device, kind: 1980,
        "nvmlDeviceGetTotalEnergyConsumption": energy,
        "nvmlDeviceGetComputeRunningProcesses": lambda device: [
            SimpleNamespace(pid=pid, usedGpuMemory=size) for pid, size in device.processes.items()
        ],
    }.items():
        inspect.signature(getattr(pynvml, name)).bind(*inspect.signature(function).parameters)
        monkeypatch.setattr(pynvml, name, function)
    driver = SimpleNamespace(
        cuInit=lambda flags: 0,
        cuDeviceGetCount=lambda count: setattr(count._obj, "value", 1),
        cuDeviceGet=lambda device, number: 0,
        cuDeviceGetUuid=lambda raw, device: setattr(raw, "raw", IDS[1].bytes),
        cuDeviceGetUuid_v2=lambda raw, device: setattr(raw, "raw", devices[1].own_id.bytes),
    )
    monkeypatch.setattr(ctypes, "CDLL", lambda name: driver)
    return devices


def test_a_cuda_device_is_found_in_nvml_by_its_uuid(devices):
    [gpu] = Gpus(cuda_uuids()).describe()
    assert gpu["name"] == "H100"
    assert gpu["driver"] == "580.1"
    assert gpu["sm_clock_mhz"] == 1400
    assert gpu["memory_clock_mhz"] == 2600


def test_a_mig_slice_is_not_labelled_as_its_card(devices, monkeypatch):
    devices[1].own_id = IDS[2]
    assert [gpu["name"] for gpu in Gpus(cuda_uuids()).describe()] == ["H100 MIG 1g.10gb"]
    listed = ["GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-1)", "  MIG 1g.5gb      Device  0: (UUID: MIG-2)"]
    monkeypatch.setattr(host, "_lines", lambda *command: listed)
    monkeypatch.setattr(host, "gpu_names", host.gpu_names.__wrapped__)
    with pytest.raises(JobError, match=r"has NVIDIA A100-SXM4-40GB MIG 1g\.5gb"):
        host.claim(HardwareOptions(expects=Expectations(gpu="A100")))
    assert host.claim(HardwareOptions(expects=Expectations(gpu="MIG 1g.5gb"))).threads


@pytest.mark.parametrize(
    ("parameters", "mode", "obstacle"),
    [(10**9, 0, "of the GPU's memory"), (1000, pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS, "exclusive-process")],
)
def test_a_job_is_timed_alone_where_the_gpu_takes_no_second_copy(devices, parameters, mode, obstacle):
    devices[1].mode = mode
    [config] = expand(["backend.dtype=float16"], Presets(), sweeping=False)
    facts = ModelFacts("custom", {}, {}, 0, parameters=parameters)
    model = SimpleNamespace(
        prepared=SimpleNamespace(entry=SimpleNamespace(facts=facts)),
        built=SimpleNamespace(places=[Placement([0], 1, gpu=0, gpu_uuids=cuda_uuids())]),
        usage=Usage(0, 0, 0, 0),
        ranks=[None],
        free_bytes=2**40,
    )
    baseline, pairing = start_baseline(SimpleNamespace(job=resolve(config)), model)
    assert baseline is None
    assert obstacle in pairing.obstacle.message


def test_memory_is_that_of_our_process_on_our_device(devices):
    devices[0].processes, devices[1].processes = {os.getpid(): 1}, {os.getpid(): 300, 1: 9000}
    assert Gpus(cuda_uuids()).used_bytes() == 300
    devices[1].processes = {1: 9000}
    assert Gpus(cuda_uuids()).used_bytes() is None


def test_energy_is_nvmls_counter_and_never_an_estimate(devices):
    meter = choose_meter(Gpus(cuda_uuids()), on_gpu=True, first_on_node=False)
    before = meter.read()
    devices[1].millijoules += 12_000
    metrics = energy_metrics([meter.joules(before, meter.read())], 1, 4, 10, 0, "nvml")
    assert metrics["energy_j"] == 3
    assert metrics["energy_source"] == "nvml"
    devices[1].millijoules = None
    assert energy_metrics([meter.joules(before, meter.read())], 1, 4, 10, 0, "nvml") == {}


def watched(isolation):
    monitor = LoadMonitor(isolation, [0], [Placement([0], 1, gpu_uuids=cuda_uuids())], SimpleNamespace(root_ids=list))
    monitor._watch = None  # The CPU is not this test's subject.
    return monitor


def warnings_after_a_round(monitor):
    monitor.before_timing(processes=1)
    monitor.between_rounds()
    monitor.after_timing()
    return [caution.message for caution in monitor.so_far()[1] if caution.kind == "other_gpu_load"]


def test_other_processes_on_the_device_are_named_before_and_during_a_job(devices):
    devices[0].processes, devices[1].processes = {1: 5}, {os.getpid(): 5}
    assert warnings_after_a_round(watched("error")) == []
    devices[1].processes[os.getppid()] = 5
    [message] = warnings_after_a_round(watched("warn"))
    assert f"(pid {os.getppid()})" in message
    assert warnings_after_a_round(watched("off")) == []
    with pytest.raises(JobError, match="Before timing, other processes"):
        watched("error").before_job()


def test_in_a_container_our_own_process_is_not_taken_for_another(devices):
    devices[1].processes = {4_000_001: 5}
    assert warnings_after_a_round(watched("warn")) == []
    devices[1].processes[4_000_002] = 5
    assert "1 that cannot be named" in warnings_after_a_round(watched("warn"))[0]


def test_without_nvml_nothing_is_known(monkeypatch):
    def missing():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    monkeypatch.setattr(pynvml, "nvmlInit", missing)
    gpus = Gpus([f"GPU-{IDS[0]}"])
    assert gpus.describe() == []
    assert gpus.used_bytes() is None
    assert gpus.joules() is None


def test_each_rank_gets_its_own_cores_and_gpu():
    places = share_out(Placement([0, 1, 2, 3], 4, gpu=5, gpus=[5, 7]), 2, 2, None)
    assert [(place.cores, place.threads, place.device) for place in places] == [
        ([0, 1], 2, "cuda:5"),
        ([2, 3], 2, "cuda:7"),
    ] * 2


@pytest.mark.parametrize("message", ["CUDA out of memory. Tried to allocate 2.00 GiB", "CUBLAS_STATUS_ALLOC_FAILED"])
def test_a_gpus_lack_of_memory_is_oom(message):
    assert describe_failure(RuntimeError(message)).status == "oom"


@needs_gpu
def test_a_real_gpus_lack_of_memory_is_oom(run):
    model = script("net", "torch.empty(2**42, device=x.device)", "timing")
    assert run(f"model={model}", "hardware=cuda").statuses == ["oom"]


@needs_gpu
def test_a_paired_job_on_a_real_gpu_knows_its_own_processes_from_others(run):
    paired = ("model=builtin:bert-small", "hardware=cuda", "baseline=pytorch", "backend.dtype=float16")
    result = run(*paired, "hardware.isolation=warn")
    result.assert_ok(1)
    assert "other_gpu_load" not in result.warnings()
    assert float(result.row()["peak_device_memory_mib"]) > float(result.row()["peak_device_reserved_mib"]) > 0
    holding = "import sys, torch; held = torch.ones(1, device='cuda'); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", holding], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        result = run(*paired, "hardware.isolation=warn", "tag=shared")
    assert str(other.pid) in result.warnings(tag="shared")["other_gpu_load"]


@needs_gpu
@pytest.mark.parametrize("how", [("backend.device_map=auto",), ("launcher=torchrun", "launcher.nproc_per_node=1")])
def test_a_device_map_and_a_rank_run_on_one_real_gpu(run, how):
    training = ("scenario=training", "scenario.iterations=3") if "launcher=torchrun" in how else ()
    result = run("model=builtin:llama-tiny", "hardware=cuda", *how, *training)
    result.assert_ok(1)
    assert result.report()["ran"]["device"] == "cuda:0"


@needs_gpu
def test_generation_runs_on_a_real_gpu(run):
    result = run("model=builtin:llama-tiny", "scenario=generation", "scenario.new_tokens=8", "hardware=cuda")
    assert result.row()["status"] == "ok"
    assert result.report()["machine"]["used_gpus"][0]["uuid"][:4] == "GPU-"
