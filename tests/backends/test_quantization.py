"""One vocabulary on every backend, and reports that say what came of it."""

import json
import re
from unittest import mock

import pytest

from runner.errors import Unsupported
from runner.machine import instructions
from tests.support.running import BACKENDS, REPOSITORY, needs_gpu, write
from tests.support.tiny import sentences, tiny, with_tokenizer

# One process then imports the quantisers.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("quantisers")]

WIDE = {"hidden_size": 64, "intermediate_size": 256, "initializer_range": 0.05}
GENERATE = ("scenario=generation", "scenario.new_tokens=4", "scenario.iterations=1")


@pytest.fixture
def encoder():
    return with_tokenizer(tiny("bert", "ForSequenceClassification", num_labels=16, **WIDE))


def texts():
    return f"inputs={write('val.txt', chr(10).join(sentences(8)))}"


def assert_loads(result, pool, **wanted):
    """Runs the lines that report.md shows."""
    report = result.file("report.md", **wanted)
    code = re.search(r"```python\n(.*?)```", report.read_text(), re.DOTALL)[1]
    pool.run_script(write(report.with_name("lines.py"), f"{code}\nassert model is not None"))


def test_each_quantisation_shrinks_the_model_and_says_how_on_every_backend(run, encoder, lasting_pool):
    result = run(encoder, texts(), BACKENDS, "backend.quantization=none,int8,int8-static,int4", "save_model=true")
    result.assert_ok(12)
    for backend in ("pytorch", "onnxruntime", "openvino"):
        rows = {
            kind: result.row(backend=backend, quantization=kind) for kind in ("none", "int8", "int8-static", "int4")
        }
        plain = rows.pop("none")
        assert plain["quantization_method"] == ""
        assert plain["quantized_share"] == ""
        assert plain["compute_dtype"] == "float32"
        for row in rows.values():
            assert float(row["weights_mib"]) < 0.8 * float(plain["weights_mib"])
            assert float(row["quantized_share"]) > 0.7
            assert float(row["relative_error"]) > 1e-4 > float(plain["relative_error"])
            assert "synthetic" not in row["warnings"]
        assert float(rows["int4"]["relative_error"]) > float(rows["int8"]["relative_error"])
        assert rows["int8-static"]["quantization_method"] == "static"
        assert rows["int8-static"]["compute_dtype"] == "int8"
        dynamic = rows["int8"]["quantization_method"] == "dynamic"
        assert dynamic == (rows["int8"]["compute_dtype"] == "int8")
        assert dynamic or backend == "openvino"
        assert_loads(result, lasting_pool, backend=backend, quantization="int8")
    assert result.row(backend="pytorch", quantization="int4")["compute_dtype"] == "bfloat16"
    assert "converted nothing" in result.file("report.md", backend="pytorch", quantization="none").read_text()
    assert "int8 dynamic" in " ".join((result.folder / "summary.md").read_text().split())


def test_quantised_models_generate_also_with_gpt2s_transposed_layers(run):
    kinds = {"pytorch": ("int8", "int4"), "onnxruntime": ("int8-static", "int4"), "openvino": ("int8", "int8-static")}
    jobs = [{"backend": backend, "backend.quantization": kind} for backend, two in kinds.items() for kind in two]
    write("sweeps/kinds.yaml", json.dumps({"jobs": jobs}))
    result = run(tiny("gpt2", **WIDE), *GENERATE, "sweep=kinds")
    result.assert_ok(6)
    for row in result.rows:
        assert float(row["quantized_share"]) > 0.8
        assert ("calibrated on synthetic" in row["warnings"]) == (row["quantization"] == "int8-static")


def saved_by_torchao(kind, folder, dtype="float32", **settings):
    """One layer with the largest products, as torchao alone runs it, and as we load it. Also its input."""
    import torch

    from runner.backends.pytorch import PyTorchOptions, packed, quantize
    from runner.machine.cores import Placement

    def make():
        return torch.nn.Sequential(torch.nn.Linear(64, 32, dtype=getattr(torch, dtype)))

    torch.manual_seed(0)
    module, given = make(), torch.randn(2, 5, 64).clamp(-1, 1)
    module[0].weight.data.sign_()
    model = mock.Mock(module=module, side_effect=lambda inputs: module(inputs["input"]))
    inputs = mock.Mock(placement=mock.Mock(Placement, gpu=None), calibration=[{"input": given.numpy()}])
    options = PyTorchOptions(dtype=dtype, quantization=kind, quantization_config=settings)
    with mock.patch.object(quantize, "float_model", return_value=model):
        quantize.with_torchao(options, inputs, folder)
    return module, packed.unpack_into(make(), folder), given.to(getattr(torch, dtype))


@pytest.fixture
def without_vnni(monkeypatch):
    if instructions.int8_target() == "arm64":
        pytest.skip("needs an x86 CPU")
    monkeypatch.setattr(instructions, "read_text", lambda path: "avx2")
    monkeypatch.setattr("torch.cpu._is_vnni_supported", lambda: False)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("kind", ["int8", "int8-static"])
def test_without_vnni_pytorchs_int8_avoids_the_plain_loop_and_keeps_its_answers(without_vnni, tmp_path, kind, dtype):
    import torch

    from runner.backends.pytorch import facts

    plain, loaded, given = saved_by_torchao(kind, tmp_path, dtype)
    assert loaded[0].weight.qdata.abs().max() == 64
    assert not loaded[0].weight.act_quant_kwargs.reduce_range
    assert facts.count_kernels(lambda: loaded(given)) == {"onednn::qlinear_pointwise": 1}
    assert not facts.has_slow_int8(loaded)
    torch.testing.assert_close(loaded(given), plain(given), atol=1e-4 if dtype == "float32" else 0.2, rtol=0)


def test_weights_of_eight_bits_keep_the_loop_that_cannot_overflow(without_vnni, tmp_path):
    import torch

    from runner.backends.pytorch import facts

    plain, loaded, given = saved_by_torchao("int8", tmp_path, reduce_range=False)
    assert loaded[0].weight.qdata.max() == 127
    assert facts.has_slow_int8(loaded)
    assert torch.equal(loaded(given), plain(given))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_pytorchs_int4_multiplies_in_bfloat16_which_alone_has_a_fast_kernel(tmp_path, dtype):
    import torch

    plain, loaded, given = saved_by_torchao("int4", tmp_path, dtype)
    with torch.profiler.profile(record_shapes=True) as profile:
        answer = loaded(given)
    [product] = [event for event in profile.events() if "int4pack_mm" in event.name]
    assert product.input_dtypes[0] == "c10::BFloat16"
    torch.testing.assert_close(answer, plain(given), atol=0.2, rtol=0)


def test_int4_weights_that_are_laid_out_for_another_cpu_are_refused(tmp_path, monkeypatch):
    import torch

    from runner.backends.pytorch.packed import unpack_into

    saved_by_torchao("int4", tmp_path)
    monkeypatch.setattr("torch.backends.cpu.get_cpu_capability", lambda: "VSX")
    with pytest.raises(Unsupported, match="Quantise the original model on this machine"):
        unpack_into(torch.nn.Sequential(torch.nn.Linear(64, 32)), tmp_path)


NO_LAYERS = """
import torch

def make(shapes):
    return torch.nn.LayerNorm(8), {"input": torch.randn(shapes["batch_size"], 8)}
"""


def test_a_model_with_no_layer_to_quantise_is_unsupported(run):
    model = f"model={write('net.py', NO_LAYERS)}:make"
    result = run(model, f"{BACKENDS},neural_compressor", "backend.quantization=int8")
    assert result.statuses == ["unsupported"] * 4
    assert all("0 operators were quantised" in row["error"] and not row["latency_p50_ms"] for row in result.rows)


def test_neural_compressor_runs_integer_kernels_and_calls_its_rounding_simulated(run, lasting_pool):
    model = with_tokenizer(tiny("bert", "ForSequenceClassification", num_labels=16, num_hidden_layers=1, **WIDE))
    kinds = "backend.quantization=none,int8,int8-static,int4"
    result = run(model, texts(), "backend=neural_compressor", kinds, "save_model=true")
    assert result.statuses == ["unsupported", "ok", "ok", "ok"], result.out
    for kind, method in (("int8", "dynamic"), ("int8-static", "static")):
        ran = result.report(quantization=kind)["ran"]
        assert ran["quantization_method"] == method
        assert ran["kernel_dtype"] == "int8"
        assert ran["kernels"]["qlinear"] == 8
        # Kernels that overflow make this 0.1.
        assert float(result.row(quantization=kind)["relative_error"]) < 0.07
    assert result.row(quantization="int4")["compute_dtype"] == "float32"
    assert "only simulated" in result.warnings(quantization="int4")["simulated"]
    assert_loads(result, lasting_pool, quantization="int8")


def test_neural_compressor_defaults_to_int8_and_generates_with_rounded_weights(run):
    result = run(tiny("gpt2", **WIDE), *GENERATE, "backend=neural_compressor", "backend.weight_only=false,true")
    assert [(row["quantization"], row["status"]) for row in result.rows] == [("int8", "unsupported"), ("int8", "ok")]
    assert result.rows[1]["quantization_method"] == "simulated"


def test_bitsandbytes_quantises_and_what_it_saved_runs_as_a_quantised_checkpoint(run, encoder):
    bnb = ("backend.quantization_scheme=bnb", "save_model=true")
    assert run(encoder, *bnb).row(status="ok")["quantization"] == "int8"
    result = run(encoder, *bnb, "backend.quantization_config={load_in_4bit:true,bnb_4bit_quant_type:fp4}")
    checkpoint = result.file("model", quantization="int4", status="ok")
    assert '"fp4"' in (checkpoint / "config.json").read_text()

    result = run(f"model={checkpoint}", "backend=pytorch,openvino")
    row = result.row(model=checkpoint, backend="pytorch")
    assert row["status"] == "ok"
    assert row["quantization"] == "int4"
    assert row["relative_error"] == ""
    assert "unchecked" in row["warnings"]
    assert "quantised for PyTorch" in result.row(backend="openvino")["error"]
    checked = run(f"model={checkpoint}", encoder.replace("model=", "reference=")).row(reference=encoder[6:])
    assert checked["relative_error"] == result.row(model=encoder[6:], quantization="int4")["relative_error"]


GPTQ_PYTHON = REPOSITORY / ".venv-gptq/bin/python"


@pytest.mark.skipif(not GPTQ_PYTHON.exists(), reason="needs scripts/setup-gptq")
def test_gptq_calibrates_on_the_examples_and_runs_an_int4_kernel(run, start):
    job = (with_tokenizer(tiny("llama", num_hidden_layers=1, head_dim=16, **WIDE)), "backend.quantization_scheme=gptq")
    # Inline, or each worker would import gptqmodel.
    settings = ("backend.quantization_config.group_size=32", "launcher=inline")
    # It would compile a faster packer of weights, which takes half a minute.
    result = start(*job, texts(), *settings, python=GPTQ_PYTHON, env={"GPTQMODEL_DISABLE_PACK_EXT": "1"}).finish()
    result.assert_ok(1)
    ran = result.report()["ran"]
    assert ran["quantization"] == "int4"
    assert ran["quantized_operators"] == 7
    assert any("int4" in name for name in ran["kernels"])
    assert "setup-gptq" in run(*job).row(status="unsupported")["error"]


@pytest.mark.parametrize(
    ("backend", "kind", "setting"),
    [
        ("pytorch", "int8", "weight_only=true"),
        ("pytorch", "int4", "group_size=32"),
        ("onnxruntime", "int8", "per_channel=false"),
        ("onnxruntime", "int4", "block_size=16"),
        ("openvino", "int4", "mode=int4_sym"),
        ("neural_compressor", "int4", "group_size=16"),
    ],
)
def test_quantization_config_reaches_the_quantiser_and_a_misspelt_key_does_not_pass(
    run, encoder, backend, kind, setting
):
    job = (encoder, f"backend={backend}", f"backend.quantization={kind}")
    run(*job)
    result = run(*job, f"backend.quantization_config.{setting}")
    result.assert_ok(2)
    assert len({row["relative_error"] for row in result.rows}) == 2
    assert "Choices:" in run(*job, "backend.quantization_config.grup_size=8").row(status="failed")["error"]


def test_onnx_runtime_quantises_for_each_target(run, encoder):
    import onnx

    targets = "backend.auto_quantization=arm64,avx2,avx512,avx512_vnni,tensorrt"
    result = run(encoder, "backend=onnxruntime", targets, "save_model=true", "tolerance=10")
    result.assert_ok(5)
    for row in result.rows:
        target = row["backend.auto_quantization"]
        graph = onnx.load(result.folder / row["job"] / "model/model.onnx").graph
        stored = {weight.name: onnx.numpy_helper.to_array(weight) for weight in graph.initializer}
        largest = max(
            abs(array.astype(int)).max() for array in stored.values() if array.dtype == "int8" and array.ndim == 2
        )
        assert largest == (64 if target in ("avx2", "avx512") else 127)
        assert row["quantization"] == ("int8-static" if target == "tensorrt" else "int8")
        if target == "tensorrt":
            assert not any(array.any() for name, array in stored.items() if name.endswith("zero_point"))


def test_onnx_runtime_int8_has_the_seven_bits_that_every_cpu_can_sum_wherever_it_is_built(run, encoder, monkeypatch):
    import onnx

    monkeypatch.setattr(instructions, "read_text", lambda path: "avx2 avx512f avx512_vnni")
    assert instructions.has_vnni()
    job = ("backend=onnxruntime-torchscript", "backend.quantization=int8", "launcher=inline", "cache_dir=cache")
    result = run(encoder, *job, "save_model=true")
    stored = map(onnx.numpy_helper.to_array, onnx.load(result.file("model/model.onnx")).graph.initializer)
    assert max(abs(array.astype(int)).max() for array in stored if array.dtype == "int8" and array.ndim == 2) == 64


def test_calibration_follows_its_config_and_its_number_of_samples(run, encoder):
    job = (encoder, texts(), "backend=onnxruntime", "backend.quantization=int8-static", "tolerance=10")
    run(*job, "backend.calibration_samples=2,128")
    result = run(
        *job, "backend.calibration_config={method:percentile,percentile:99}", "scenario.input_shapes.sequence_length=9"
    )
    result.assert_ok(3)
    assert len({row["relative_error"] for row in result.rows}) == 3


@pytest.mark.hub
def test_a_fine_tuned_classifier_keeps_its_answers_in_int8(run):
    verdicts = ("wonderful.,positive", "a dull mess.,negative", "moving.,positive", "hard to sit through.,negative")
    reviews = [
        f"{start} {verdict}" for start in ("The film is", "Its acting was", "I found it") for verdict in verdicts
    ]
    inputs = write("val.csv", "\n".join(["text,label", *reviews]))
    model = "model=distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    result = run(model, f"inputs={inputs}", "backend=onnxruntime", "backend.quantization=int8", "scenario.iterations=1")
    result.assert_ok(1)
    assert float(result.row()["agreement"]) >= 0.9
    assert float(result.row()["accuracy"]) >= 0.9


@needs_gpu
@pytest.mark.parametrize("scheme", ["torchao", "bnb"])
def test_pytorch_quantises_on_a_gpu(run, scheme):
    settings = (f"backend.quantization_scheme={scheme}", "backend.quantization=int8,int4", "backend.dtype=bfloat16")
    result = run("model=builtin:llama-small", "hardware=cuda", *settings)
    result.assert_ok(2)
    assert all(float(row["quantized_share"]) > 0.8 for row in result.rows)


@pytest.mark.slow
def test_neural_compressor_leaves_the_layers_whose_weight_t5_reads(run):
    result = run("model=builtin:t5-tiny", "backend=neural_compressor", "backend.quantization=int4")
    result.assert_ok(1)
    assert 0.5 < float(result.row()["quantized_share"]) < 1
