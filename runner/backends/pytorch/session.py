"""A PyTorch model on its device, and its forward pass."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from runner.backends._profile import make_calls
from runner.backends.base import INT8_FALLBACKS, Call, Operator, RuntimeInfo, dominant_type
from runner.backends.pytorch import PyTorchOptions, facts, runtime, runtime_settings
from runner.backends.pytorch.loading import attention_of, load_on_device
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.machine.cores import Placement
from runner.models.model import to_numpy
from runner.models.source import ModelSpec


class TorchSession:
    """The base of every session that PyTorch runs: a module, an exported graph or a compiled package."""

    def __init__(self, placement: Placement, dtype: str) -> None:
        runtime.set_up(runtime_settings(placement, dtype))
        self.device = torch.device(placement.device)
        self.dtype = dtype
        self.gpus = [] if placement.gpu is None else [placement.gpu]

    def place(self, array: np.ndarray) -> torch.Tensor:
        return runtime.place(array, self.device, self.dtype)

    def synchronize(self) -> None:
        for gpu in self.gpus:
            torch.cuda.synchronize(gpu)

    def read_back(self) -> RuntimeInfo:
        info = RuntimeInfo(str(self.device), self.dtype, torch.get_num_threads(), torch.get_num_interop_threads())
        if not self.gpus:
            info.cautions += facts.emulation(self.dtype)
        return info

    def inspect(self, call: Call) -> JsonObject:
        if not self.gpus:
            return {}
        return {
            "device_allocated_bytes": sum(map(torch.cuda.max_memory_allocated, self.gpus)),
            "device_reserved_bytes": sum(map(torch.cuda.max_memory_reserved, self.gpus)),
        }

    def profile(self, bind: Callable[[], Call], calls: int, trace: Path) -> list[Operator]:
        """Each operator's self time: on a GPU, that of the kernels which it launched."""
        call = bind()
        on_gpu = bool(self.gpus)
        kinds = torch.profiler.ProfilerActivity
        with torch.profiler.profile(activities=[kinds.CPU, kinds.CUDA] if on_gpu else [kinds.CPU]) as profiler:
            make_calls(call, calls)
        profiler.export_chrome_trace(str(trace))
        events = [event for event in profiler.key_averages() if event.device_type == torch.autograd.DeviceType.CPU]
        spent = {event.key: event.self_device_time_total if on_gpu else event.self_cpu_time_total for event in events}
        if on_gpu and not any(spent.values()):  # Compiled code launches its kernels without an operator.
            events = profiler.key_averages()
            spent = {event.key: event.self_device_time_total for event in events}
        return [Operator(event.key, event.count, spent[event.key] / 1e6) for event in events if spent[event.key]]


class PyTorchSession(TorchSession):
    def __init__(self, options: PyTorchOptions, spec: ModelSpec, export: Path | None, placement: Placement) -> None:
        super().__init__(placement, options.dtype)
        self.options = options
        self.model = load_on_device(options, spec, export, placement)
        # A device_map spreads the model over several GPUs.
        used = {tensor.device.index for tensor in self.model.caller.parameters() if tensor.is_cuda}
        self.gpus = sorted(used) or self.gpus
        self.autocast: str | None = None
        if options.amp_autocast:
            self.autocast = options.amp_dtype or ("bfloat16" if placement.gpu is None else "float16")
        self._layers = facts.describe_layers(self.model.module)
        # Where we quantised the model ourselves, the export has already reported how.
        self._came_quantized = export is None
        self._example: list[torch.Tensor] = []
        self._graphs_before = _dynamo_graph_count() if options.torch_compile else 0
        if options.torch_compile:
            self.compile(options.torch_compile_config)

    def compile(self, settings: JsonObject) -> None:
        self.model.caller.compile(**settings)

    def precision(self) -> contextlib.AbstractContextManager[Any]:
        if self.autocast is None:
            return contextlib.nullcontext()
        return torch.autocast(self.device.type, getattr(torch, self.autocast))

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        tensors = {name: self.place(array) for name, array in inputs.items()}
        self._example = list(tensors.values())
        call = functools.partial(self.model.caller, **tensors, **self.model.constants)

        def run() -> Any:
            with torch.inference_mode(), self.precision():
                return call()

        def run_on_gpu() -> Any:
            result = run()
            self.synchronize()
            return result

        def answers() -> list[np.ndarray]:
            found = self.model.answers(run())
            names[:] = found
            return [to_numpy(tensor) for tensor in found.values()]

        names: list[str] = []
        return Call(run_on_gpu if self.gpus else run, answers, names=names)

    def compiled_graphs(self) -> int:
        return _dynamo_graph_count() - self._graphs_before if self.options.torch_compile else 0

    def read_back(self) -> RuntimeInfo:
        module, options = self.model.caller, self.options
        parameters = [tensor for tensor in module.parameters() if tensor.is_floating_point()]
        held = parameters or self._example
        floats = [(facts.type_name(tensor.dtype), tensor.numel()) for tensor in held if tensor.is_floating_point()]
        dtype = dominant_type(floats) or options.dtype
        info = RuntimeInfo(str(held[0].device), dtype, torch.get_num_threads(), torch.get_num_interop_threads())
        size = sum(tensor.nbytes for tensor in facts.stored_tensors(module))
        info.details = {"weights_dtype": dtype if parameters else None, "weights_bytes": size, "shapes": "dynamic"}
        if self._layers:
            info.details["weights_dtype"] = self._layers["quantization"]
            if self._came_quantized:
                info.details |= self._layers
        if attention := attention_of(self.model):
            info.details["attention"] = attention
        if self.model.adapted is not None:
            trained = sum(tensor.numel() for tensor in module.parameters() if tensor.requires_grad)
            info.details |= {"adapter": options.peft_strategy, "trainable_parameters": trained}
        if options.device_map:
            info.details["devices"] = [f"cuda:{gpu}" for gpu in self.gpus]
        if self.autocast:
            info.details |= {"autocast": self.autocast, "kernel_dtype": self.autocast}
        if options.torch_compile:
            if not (graphs := self.compiled_graphs()):
                raise Unsupported("Asked for torch_compile, but PyTorch compiled no graph and ran eager. See job.log.")
            settings = options.torch_compile_config
            info.details |= {"compiled_graphs": graphs, "compiler": settings.get("backend", "inductor")}
            info.details["shapes"] = "dynamic" if settings.get("dynamic") else "static"
        if self.device.type == "cpu":
            info.cautions += facts.emulation(self.autocast or dtype)
        if self.device.type == "cpu" and options.multiplies_in_int8 and facts.has_slow_int8(module):
            message = "Without AVX-512 VNNI, PyTorch multiplies 8-bit weights in a plain loop, far slower than float32."
            remedy = "Drop backend.quantization_config.reduce_range, or use another runtime for int8 here."
            info.cautions.append((message, remedy))
        return info

    def inspect(self, call: Call) -> JsonObject:
        found = super().inspect(call)
        if not self._layers:
            return found
        kernels = found["kernels"] = facts.count_kernels(call.run)
        if facts.multiplies_integers(kernels, self.device.type):
            method = "static" if self.options.quantization == "int8-static" else "dynamic"
            found |= {"kernel_dtype": "int8", "quantization_method": method}
            # Compiled code pads its products, and has no layers to watch.
            if self.gpus and self.options.scheme == "torchao" and not self.options.torch_compile:
                refused, products = facts.int8_fallbacks(self.model.module, call.run)
                if refused:
                    kind = "int8 in part" if refused < products else "float32"
                    found |= {INT8_FALLBACKS: refused, "kernel_dtype": kind}
            return found
        if self.options.scheme == "torchao" and self.options.quantization == "int4":
            found["kernel_dtype"] = "bfloat16"  # The kernel's inputs, whatever the rest of the model computes in.
        return found | {"quantization_method": "weights only"}


def _dynamo_graph_count() -> int:
    return torch._dynamo.utils.counters["stats"]["unique_graphs"]
