"""An ONNX graph in ONNX Runtime, and its forward pass."""

import contextlib
import functools
import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import numpy as np
import onnxruntime

from runner.backends._profile import make_calls, write_profile
from runner.backends.base import CPU_KERNELS, SIMULATED, Call, Operator, RuntimeInfo
from runner.backends.onnxruntime.options import CPU, SESSION_ATTRIBUTES, TENSORRT, OnnxRuntimeOptions
from runner.backends.onnxruntime.runtime import numpy_type, open_session, prepare_device, session_options
from runner.codec import JsonObject
from runner.errors import Unsupported
from runner.machine.cores import Placement
from runner.pipeline.records import ModelError

_PRODUCTS = re.compile("MatMul|Gemm|Conv|TRTKernel")
_INTEGER = re.compile("Integer|^QLinear(MatMul|Conv)|^QGemm|^QAttention|^DynamicQuantizeMatMul")
_FUSED = re.compile("Attention|Normalization|Gelu|Fused|Rotary")
# How the profile's event for one node's run ends.
_NODE = "_kernel_time"


class OnnxRuntimeSession:
    inspects_a_copy = True

    def __init__(self, file: Path, options: OnnxRuntimeOptions, placement: Placement, *, spin: bool = True) -> None:
        """Without `spin`, threads sleep as soon as a run ends, which frees the cores for another session."""
        self._file, self._options, self._placement, self._spin = file, options, placement, spin
        self.device = ("cpu", 0) if placement.gpu is None else ("cuda", placement.gpu)
        self.binds = placement.gpu is not None if options.use_io_binding is None else options.use_io_binding
        self._running = options.runtime_settings(placement)
        prepare_device(self._running)
        self.session = self._open(self._settings())
        # The exporter drops inputs that the graph does not use.
        self.inputs = {port.name: port for port in self.session.get_inputs()}
        self.outputs = [port.name for port in self.session.get_outputs()]
        # Inputs of some earlier run, for `inspect` to run again.
        self.example: dict[str, np.ndarray] = {}

    def feeds(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        for name in self.inputs.keys() - inputs.keys():
            raise Unsupported(f"The graph needs the input {name}, which its reference does not take. Drop `reference`.")
        return {name: inputs[name].astype(numpy_type(port), copy=False) for name, port in self.inputs.items()}

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        feeds = self.example = self.feeds(inputs)
        if not self.binds:
            run = functools.partial(self.session.run, self.outputs, feeds)
            return Call(run, run, names=self.outputs)
        binding = self.session.io_binding()
        for name, array in feeds.items():
            binding.bind_ortvalue_input(name, onnxruntime.OrtValue.ortvalue_from_numpy(array, *self.device))
        for name in self.outputs:
            binding.bind_output(name, *self.device)

        def run_bound() -> None:
            self.session.run_with_iobinding(binding)
            binding.synchronize_outputs()

        def answers() -> list[np.ndarray]:
            run_bound()
            return binding.copy_outputs_to_cpu()

        return Call(run_bound, answers, names=self.outputs)

    def run(self, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        return self.session.run(self.outputs, self.feeds(inputs))

    def read_back(self) -> RuntimeInfo:
        settings = self.session.get_session_options()
        provider = self.session.get_providers()[0]
        chosen = self.session.get_provider_options()[provider]
        device = "cpu" if provider == CPU else f"cuda:{chosen['device_id']}"
        types = {port.type for port in self.session.get_outputs()}
        dtype = next((half for half in ("float16", "bfloat16") if f"tensor({half})" in types), "float32")
        dynamic = any(not isinstance(size, int) for port in self.inputs.values() for size in port.shape)
        details = {"provider": provider, "shapes": "dynamic" if dynamic else "static", "io_binding": self.binds}
        details["optimization_level"] = settings.graph_optimization_level.name
        if self._options.optimization.enable_gelu_approximation:
            details["approximated"] = "gelu"
        allowed = os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
        if dtype == "float32" and allowed and (provider == TENSORRT or chosen.get("use_tf32") == "1"):
            details["kernel_dtype"] = "tf32"
        details["provider_options"] = {name: chosen.get(name) for name in self._options.provider_options}
        details["session_options"] = {
            name: getattr(settings, name) if name in SESSION_ATTRIBUTES else settings.get_session_config_entry(name)
            for name in self._options.session_settings()
        }
        threads = settings.intra_op_num_threads + self._placement.streams - 1
        return RuntimeInfo(device, dtype, threads, settings.inter_op_num_threads, details)

    def inspect(self, call: Call) -> JsonObject:
        """The runtime fuses operators as it loads, and only a profile shows which kernels resulted."""
        with self.recording() as events:
            self.session.run(None, self.example)
        nodes = [event["args"] for event in events if event["name"].endswith(_NODE)]
        ran = Counter(node["op_name"] for node in nodes)
        kernels = {name: count for name, count in ran.items() if _PRODUCTS.search(name)}
        found: JsonObject = {"kernels": kernels, "fused": {name: ran[name] for name in ran if _FUSED.search(name)}}
        # A GPU's provider leaves what it lacks, such as dynamic int8, to the CPU's. Small shape operators go there too.
        on_cpu = Counter(node["op_name"] for node in nodes if node["provider"] == CPU and node["op_name"] in kernels)
        if on_cpu and self._placement.gpu is not None:
            found[CPU_KERNELS] = dict(on_cpu)
        if any(map(_INTEGER.search, ran)):
            found["kernel_dtype"] = "int8"
        elif "MatMulNBits" in ran and self._options.quantization == "int4" and self._placement.gpu is None:
            level = self._options.quantization_config.get("accuracy_level", 4)
            found["kernel_dtype"] = "int8" if level == 4 else self._options.dtype
        elif ran["QuantizeLinear"] and self._options.provider != TENSORRT:
            found["quantization_method"] = SIMULATED
        return found

    def profile(self, bind: Callable[[], Call], calls: int, trace: Path, encoder: Self | None = None) -> list[Operator]:
        with contextlib.ExitStack() as stack:
            recorded = [stack.enter_context(session.recording()) for session in (self, encoder) if session]
            make_calls(bind(), 1 + calls)
        # On a GPU a node's event covers only the launch. The GPU's own events need a build with CUDA profiling.
        on_gpu = self._placement.gpu is not None
        recorded = [[event for event in events if (event["cat"] == "Kernel") == on_gpu] for events in recorded]
        if not recorded[0]:
            raise Unsupported("This build of ONNX Runtime does not time a GPU's kernels. Use nvtx=true and Nsight.")
        # The first call is a warm-up. Each session has its own clock, and so its own track in the trace.
        events: list[JsonObject] = [
            event | {"pid": number}
            for number, kernels in enumerate(recorded)
            for event in kernels[len(kernels) // (1 + calls) :]
        ]
        return write_profile(trace, events, (event["args"].get("op_name") or event["name"] for event in events))

    def write_graph(self, folder: Path) -> None:
        settings = self._settings()
        settings.optimized_model_filepath = str(folder / self._file.name)
        data = f"{self._file.name}.data"
        settings.add_session_config_entry("session.optimized_model_external_initializers_file_name", data)
        self._open(settings)

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[JsonObject]]:
        """Swaps in a copy of the session with profiling on. On exit, the list gets an event for each kernel run."""
        settings, plain = self._settings(), self.session
        kernels: list[JsonObject] = []
        with tempfile.TemporaryDirectory() as scratch:
            settings.enable_profiling, settings.profile_file_prefix = True, f"{scratch}/profile"
            self.session = self._open(settings)
            try:
                yield kernels
                events = json.loads(Path(self.session.end_profiling()).read_bytes())
            finally:
                self.session = plain
        kernels += [event for event in events if event["name"].endswith(_NODE) or event["cat"] == "Kernel"]

    def _settings(self) -> onnxruntime.SessionOptions:
        settings = session_options(self._running)
        if not self._spin and "session.force_spinning_stop" not in self._options.session_settings():
            settings.add_session_config_entry("session.force_spinning_stop", "1")
        return settings

    def _open(self, settings: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
        try:
            return open_session(self._file, settings, self._running)
        except ModelError as error:
            raise Unsupported(f"{error} See job.log.") from error
