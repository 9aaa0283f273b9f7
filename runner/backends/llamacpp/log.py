"""What llama-server really runs with. Only its log tells."""

import re
from pathlib import Path

from runner.backends.base import RuntimeInfo, describe_generation
from runner.errors import Unsupported
from runner.files import read_text

_CACHE_TYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
# Each set of vector instructions by Linux's name for it, and by llama.cpp's.
_INSTRUCTIONS = {
    "avx": "AVX",
    "avx2": "AVX2",
    "avx512f": "AVX512",
    "avx512_vnni": "AVX512_VNNI",
    "amx_int8": "AMX_INT8",
    "asimd": "NEON",
    "asimddp": "DOTPROD",
    "i8mm": "MATMUL_INT8",
}
CPU_INFO = Path("/proc/cpuinfo")


def read_log(log: str, dtype: str) -> RuntimeInfo:
    system = re.search(r"system_info: n_threads = (\d+)(.*)", log)
    caches = re.findall(r"K \((\w+)\)", log)
    if system is None:
        raise Unsupported("This llama-server's log does not tell its threads. Drop any argument that silences it.")
    gpus = re.findall(r"CUDA(\d+) model buffer", log)
    info = RuntimeInfo(f"cuda:{gpus[-1]}" if gpus else "cpu", dtype, int(system[1]), 1)
    built_for = re.findall(r"(\w+) = 1\b", system[2].partition("CPU :")[2])
    info.details["instructions"] = built_for
    flags = set(read_text(CPU_INFO).split())
    lacking = [name for flag, name in _INSTRUCTIONS.items() if flag in flags and name not in built_for]
    if lacking and not gpus:
        message = f"This build of llama.cpp lacks this CPU's {', '.join(lacking)}, so the comparison is unfair to it."
        info.cautions.append((message, "Build llama.cpp on this machine, and name it with backend.server."))
    # A model such as Mamba has no KV cache.
    return describe_generation(info, _CACHE_TYPES.get(caches[-1], caches[-1]) if caches else None, all_logits=False)
