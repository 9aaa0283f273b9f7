"""What is read from /sys and /proc, on made-up trees."""

from pathlib import Path

import pytest

from runner.errors import Unsupported
from runner.job.timing_warnings import slowed_machine
from runner.machine import cgroup, cores, energy
from runner.machine import host as machine
from runner.machine.load import Slowdowns
from runner.results.stats.energy import energy_metrics
from runner.schema.hardware import Expectations, HardwareOptions
from tests.support.running import write


@pytest.fixture
def system(monkeypatch):
    """Eight cores, and the cgroup files that a test writes below ./cgroup."""
    monkeypatch.setattr(cgroup, "ROOT", Path("cgroup"))
    monkeypatch.setattr(cgroup, "MEMBERSHIP", write("membership", "3:cpu,cpuacct:/old\n0::/slice/job"))
    monkeypatch.setattr(cores, "SYSTEM", Path("system"))
    monkeypatch.setattr("runner.pipeline.cores.SYSTEM", Path("system"))
    monkeypatch.setattr(cores, "allowed_cores", lambda: list(range(8)))


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({}, 8),
        ({"slice/job/cpu.max": "max 100000"}, 8),
        ({"slice/job/cpu.max": "600000 100000", "slice/cpu.max": "250000 100000"}, 2),
        ({"slice/job/cpu.max": "50000 100000"}, 1),
        ({"cpu,cpuacct/old/cpu.cfs_quota_us": "300000", "cpu,cpuacct/old/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu,cpuacct/old/cpu.cfs_quota_us": "-1", "cpu,cpuacct/old/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_the_default_threads_respect_the_tightest_quota(system, files, threads):
    for name, text in files.items():
        write(Path("cgroup", name), text)
    assert cores.place(HardwareOptions()).threads == threads


def test_a_numa_node_pins_to_its_cores(system):
    write("system/node/node1/cpulist", "4-5,7,12\n")
    assert cores.place(HardwareOptions(numa_node=1)) == cores.Placement([4, 5, 7], 3)
    assert cores.place(HardwareOptions(numa_node=1, max_cores=1)).cores == [4]


def test_moving_to_a_core_leaves_the_thread_free():
    allowed = cores.allowed_cores()
    for core in allowed[:2]:
        # The scheduler may move it on at once, but not every time.
        assert any(cores.move_to(core) or cores.current_core() == core for _ in range(20))
        assert cores.allowed_cores() == allowed


def test_memory_under_a_cgroup_limit_is_what_is_left_of_it(system):
    write("cgroup/slice/memory.max", "1000")
    write("cgroup/slice/memory.stat", "anon 300\nfile 600")
    assert machine.available_memory() == 700


def test_throttling_by_the_quota_is_a_warning(system):
    write("cgroup/slice/job/cpu.stat", "throttled_usec 1000000")
    slowdowns = Slowdowns([0])
    write("cgroup/slice/job/cpu.stat", "throttled_usec 1400000")
    assert "throttled" in [caution.kind for caution in slowed_machine(slowdowns.shares())]


@pytest.mark.parametrize(
    ("gpus", "fits"), [(["NVIDIA A100-SXM4"] * 4, True), (["NVIDIA A100-SXM4"], False), (["Tesla T4"] * 4, False)]
)
def test_a_preset_is_refused_on_a_machine_that_does_not_match(monkeypatch, gpus, fits):
    monkeypatch.setattr(machine, "gpu_names", lambda: gpus)
    hardware = HardwareOptions(name="a100x4", device="cuda", expects=Expectations(gpu="a100", gpus=4))
    if fits:
        assert machine.claim(hardware).device == "cuda:0"
    else:
        with pytest.raises(Unsupported, match="expects 4 × a100"):
            machine.claim(hardware)


def test_a_rapl_counter_that_wraps_gives_the_right_joules(monkeypatch):
    def zone(folder, name, microjoules):
        for file, text in {"name": name, "energy_uj": microjoules, "max_energy_range_uj": 10_000_000}.items():
            write(Path("powercap", folder, file), f"{text}\n")

    monkeypatch.setattr(energy, "POWERCAP", Path("powercap"))
    zones = {"intel-rapl:0": "package-0", "intel-rapl:0:0": "core", "intel-rapl:0:1": "dram", "intel-rapl:1": "psys"}
    for folder, name in zones.items():
        zone(folder, name, 9_000_000)
    rapl = energy.Rapl()
    before = rapl.read()
    for folder, name in zones.items():
        zone(folder, name, 9_500_000 if name == "dram" else 2_000_000)
    assert rapl.joules(before, rapl.read()) == pytest.approx(3.5)


def test_energy_is_per_call_and_says_where_it_came_from():
    read = energy_metrics([3.0, 4.2], cpu_seconds=1, calls=2, watts_per_core=10, grams_per_kwh=500)
    assert read == {"energy_j": pytest.approx(3.6), "co2_g": pytest.approx(0.0005), "energy_source": "rapl"}
    guessed = energy_metrics([None, None], cpu_seconds=3, calls=2, watts_per_core=10, grams_per_kwh=500)
    assert guessed["energy_j"] == 15
    assert guessed["energy_source"] == "estimate"


@pytest.mark.parametrize("siblings", [["0,4", "1,5", "2,6", "3,7"] * 2, sorted(["0-1", "2-3", "4-5", "6-7"] * 2)])
def test_threads_ranks_and_max_cores_go_by_physical_cores(system, siblings):
    for core, listed in enumerate(siblings):
        write(f"system/cpu/cpu{core}/topology/thread_siblings_list", listed)
    whole = cores.place(HardwareOptions())
    assert whole.threads == 4
    assert cores.place(HardwareOptions(max_cores=3)).threads == 3
    first, second = cores.share_out(whole, 2, 1, None)
    assert first.threads == 2
    assert len(first.cores) == 4
    assert len(second.cores) == 4
    assert not {siblings[core] for core in first.cores} & {siblings[core] for core in second.cores}


@pytest.mark.parametrize(
    ("lscpu", "name"),
    [
        (["Vendor ID:    ARM", "  Model name:   Neoverse-V1"], "ARM Neoverse-V1"),
        (["Vendor ID: ARM", "Model name: Cortex-A55", "Model name: Cortex-A76"], "ARM Cortex-A55 + Cortex-A76"),
        (["Model name: -"], "ARM implementer 0x41 part 0xd40"),
    ],
)
def test_an_arm_processor_has_its_name(monkeypatch, lscpu, name):
    monkeypatch.setattr(machine, "CPU_INFO", write("cpuinfo", "CPU implementer\t: 0x41\nCPU part\t: 0xd40\n" * 2))
    monkeypatch.setattr(machine, "_lines", lambda *command: lscpu)
    assert machine.cpu_name.__wrapped__() == name
