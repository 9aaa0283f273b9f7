"""An ONNX graph in ONNX Runtime, and its forward pass."""

import functools
from pathlib import Path

import numpy as np
import onnxruntime

from runner.backends.base import Call, Ran
from runner.backends.onnxruntime import CPU, OnnxRuntimeOptions
from runner.errors import Unsupported
from runner.measure.cores import Placement


class OnnxRuntimeSession:
    def __init__(self, file: Path, options: OnnxRuntimeOptions, placement: Placement, *, spin: bool = True) -> None:
        """A session that does not `spin` lets its threads sleep once a run ends, so that another has the cores."""
        provider = options.provider_for(placement)
        settings = onnxruntime.SessionOptions()
        # Always set: by default it pins threads to cores outside the affinity mask.
        settings.intra_op_num_threads = placement.threads
        settings.inter_op_num_threads = placement.inter_op_threads or 1
        if settings.inter_op_num_threads > 1:
            settings.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
        if not spin:
            settings.add_session_config_entry("session.force_spinning_stop", "1")
        self.device = ("cpu", 0) if placement.gpu is None else ("cuda", placement.gpu)
        self.binds = placement.gpu is not None if options.use_io_binding is None else options.use_io_binding
        chosen = {} if placement.gpu is None else {"device_id": placement.gpu, "use_tf32": 0}
        self.session = onnxruntime.InferenceSession(file, settings, providers=[(provider, chosen)])
        self.session.disable_fallback()
        if (used := self.session.get_providers()[0]) != provider:
            raise Unsupported(f"Asked for {provider}, but ONNX Runtime chose {used}. job.log says why.")
        # The exporter drops inputs that the graph does not use.
        self.inputs = {port.name: port for port in self.session.get_inputs()}
        self.outputs = [port.name for port in self.session.get_outputs()]

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        feeds = {name: inputs[name] for name in self.inputs}
        if not self.binds:
            run = functools.partial(self.session.run, self.outputs, feeds)
            return Call(run, run)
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

        return Call(run_bound, answers)

    def read_back(self) -> Ran:
        settings = self.session.get_session_options()
        provider = self.session.get_providers()[0]
        device = "cpu" if provider == CPU else f"cuda:{self.session.get_provider_options()[provider]['device_id']}"
        types = {port.type for port in self.session.get_outputs()}
        dtype = next((half for half in ("float16", "bfloat16") if f"tensor({half})" in types), "float32")
        dynamic = any(not isinstance(size, int) for port in self.inputs.values() for size in port.shape)
        details = {"provider": provider, "shapes": "dynamic" if dynamic else "static", "io_binding": self.binds}
        return Ran(device, dtype, settings.intra_op_num_threads, settings.inter_op_num_threads, details)
