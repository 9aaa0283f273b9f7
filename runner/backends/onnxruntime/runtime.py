"""ONNX Runtime in the pipeline. A timed session is opened by the same functions."""

import os
from pathlib import Path

import numpy as np
import onnxruntime

from runner.pipeline.records import Arrays, ModelError
from runner.pipeline.settings import RuntimeSettings


class OnnxRuntime:
    def __init__(self, folder: Path, settings: RuntimeSettings) -> None:
        prepare_device(settings)
        self._session = open_session(folder / settings.options["file"], session_options(settings), settings)
        self._types = {port.name: numpy_type(port) for port in self._session.get_inputs()}
        self.callers = settings.streams

    def run(self, inputs: Arrays) -> list[np.ndarray]:
        return self._session.run(
            None, {name: inputs[name].astype(kind, copy=False) for name, kind in self._types.items()}
        )


def prepare_device(settings: RuntimeSettings) -> None:
    provider = settings.options["providers"][0][0]
    if provider != "CPUExecutionProvider":
        # pip puts CUDA and cuDNN where the system's loader does not look.
        onnxruntime.preload_dlls()
    # TensorRT has no option for this, and would compute float32 products in TF32.
    if provider == "TensorrtExecutionProvider":
        os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")


def session_options(settings: RuntimeSettings) -> onnxruntime.SessionOptions:
    options, given = onnxruntime.SessionOptions(), settings.options
    # Always set: by default the runtime pins threads to cores outside the affinity mask. Each caller computes too.
    options.intra_op_num_threads = settings.threads - settings.streams + 1
    options.inter_op_num_threads = given["inter_op_threads"]
    if options.inter_op_num_threads > 1:
        options.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, given["optimization_level"])
    for name, value in given["session_options"].items():
        if "." in name:
            options.add_session_config_entry(name, str(int(value) if isinstance(value, bool) else value))
        else:
            setattr(options, name, value)
    return options


def open_session(
    file: Path, options: onnxruntime.SessionOptions, settings: RuntimeSettings
) -> onnxruntime.InferenceSession:
    """Raises ModelError where ONNX Runtime would fall back to the CPU."""
    providers, disabled = list(map(tuple, settings.options["providers"])), set(settings.options["disabled_optimizers"])
    session = onnxruntime.InferenceSession(file, options, providers=providers, disabled_optimizers=disabled)
    session.disable_fallback()
    if (used := session.get_providers()[0]) != providers[0][0]:
        raise ModelError(f"Asked for {providers[0][0]}, but ONNX Runtime chose {used}. Its log says why.")
    return session


def numpy_type(port: onnxruntime.NodeArg) -> type[np.generic]:
    name = port.type.removeprefix("tensor(").removesuffix(")")
    return np.dtype({"float": "float32", "double": "float64"}.get(name, name)).type
