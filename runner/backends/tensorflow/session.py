"""A keras-hub model on its device, and its forward pass."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from runner.backends.base import Call, RuntimeInfo
from runner.backends.tensorflow import TensorFlowOptions
from runner.backends.tensorflow.libraries import keras, keras_hub, tf
from runner.backends.tensorflow.network import Network
from runner.errors import Unsupported
from runner.machine.cores import Placement


class TensorFlowSession:
    def __init__(self, folder: Path, options: TensorFlowOptions, placement: Placement) -> None:
        self._gpu = placement.gpu
        # These can be set only once in a process. If an inline sweep changes them, the read-back shows the old values.
        with contextlib.suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(placement.threads)
            tf.config.threading.set_inter_op_parallelism_threads(placement.inter_op_threads or 1)
            gpus = [] if self._gpu is None else [tf.config.list_physical_devices("GPU")[self._gpu]]
            tf.config.set_visible_devices(gpus, "GPU")
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)  # Otherwise it takes all GPU memory.
        tf.config.experimental.enable_tensor_float_32_execution(False)
        keras.config.set_dtype_policy(options.dtype)
        self.options = options
        self.network = Network(folder)
        if options.dtype == "float16" and isinstance(self.network.backbone, keras_hub.models.T5Backbone):
            raise Unsupported("keras-hub's T5 masks with -1e9, which float16 cannot hold. Use bfloat16 or float32.")
        self._functions: list[Any] = []
        self._forward = self.in_mode(self.network.outputs)

    def in_mode(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if self.options.mode == "eager":
            return function
        self._functions.append(tf.function(function, jit_compile=self.options.mode == "xla", autograph=False))
        return self._functions[-1]

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        run = functools.partial(self._forward, self.network.feeds(inputs))

        def run_on_gpu() -> None:
            run()
            tf.test.experimental.sync_devices()

        return Call(run if self._gpu is None else run_on_gpu, lambda: [to_numpy(tensor) for tensor in run()])

    def compiled_graphs(self) -> int:
        return sum(function.experimental_get_tracing_count() for function in self._functions)

    def read_back(self) -> RuntimeInfo:
        backbone, threading = self.network.backbone, tf.config.threading
        on_gpu = "GPU" in backbone.weights[0].value.device
        info = RuntimeInfo(
            f"cuda:{self._gpu}" if on_gpu else "cpu",
            backbone.compute_dtype,
            threading.get_intra_op_parallelism_threads(),
            threading.get_inter_op_parallelism_threads(),
            {"weights_dtype": backbone.weights[0].dtype, "mode": self.options.mode, "shapes": "dynamic"},
        )
        if graphs := self.compiled_graphs():
            info.details |= {"compiled_graphs": graphs, "shapes": "static"}
        if not on_gpu and info.dtype != "float32":
            message = (
                f"TensorFlow emulates {info.dtype} on a CPU that lacks it, and does not tell whether this one does."
            )
            info.cautions.append((message, "Compare with float32."))
        return info


def to_numpy(tensor: Any) -> np.ndarray:
    return (tf.cast(tensor, tf.float32) if tensor.dtype.is_floating else tensor).numpy()
