"""The precision that an optimum-benchmark result ran in. Its releases name these options differently."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from runner.codec import JsonObject

_TYPE_KEYS = ("torch_dtype", "dtype", "model_kwargs.torch_dtype", "model_kwargs.dtype")
_TYPE_NAMES = {"f16": "float16", "fp16": "float16", "half": "float16", "bf16": "bfloat16", "f32": "float32"}
_QUANTIZER_PREFIXES = ("quantization_config.", "model_kwargs.quantization_config.")


@dataclass(frozen=True)
class Precision:
    # By the keys of our own config.
    settings: JsonObject
    # What a report of ours would say has run.
    ran: JsonObject


def read_precision(given: Mapping[str, Any], *, on_gpu: bool, unstated: str | None) -> Precision:
    """`given` holds the backend's options by dotted key. `unstated` is the type where they name none."""
    options = {key.lower(): value for key, value in given.items() if value not in (None, [])}
    quantizer = {
        key.removeprefix(prefix): value
        for key, value in options.items()
        for prefix in _QUANTIZER_PREFIXES
        if key.startswith(prefix)
    }
    dtype = _type(options, *_TYPE_KEYS, "ov_config.inference_precision_hint") or unstated
    if options.get("auto_optimization") == "O4" or _any(options, "half", "provider_options.trt_fp16_enable"):
        dtype = "float16"
    settings: JsonObject = {"backend.dtype": dtype, "backend.quantization": _quantization(options, quantizer)}
    if settings["backend.quantization"] != "none":
        settings |= {
            f"backend.quantization_config.{key}": str(value) if isinstance(value, list) else value
            for key, value in quantizer.items()
        }
    if _any(options, "autocast_enabled", "amp_autocast"):
        computed = _type(options, "autocast_dtype", "amp_dtype") or ("float16" if on_gpu else "bfloat16")
        settings |= {"backend.amp_autocast": True, "backend.amp_dtype": computed}
        return Precision(settings, {"kernel_dtype": computed})
    if on_gpu and dtype == "float32" and _any(options, "allow_tf32", "provider_options.use_tf32"):
        return Precision(settings | {"backend.allow_tf32": True}, {"kernel_dtype": "tf32"})
    return Precision(settings, {})


def _any(options: JsonObject, *keys: str) -> bool:
    return any(str(options.get(key) or "false").lower() not in ("false", "0") for key in keys)


def _type(options: JsonObject, *keys: str) -> str | None:
    names = (str(options[key]).lower().removeprefix("torch.") for key in keys if options.get(key))
    return next((_TYPE_NAMES.get(name, name) for name in names), None)


def _quantization(options: JsonObject, quantizer: JsonObject) -> str:
    if scheme := options.get("quantization_scheme") or options.get("quantization_strategy"):
        return str(scheme).lower()
    # Early releases list a quantiser's defaults even where it is switched off.
    known = options | ({} if options.get("quantization") is False else quantizer)
    if known.get("load_in_4bit"):
        return "int4"
    if bits := known.get("bits"):
        return f"int{bits}"
    if _any(known, "quantization", "auto_quantization", "load_in_8bit", "provider_options.trt_int8_enable"):
        return "int8"
    return str(known.get("quant_method") or ("none" if known == options else "quantized")).lower()
