"""What this CPU has for int8."""

import platform
from pathlib import Path

from runner.files import read_text


def int8_target() -> str:
    """By ONNX Runtime's names. AVX-VNNI has the same instruction as AVX-512's."""
    if platform.machine() in ("aarch64", "arm64"):
        return "arm64"
    flags = set(read_text(Path("/proc/cpuinfo")).split())
    return "avx512_vnni" if flags & {"avx512_vnni", "avx_vnni"} else "avx512" if "avx512f" in flags else "avx2"


def overflows(target: str) -> bool:
    """Without VNNI, two products of whole bytes are added in 16 bits and overflow. Weights of seven bits avoid that."""
    return target in ("avx2", "avx512")
