"""model= names an ONNX or OpenVINO model."""

import shutil
from pathlib import Path

import pytest

from tests.support.running import BACKENDS, write
from tests.support.tiny import tiny

pytestmark = pytest.mark.slow

TINY = "builtin:bert-tiny"


def kept(run, *arguments):
    result = run(*arguments, "save_model=true")
    result.assert_ok(1)
    folder = Path(shutil.copytree(result.file("model"), "my model"))
    shutil.rmtree("out")
    return folder


def test_an_onnx_file_runs_unchecked_and_can_be_quantised(run):
    file = kept(run, f"model={TINY}", "backend=onnxruntime") / "model.onnx"
    bystanders = [write(f"{name}.onnx.data", "mine") for name in ("model", "float", "int8")]
    result = run(f"model={file}", BACKENDS, "scenario.input_shapes.sequence_length=9", "baseline=pytorch")
    assert result.code == 0
    assert result.statuses == ["ok", "ok", "unsupported"]
    assert [(row["relative_error"], row["sequence_length"]) for row in result.rows[:2]] == [("", "9")] * 2
    assert {"no_reference", "unpaired"} <= set(result.warnings(backend="onnxruntime"))
    assert "unchecked" in result.out
    row = run(f"model={file}", "backend=onnxruntime", "backend.quantization=int8").row(quantization="int8")
    assert row["status"] == "ok"
    assert row["quantization_method"] == "dynamic"
    assert [path.read_text() for path in bystanders] == ["mine"] * 3


def test_a_damaged_quantised_model_is_a_mismatch(run):
    import numpy as np
    import onnx

    file = kept(run, f"model={TINY}", "backend=onnxruntime", "backend.quantization=int8") / "model.onnx"
    job = (f"model={file}", f"reference={TINY}", "backend=onnxruntime")
    row = run(*job, "baseline=pytorch").row()
    assert row["status"] == "ok"
    assert row["quantization"] == "int8"
    assert float(row["speedup"]) > 0
    model = onnx.load(file)
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.INT8 and len(weight.dims) == 2:
            weight.CopyFrom(
                onnx.numpy_helper.from_array(np.roll(onnx.numpy_helper.to_array(weight), 1, 0), weight.name)
            )
    onnx.save(model, file)
    result = run(*job)
    assert result.code == 1
    assert result.row(baseline="none")["status"] == "mismatch"


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_a_saved_generator_generates_again_with_its_reference(run, backend):
    generate = ("scenario=generation", "scenario.new_tokens=8", "scenario.iterations=1", f"backend={backend}")
    # Its exports are those of tests/scenarios/test_generation.py.
    original = tiny("t5", "ForSeq2SeqLM").removeprefix("model=")
    folder = kept(run, f"model={original}", *generate)
    assert "reference=MODEL" in run(f"model={folder}", *generate).row()["error"]
    assert run(f"model={folder}", f"reference={original}", *generate).row(status="ok")["equal_tokens"] == "1.0"


def test_an_openvino_model_runs_on_openvino_alone(run):
    file = kept(run, f"model={TINY}", "backend=openvino") / "model.xml"
    assert run(f"model={file}", BACKENDS).statuses == ["unsupported", "ok", "unsupported"]
    file.with_suffix(".bin").unlink()
    assert "model.bin does not exist" in run(f"model={file}").err


def test_a_broken_file_is_named(run):
    row = run(f"model={write('broken.onnx', 'no graph')}", "backend=onnxruntime").row(status="failed")
    assert "broken.onnx cannot be read" in row["error"]
