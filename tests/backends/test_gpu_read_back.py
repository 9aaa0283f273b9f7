"""What is read back on a GPU, with the CPU's runtimes standing in for it."""

import os

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from runner.backends.onnxruntime.options import CPU, TENSORRT, OnnxRuntimeOptions
from runner.backends.onnxruntime.session import OnnxRuntimeSession
from runner.backends.pytorch.facts import int8_fallbacks
from runner.errors import Unsupported
from runner.machine.cores import Placement
from tests.support.left_out import needs_extra


@pytest.fixture
def on_gpu(monkeypatch, tmp_path):
    """A session for TensorRT whose one product is left to the CPU's provider. It also gives what was preloaded."""
    graph = '<ir_version: 9, opset_import: ["": 18]> g (float[2,2] x) => (float[2,2] y) { y = MatMul(x, x) }'
    onnx.save(onnx.parser.parse_model(graph), file := tmp_path / "model.onnx")
    preloaded = []
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: preloaded.append(True))
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(
        OnnxRuntimeSession, "_open", lambda self, settings: onnxruntime.InferenceSession(file, settings, [CPU])
    )
    options = OnnxRuntimeOptions(provider=TENSORRT, use_io_binding=False)
    return OnnxRuntimeSession(file, options, Placement([0], 1, gpu=0)), preloaded


def test_cudas_libraries_are_preloaded_and_tensorrt_is_kept_from_tf32(on_gpu):
    assert on_gpu[1] == [True]
    assert os.environ["NVIDIA_TF32_OVERRIDE"] == "0"


def test_products_that_ran_on_the_cpu_are_read_back_and_host_time_is_no_profile(on_gpu, tmp_path):
    session, inputs = on_gpu[0], {"x": np.ones((2, 2), np.float32)}
    assert session.inspect(session.forward(inputs))["cpu_kernels"] == {"MatMul": 1}
    with pytest.raises(Unsupported, match="does not time a GPU's kernels"):
        session.profile(lambda: session.forward(inputs), 1, tmp_path / "trace.json")


@pytest.mark.parametrize(("rows", "refused"), [(17, 1), (16, 2)])
def test_products_that_cudas_int8_kernel_refuses_are_counted(rows, refused):
    needs_extra("quantization")
    from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

    module = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.Linear(32, 3))
    quantize_(module, Int8DynamicActivationInt8WeightConfig(set_inductor_config=False))
    assert int8_fallbacks(module, lambda: module(torch.ones(rows, 32))) == (refused, 2)
