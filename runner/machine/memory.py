"""Resident memory, from counters that the kernel keeps anyway: nothing samples it while calls are timed."""

import contextlib
import ctypes
import mmap
import resource
import sys
from pathlib import Path

import numpy as np

from runner.files import read_text


def resident_bytes() -> int:
    return _status("VmRSS") or peak_bytes()


def peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return _status("VmHWM") or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def reset_peak() -> None:
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def _status(key: str) -> int | None:
    for line in read_text(Path("/proc/self/status")).splitlines():
        if line.startswith(f"{key}:"):
            return int(line.split()[1]) * 1024
    return None


def library_pages() -> list[tuple[int, int]]:
    """Address and length of each stretch of mapped files that is resident now."""
    stretches: list[tuple[int, int]] = []
    with contextlib.suppress(OSError), Path("/proc/self/pagemap").open("rb") as pagemap:
        for line in read_text(Path("/proc/self/maps")).splitlines():
            span, rights, *_, path = line.split(maxsplit=5)
            if rights[0] != "r" or rights[3] != "p" or not path.startswith("/") or path.startswith("/dev/"):
                continue
            start, end = (int(address, 16) for address in span.split("-"))
            pagemap.seek(start // mmap.PAGESIZE * 8)
            present = np.frombuffer(pagemap.read((end - start) // mmap.PAGESIZE * 8), np.uint64) >> 63
            edges = np.flatnonzero(np.diff(present.astype(np.int8), prepend=0, append=0)) * mmap.PAGESIZE
            stretches += [(start + int(low), int(high - low)) for low, high in edges.reshape(-1, 2)]
    return stretches


def touch(stretches: list[tuple[int, int]]) -> None:
    """A forked child starts without its parent's library pages, about 330 MB with PyTorch.

    Left so, they would be charged to the model as they come back, in memory and in load time.
    """
    for address, length in stretches:
        np.ctypeslib.as_array((ctypes.c_uint8 * length).from_address(address))[:: mmap.PAGESIZE].max()
