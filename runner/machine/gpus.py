"""NVIDIA GPUs, through NVML.

NVML numbers the devices by their PCI address and ignores CUDA_VISIBLE_DEVICES. So a CUDA number is first turned into
the device's UUID by the driver, and NVML is asked by that.
"""

import contextlib
import ctypes
import os
import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from runner.codec import JsonObject

T = TypeVar("T")


def cuda_is_started() -> bool:
    """Whether this process has initialised CUDA, which a forked child then cannot use. Asking does not start it."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return not driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int()))


def cuda_uuids() -> list[str]:
    """By CUDA number; empty without a driver. This starts CUDA, so a process that will fork must not call it."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    count, device = ctypes.c_int(), ctypes.c_int()
    card, part = ctypes.create_string_buffer(16), ctypes.create_string_buffer(16)
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    found = []
    for number in range(count.value):
        if driver.cuDeviceGet(ctypes.byref(device), number) or driver.cuDeviceGetUuid(card, device):
            return []
        # For a MIG slice, the older call gives the whole card's UUID and the newer one the slice's.
        is_slice = not driver.cuDeviceGetUuid_v2(part, device) and part.raw != card.raw
        found.append(f"MIG-{uuid.UUID(bytes=part.raw)}" if is_slice else f"GPU-{uuid.UUID(bytes=card.raw)}")
    return found


class Gpus:
    """The GPUs of one job. What a device or a container does not tell is None."""

    def __init__(self, uuids: list[str]) -> None:
        self._uuids = uuids
        self._handles: list[Any] = []
        if uuids:
            with contextlib.suppress(ImportError):
                import pynvml

                self._nvml = pynvml
                self._handles = self._ask(self._open) or []

    def describe(self) -> list[JsonObject]:
        return [self._describe(handle, name) for handle, name in zip(self._handles, self._uuids, strict=False)]

    def processes(self) -> dict[int, int | None]:
        """The id of each process that computes on them, and the bytes that it holds there."""
        found: dict[int, int | None] = {}
        for handle in self._handles:
            for process in self._ask(self._nvml.nvmlDeviceGetComputeRunningProcesses, handle) or ():
                used = process.usedGpuMemory
                found[process.pid] = None if used is None else used + (found.get(process.pid) or 0)
        return found

    def used_bytes(self, servers: Sequence[int] = ()) -> int | None:
        """By this process and its `servers`. None in a container with its own process ids, as NVML gives the host's."""
        held = self.processes()
        return sum(held.get(process) or 0 for process in (os.getpid(), *servers)) or None

    def free_bytes(self) -> int | None:
        readings = [self._ask(self._nvml.nvmlDeviceGetMemoryInfo, handle) for handle in self._handles]
        return sum(memory.free for memory in readings if memory) if readings and None not in readings else None

    def take_one_process(self) -> bool:
        """Whether any of them is in exclusive-process mode."""
        return any(
            self._ask(self._nvml.nvmlDeviceGetComputeMode, handle) == self._nvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS
            for handle in self._handles
        )

    def joules(self) -> float | None:
        """Since the driver was loaded. GPUs before Volta do not count it."""
        readings = [self._ask(self._nvml.nvmlDeviceGetTotalEnergyConsumption, handle) for handle in self._handles]
        return sum(reading or 0 for reading in readings) / 1e3 if readings and None not in readings else None

    def _open(self) -> list[Any]:
        self._nvml.nvmlInit()
        return [self._nvml.nvmlDeviceGetHandleByUUID(name) for name in self._uuids]

    def _describe(self, handle: Any, name: str) -> JsonObject:
        nvml, ask = self._nvml, self._ask
        memory = ask(nvml.nvmlDeviceGetMemoryInfo, handle)
        return {
            "name": ask(nvml.nvmlDeviceGetName, handle),
            "uuid": name,
            "driver": ask(nvml.nvmlSystemGetDriverVersion),
            "memory_bytes": memory and memory.total,
            "sm_clock_mhz": ask(nvml.nvmlDeviceGetClockInfo, handle, nvml.NVML_CLOCK_SM),
            "max_sm_clock_mhz": ask(nvml.nvmlDeviceGetMaxClockInfo, handle, nvml.NVML_CLOCK_SM),
            "memory_clock_mhz": ask(nvml.nvmlDeviceGetClockInfo, handle, nvml.NVML_CLOCK_MEM),
        }

    def _ask(self, function: Callable[..., T], *arguments: Any) -> T | None:
        try:
            return function(*arguments)
        except self._nvml.NVMLError:
            return None
