"""Which int8 instructions this CPU has."""

import platform
from pathlib import Path

from runner.files import read_text


def int8_target() -> str:
    """The instruction set, by ONNX Runtime's name for it. AVX-VNNI counts as AVX-512 VNNI: it has the same product."""
    if platform.machine() in ("aarch64", "arm64"):
        return "arm64"
    flags = set(read_text(Path("/proc/cpuinfo")).split())
    if flags & {"avx512_vnni", "avx_vnni"}:
        return "avx512_vnni"
    return "avx512" if "avx512f" in flags else "avx2"


def has_vnni() -> bool:
    return int8_target() == "avx512_vnni"


def overflows(target: str) -> bool:
    """Without VNNI, int8 products are summed in 16 bits and can overflow. 7-bit weights avoid that."""
    return target in ("avx2", "avx512")
