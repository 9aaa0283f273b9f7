"""Gets the model of a PyTorch job onto its device: as it is, or from the folder that quantisation left."""

import contextlib
import dataclasses
from pathlib import Path

import torch

from runner.backends.pytorch import PACKED_FILE, PyTorchOptions
from runner.errors import JobError, Unsupported
from runner.machine.cores import Placement
from runner.models.load import load_model
from runner.models.model import Model
from runner.models.source import ModelSpec, Source
from runner.status import Status


def load_on_device(options: PyTorchOptions, spec: ModelSpec, export: Path | None, placement: Placement) -> Model:
    if export and (export / PACKED_FILE).exists():
        model = _unpacked(spec, options.dtype, export)
    else:
        if export:
            spec = dataclasses.replace(
                spec, source=Source("folder", str(export)), no_weights=False, recipe=None, base=None
            )
        model = load_model(spec, options.dtype, quantized_on=placement.device)
    if options.device_map:
        _spread(model, options.device_map, placement.gpus or list(range(torch.cuda.device_count())))
    elif not model.saved_quantization:
        model.caller.to(placement.device)
    if model.saved_quantization:
        # On a CPU with bfloat16, bitsandbytes packs 4-bit layers in blocks of 32 outputs, and fails on other sizes.
        for layer in model.module.modules():
            if getattr(layer, "support_avx512bf16_for_cpu", False) and layer.out_features % 32:
                layer.support_avx512bf16_for_cpu = False
    if wanted := options.attn_implementation:
        _set_attention(model, wanted)
    return model


def attention_of(model: Model) -> str | None:
    return getattr(getattr(model.module, "config", None), "_attn_implementation", None)


def _unpacked(spec: ModelSpec, dtype: str, export: Path) -> Model:
    from accelerate import init_empty_weights

    from runner.backends.pytorch.packed import unpack_into

    if spec.source.kind == "function":
        model = load_model(spec, dtype)
    else:
        with init_empty_weights(include_buffers=False):
            model = load_model(dataclasses.replace(spec, no_weights=True), dtype)
    unpack_into(model.module, export).eval()
    return model


def _spread(model: Model, how: str, gpus: list[int]) -> None:
    from accelerate import dispatch_model, infer_auto_device_map
    from accelerate.utils import get_balanced_memory

    module, unsplittable = model.caller, list(getattr(model.module, "_no_split_modules", None) or ())
    free_memory = {gpu: torch.cuda.mem_get_info(gpu)[0] for gpu in gpus}
    if how == "auto":
        free_memory = get_balanced_memory(module, free_memory, unsplittable)
    device_map = infer_auto_device_map(module, free_memory, unsplittable)
    if not set(device_map.values()) <= set(gpus):
        raise JobError(f"The model does not fit on the GPUs {gpus}. Use more of them, or a smaller dtype.", Status.OOM)
    dispatch_model(module, device_map)


def _set_attention(model: Model, wanted: str) -> None:
    name = type(model.module).__name__
    # transformers refuses some with an error, and others with a warning.
    with contextlib.suppress(ValueError, AttributeError):
        model.module.set_attn_implementation(wanted)
    if (chosen := attention_of(model)) != wanted:
        has = f"runs {chosen} attention" if chosen else "has no attention that can be chosen"
        raise Unsupported(f"Asked for attn_implementation={wanted}, but {name} {has}. Drop it.")
