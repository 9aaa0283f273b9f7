"""Which cores, threads and device a job gets on this machine."""

import contextlib
import ctypes
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from runner.errors import Unsupported
from runner.files import read_text
from runner.machine import cgroup
from runner.pipeline.cores import SYSTEM, share, siblings
from runner.schema.hardware import HardwareOptions
from runner.schema.units import parse_ids

CAN_PIN = hasattr(os, "sched_setaffinity")


@dataclass
class Placement:
    cores: list[int]
    threads: int
    inter_op_threads: int | None = None
    gpu: int | None = None
    # All the GPUs that were named, where there are several; `gpu` is the first.
    gpus: list[int] = field(default_factory=list)
    # Those of the GPUs in use, for NVML.
    gpu_uuids: list[str] = field(default_factory=list)
    rank: int = 0
    ranks: int = 1
    # Its number among the ranks of its node.
    local_rank: int = 0
    # Calls that share the threads at a time. Over 1 only for a backend that `has_streams`.
    streams: int = 1

    @property
    def device(self) -> str:
        return "cpu" if self.gpu is None else f"cuda:{self.gpu}"


def allowed_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if CAN_PIN else list(range(os.cpu_count() or 1))


def place(hardware: HardwareOptions) -> Placement:
    cores = _cores(hardware)
    threads = hardware.threads
    if threads is None or threads == -1:
        # One for each physical core, as the runtimes choose. A quota is rounded down, or we would be throttled.
        threads = max(1, int(min(physical_cores(cores), cgroup.cpu_quota() or len(cores))))
    gpu = None
    if hardware.device != "cpu":
        gpu = int(hardware.device.partition(":")[2] or parse_ids(hardware.device_ids or 0)[0])
    gpus = parse_ids(hardware.device_ids) if hardware.device_ids else []
    return Placement(cores, threads, hardware.inter_op_threads, gpu, gpus if len(gpus) > 1 else [])


def share_out(whole: Placement, per_node: int, nodes: int, threads: int | None) -> list[Placement]:
    """Each rank gets cores and a GPU of its own. `threads` is for each; None divides the job's."""
    places = []
    gpus = [] if whole.gpu is None else whole.gpus or list(range(whole.gpu, whole.gpu + per_node))
    for rank in range(per_node * nodes):
        local = rank % per_node
        places.append(
            replace(
                whole,
                cores=share(whole.cores, local, per_node),
                threads=threads or max(1, whole.threads // per_node),
                gpu=gpus[local] if gpus else None,
                gpus=[],
                rank=rank,
                ranks=per_node * nodes,
                local_rank=local,
            )
        )
    return places


def on_this_node(placement: Placement) -> Placement:
    """Slurm may have given another node's ranks other cores than the first's."""
    allowed, size = allowed_cores(), len(placement.cores)
    if placement.ranks == 1 or set(placement.cores) <= set(allowed):
        return placement
    return replace(placement, cores=share(allowed, placement.local_rank, max(1, len(allowed) // size)))


def _cores(hardware: HardwareOptions) -> list[int]:
    cores = allowed_cores()
    if not CAN_PIN and (hardware.cores, hardware.numa_node, hardware.max_cores) != (None, None, None):
        raise Unsupported("Only Linux can pin a process to cores. Set hardware.threads instead.")
    # Pinning is enough: the kernel takes memory from the node that first touches it.
    if hardware.numa_node is not None:
        listed = read_text(SYSTEM / f"node/node{hardware.numa_node}/cpulist")
        cores = [core for core in cores if listed and core in parse_ids(listed)]
        if not cores:
            nodes = read_text(SYSTEM / "node/online") or "none"
            raise Unsupported(
                f"hardware.numa_node={hardware.numa_node} has no core that this process may use. Nodes here: {nodes}."
            )
    if hardware.cores is not None:
        asked = parse_ids(hardware.cores)
        if not set(asked) <= set(cores):
            raise Unsupported(f"hardware.cores={hardware.cores} is not available here. Choose from {cores}.")
        cores = asked
    if hardware.max_cores is not None:
        if hardware.max_cores > len(cores):
            raise Unsupported(
                f"hardware.max_cores={hardware.max_cores}, but only {len(cores)} are available. Use fewer."
            )
        # A core's second hyper-thread comes after every core's first.
        turn = {core: number for unit in siblings(cores) for number, core in enumerate(unit)}
        cores = sorted(sorted(cores, key=turn.__getitem__)[: hardware.max_cores])
    return cores


def physical_cores(cores: list[int]) -> int:
    """Hyper-threads of one core count once."""
    return len(siblings(cores))


def pin(cores: list[int]) -> None:
    """Pins every thread of this process; threads that start later inherit it."""
    for thread in _threads():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(thread, cores)


def current_core() -> int | None:
    return ctypes.CDLL(None).sched_getcpu() if CAN_PIN else None


def move_to(core: int | None) -> None:
    """Puts the calling thread on this core now, and leaves it free to move on."""
    if core is not None and core in (mask := os.sched_getaffinity(0)):
        os.sched_setaffinity(0, [core])
        os.sched_setaffinity(0, mask)


def pinned_cores() -> list[int]:
    """The cores that any thread of this process may run on."""
    cores: set[int] = set()
    for thread in _threads():
        with contextlib.suppress(ProcessLookupError):
            cores |= os.sched_getaffinity(thread)
    return sorted(cores) or allowed_cores()


def thread_count() -> int:
    """Of this process; 0 where the system does not tell."""
    return len(_threads())


def _threads() -> list[int]:
    return [int(path.name) for path in Path("/proc/self/task").iterdir()] if CAN_PIN else []
