"""What a PyTorch module holds, and which kernels it runs."""

import contextlib
import re
from collections.abc import Callable, Iterator

import torch
from transformers.pytorch_utils import Conv1D

from runner.backends.base import describe_quantization
from runner.codec import JsonObject
from runner.machine.instructions import int8_target

_PRODUCTS = re.compile(
    r"::_?(addmm|mm|bmm|convolution|int_mm|weight_int\w+|q(linear|conv)\w*|int8_\w*(mm|matmul)|gem\w_4bit)$"
)
_INTEGER_ON_CPU = re.compile(r"::_?(int_mm|qlinear|qconv)")


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def describe_layers(module: torch.nn.Module) -> JsonObject:
    """Empty unless some layer is quantised."""
    kinds = (torch.nn.Linear, torch.nn.modules.conv._ConvNd, Conv1D)
    bits = [_bits(layer) for layer in module.modules() if isinstance(layer, kinds) or hasattr(layer, "qweight")]
    quantized = [count for count in bits if count]
    return describe_quantization(f"int{min(quantized, default=8)}", "weights only", len(quantized), len(bits))


def _bits(layer: torch.nn.Module) -> int | None:
    if hasattr(layer, "qweight"):
        return int(getattr(layer, "bits", 4))
    if (kind := type(layer.weight)) in (torch.Tensor, torch.nn.Parameter):
        return None
    return 4 if "4" in kind.__name__ else 8


def stored_tensors(module: torch.nn.Module) -> Iterator[torch.Tensor]:
    """The plain tensors of the module's state, including those inside quantised tensors."""
    for tensor in {id(tensor): tensor for tensor in module.state_dict(keep_vars=True).values()}.values():
        if hasattr(tensor, "__tensor_flatten__"):
            yield from (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
        elif isinstance(tensor, torch.Tensor):
            yield tensor


def count_kernels(call: Callable[[], object]) -> dict[str, int]:
    """How often one call runs each kernel for matrix products and convolutions."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        call()
    return {event.key: event.count for event in profile.key_averages() if _PRODUCTS.search(event.key)}


def multiplies_integers(kernels: dict[str, int], device: str) -> bool:
    # On a CPU, bitsandbytes' own operators may only wrap a float product.
    return any(_INTEGER_ON_CPU.search(name) or (device != "cpu" and "::int8_" in name) for name in kernels)


def is_int_mm_slow() -> bool:
    """On x86 without VNNI, it is a plain loop. See cpu_kernels.py."""
    return int8_target() != "arm64" and not torch.cpu._is_vnni_supported()


def has_slow_int8(module: torch.nn.Module) -> bool:
    """Whether a layer is left with that loop."""
    return is_int_mm_slow() and any(type(layer) is torch.nn.Linear and _bits(layer) for layer in module.modules())


def int8_fallbacks(module: torch.nn.Module, call: Callable[[], object]) -> tuple[int, int]:
    """Of one call's quantised products: how many CUDA's int8 kernel refuses for their shape, and how many there are.

    torchao then computes in float, or on the CPU. A profile does not show that, since it lists the failed try too.
    """
    refused: list[bool] = []

    def watch(layer: torch.nn.Linear, arguments: tuple[torch.Tensor, ...]) -> None:
        rows = arguments[0].numel() // layer.in_features
        refused.append(rows <= 16 or bool(layer.in_features % 8 or layer.out_features % 8))

    with contextlib.ExitStack() as hooks:
        for layer in module.modules():
            if isinstance(layer, torch.nn.Linear) and _bits(layer):
                hooks.enter_context(layer.register_forward_pre_hook(watch))
        call()
    return sum(refused), len(refused)


def emulation(dtype: str) -> list[tuple[str, str]]:
    """A warning if this CPU has no arithmetic for `dtype`."""
    caution = (f"This CPU has no {dtype} arithmetic, so PyTorch emulates it.", "Use float32 here.")
    return [] if native_on_cpu(dtype) else [caution]


def native_on_cpu(dtype: str) -> bool:
    arm = int8_target() == "arm64"
    if dtype == "bfloat16":
        return bool(torch.cpu._is_avx512_bf16_supported() or (arm and torch.ops.mkldnn._is_mkldnn_bf16_supported()))
    return dtype != "float16" or arm or bool(torch.ops.mkldnn._is_mkldnn_fp16_supported())
