"""An OpenVINO model compiled for the CPU, and its forward pass."""

import functools
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
import openvino

from runner.backends._profile import make_calls, write_profile
from runner.backends.base import SIMULATED, Call, Operator, RuntimeInfo, dominant_type
from runner.backends.openvino import OpenVINOOptions
from runner.backends.openvino.runtime import Requests, compile_model
from runner.backends.openvino.settings import device_settings, quantizes_activations, read_type
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.machine.cores import Placement

_MAX_COMPILED_SHAPES = 32
_PRODUCTS = ("FullyConnected", "Convolution", "Deconvolution", "MatMul", "QKVProjection", "LLMMLP")
_FUSED = ("ScaledDotProductAttention", "Subgraph", "MVN", "RMS", "RoPE", "QKVProjection", "LLMMLP")


def feeds_for(model: openvino.Model | openvino.CompiledModel, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    """In the order and the types of the model's ports."""
    feeds = []
    for port in model.inputs:
        name = next((name for name in inputs if name in port.get_names()), None)
        if name is None:
            raise Unsupported(
                f"The model needs the input {port.get_any_name()}, which its reference does not take. "
                "For a generator use scenario=generation; otherwise drop `reference`."
            )
        feeds.append(inputs[name].astype(port.get_element_type().to_dtype()))
    return feeds


class OpenVINOSession:
    def __init__(self, file: Path, options: OpenVINOOptions, placement: Placement) -> None:
        self._file, self._options, self._core = file, options, openvino.Core()
        self._settings = device_settings(self._core, options, placement)
        # While profiling: a Chrome trace event for each kernel that ran.
        self._events: list[JsonObject] | None = None
        self._open()

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        tensors = dict(enumerate(map(openvino.Tensor, feeds_for(self._graph, inputs))))
        if self._options.static_shapes:
            shapes = {index: openvino.PartialShape(tensor.shape) for index, tensor in tensors.items()}
            run, feed = functools.partial(self._run_static, str(shapes), shapes, tensors), None
        else:
            run = functools.partial(self.request.infer, share_outputs=True)
            feed = functools.partial(self.request.set_input_tensors, tensors)

        def answers() -> list[np.ndarray]:
            if feed:
                feed()
            run()
            return [tensor.data.copy() for tensor in self.request.output_tensors]

        names = [port.get_any_name() if port.get_names() else "" for port in self._graph.outputs]
        return Call(run, answers, feed, names=names)

    def run(self, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        return self._streams.run(inputs)

    def read_back(self) -> RuntimeInfo:
        read = self.compiled.get_property
        dynamic = any(port.get_partial_shape().is_dynamic for port in self.compiled.inputs)
        streams = int(str(read("NUM_STREAMS")))
        details: JsonObject = {"shapes": "dynamic" if dynamic else "static", "streams": streams}
        details["performance_hint"] = str(read("PERFORMANCE_HINT")).rpartition(".")[2].lower()
        readable = read("SUPPORTED_PROPERTIES")
        details["ov_config"] = {
            name: str(read(name)) for name in map(str.upper, self._options.ov_config) if name in readable
        }
        device = "".join(read("EXECUTION_DEVICES")).lower()
        dtype = read_type(self.compiled, "INFERENCE_PRECISION_HINT")
        info = RuntimeInfo(device, dtype, read("INFERENCE_NUM_THREADS"), 1, details)
        if streams > self._settings.streams:
            message = f"Its threads are split over {streams} streams, and one call at a time uses only one of them."
            info.cautions.append((message, "Read this as the latency in one stream, not as the throughput of all."))
        return info

    def inspect(self, call: Call) -> JsonObject:
        ran = [
            (node.get_rt_info()["layerType"].astype(str), node) for node in self.compiled.get_runtime_model().get_ops()
        ]
        # By the type of their input: with compressed weights, runtimePrecision is that of the weights.
        kernels = [(kind, node.get_input_element_type(0).get_type_name()) for kind, node in ran if kind in _PRODUCTS]
        found: JsonObject = {
            "kernels": Counter(f"{kind} {precision}" for kind, precision in kernels),
            "fused": Counter(kind for kind, _ in ran if kind in _FUSED),
        }
        weighted = dominant_type((precision, 1) for kind, precision in kernels if kind != "MatMul")
        if any(precision in ("u8", "i8") for _, precision in kernels):
            found["kernel_dtype"] = "int8" if weighted in ("u8", "i8") else "int8 in part"
        elif self._options.quantization == "int8-static":
            found["quantization_method"] = SIMULATED
        elif self._options.quantization != "none" and quantizes_activations(self.compiled):
            found |= {"quantization_method": "dynamic", "kernel_dtype": "int8"}
        return found

    def profile(self, bind: Callable[[], Call], calls: int, trace: Path, encoder: Self | None = None) -> list[Operator]:
        events: list[JsonObject] = []
        for session in filter(None, (self, encoder)):
            # Performance counters can be switched on only by compiling again.
            session._events = events
            session._settings.options["properties"]["PERF_COUNT"] = True
            session._open()
        call = bind()
        make_calls(call, 1)
        events.clear()  # That call was a warm-up.
        make_calls(call, calls)
        return write_profile(trace, events, (event["name"] for event in events))

    def write_graph(self, folder: Path) -> None:
        openvino.serialize(self.compiled.get_runtime_model(), folder / self._file.name)

    def _open(self) -> None:
        self._requests: dict[str, openvino.InferRequest] = {}
        # With static shapes there is nothing to compile until the first call shows them.
        if self._options.static_shapes:
            self._graph = self._core.read_model(self._file)
        else:
            self._graph = self.compiled = compile_model(self._core, self._file, self._settings)
            self.request = self._new_request()
        if self._settings.streams > 1:
            self._streams = Requests(self.compiled, self._settings.streams)

    def _new_request(self) -> openvino.InferRequest:
        request = self.compiled.create_infer_request()
        return request if self._events is None else _ProfiledRequest(request, self._events)

    def _run_static(
        self, key: str, shapes: dict[int, openvino.PartialShape], tensors: dict[int, openvino.Tensor]
    ) -> None:
        if key not in self._requests:
            graph = self._graph.clone()
            graph.reshape(shapes)
            self.compiled = compile_model(self._core, graph, self._settings)
            # Evicts the newest entry, so the timed shapes, which were compiled first, stay.
            if len(self._requests) > _MAX_COMPILED_SHAPES:
                self._requests.popitem()
            self._requests[key] = self._new_request()
        self.request = self._requests[key]
        self.request.set_input_tensors(tensors)
        self.request.infer(share_outputs=True)


class _ProfiledRequest:
    """Wraps an infer request, and appends a Chrome trace event for each kernel of each inference."""

    def __init__(self, request: openvino.InferRequest, events: list[JsonObject]) -> None:
        self._request, self._events = request, events
        self._inferences = 0
        self._totals_us: dict[str, float] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._request, name)

    def infer(self, *arguments: Any, **options: Any) -> Any:
        outputs = self._request.infer(*arguments, **options)
        self._inferences += 1
        for info in self._request.profiling_info:
            if info.status == info.Status.EXECUTED:
                # A counter is the mean over all inferences so far, the cold first one included.
                total_us = info.real_time.total_seconds() * 1e6 * self._inferences
                duration = max(total_us - self._totals_us.get(info.node_name, 0.0), 0.0)
                self._totals_us[info.node_name] = total_us
                # Counters do not say when a kernel ran, so the events are laid end to end.
                start = self._events[-1]["ts"] + self._events[-1]["dur"] if self._events else 0.0
                span = {"ts": start, "dur": duration, "pid": 0, "tid": 0}
                self._events.append({"name": info.node_type, "ph": "X", "args": {"node": info.node_name}, **span})
        return outputs
