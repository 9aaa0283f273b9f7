"""Quantises GGUF files with llama-quantize, and reads back which types their tensors really got."""

import re
import subprocess
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import gguf

from runner.backends.base import Export, describe_quantization, dominant_type
from runner.backends.llamacpp import FILE, TYPE_FILE, LlamaCppOptions, programs, weights_type
from runner.errors import JobError, Unsupported

_FLOATS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}


def quantize(options: LlamaCppOptions, source: Path, folder: Path, threads: int) -> Export:
    wanted = str(options.wanted_type)
    if weights_type(source) not in _FLOATS.values():
        raise Unsupported("The GGUF file is quantised already, and runs as it is. Ask for no other precision.")
    program = programs.find("llama-quantize", options.server)
    done = subprocess.run([program, source / FILE, folder / FILE, wanted, str(threads)], capture_output=True)
    said = (done.stdout + done.stderr).decode(errors="replace")
    print(said)
    if done.returncode:
        reason = next((line for line in reversed(said.splitlines()) if re.search("invalid|failed to q", line)), "")
        raise JobError(f"llama-quantize did not make {wanted} ({reason.strip()[:200]}). Check backend.gguf_type.")
    written = describe("llama-quantize", folder)
    types = written.details["tensor_types"]
    # Q4_K_M is a mix around Q4_K. Its blocks of 256 fall back to other types in a layer whose width they do not divide.
    if 2 * sum(count for name, count in types.items() if wanted.startswith(name)) < sum(types.values()):
        got = ", ".join(f"{count} {name}" for name, count in types.items())
        message = f"Asked for {wanted}, but most weight matrices got other types: {got}."
        written.cautions.append((message, "Its size and speed are those of that mix. Q4_0 and Q8_0 fit any width."))
    return written


def describe(exporter: str, folder: Path, cautions: Sequence[tuple[str, str]] = ()) -> Export:
    try:
        reader = gguf.GGUFReader(folder / FILE)
    except (ValueError, IndexError, KeyError) as error:
        raise JobError(f"The GGUF file cannot be read ({error}). Download or convert it again.") from error
    matrices = [tensor for tensor in reader.tensors if len(tensor.shape) > 1 and "position" not in tensor.name]
    types = Counter(tensor.tensor_type.name for tensor in matrices)
    # The embedding is a large part of a small model, and is kept more precise than the layers.
    layers = [tensor for tensor in matrices if tensor.name.startswith("blk.")] or matrices
    usual = dominant_type((tensor.tensor_type.name, int(tensor.n_elements)) for tensor in layers) or "F32"
    kind = _FLOATS.get(usual) or f"int{re.findall('[0-9]', usual)[0]}"
    quantized = 0 if usual in _FLOATS else sum(count for name, count in types.items() if name not in _FLOATS)
    # Its kernels round the activations to int8 too.
    details = describe_quantization(kind, "dynamic", quantized, len(matrices))
    details["tensor_types"] = dict(types.most_common())
    if quantized:
        details["kernel_dtype"] = "int8"
    if reader.fields["general.architecture"].contents() == "gpt2":
        details["approximated"] = "gelu"  # From a table in float16.
    (folder / TYPE_FILE).write_text(kind)
    return Export(exporter, kind, {}, details, list(cautions))
