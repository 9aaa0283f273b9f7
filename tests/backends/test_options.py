"""Each backend's own options, by their effect."""

import pytest

from tests.support.running import needs_gpu
from tests.support.scripts import script
from tests.support.tiny import build, tiny

TINY = "model=builtin:bert-tiny"
GENERATE = ("model=builtin:gpt2-tiny", "scenario=generation", "scenario.new_tokens=4", "scenario.iterations=1")


def ran(result, key):
    return [result.report(job=row["job"])["ran"].get(key) for row in result.rows]


def errors(result):
    return [float(row["relative_error"]) for row in result.rows]


@pytest.mark.slow
def test_auto_is_the_checkpoints_dtype_where_the_runtime_has_it(run):
    import torch

    build("bert", "ForSequenceClassification").to(torch.bfloat16).save_pretrained("half")
    result = run("model=./half", "backend=pytorch,onnxruntime-torchscript", "backend.dtype=auto")
    result.assert_ok(2)
    assert [(row["dtype"], row["compute_dtype"]) for row in result.rows] == [("auto", "float32"), ("auto", "bfloat16")]


def test_autocast_computes_in_half_precision_with_float32_weights(run):
    result = run(TINY, "backend.amp_autocast=true", "backend.amp_dtype=bf16,fp16")
    result.assert_ok(2)
    assert ran(result, "kernel_dtype") == ["bfloat16", "float16"]
    assert ran(result, "weights_dtype") == ["float32"] * 2
    assert errors(result)[0] > errors(result)[1] > 1e-5


@pytest.mark.slow
def test_autocast_reaches_generation(run):
    assert ran(result := run(*GENERATE, "backend.amp_autocast=true"), "kv_cache") == ["bfloat16"]
    assert errors(result)[0] > 1e-4


@pytest.mark.slow
def test_attention_is_chosen_and_read_back_or_unsupported(run):
    result = run(TINY, "backend.attn_implementation=eager,sdpa")
    assert ran(result, "attention") == ["eager", "sdpa"]
    assert errors(result)[0] > errors(result)[1] == 0
    assert (
        "runs eager attention"
        in run(tiny("bloom"), "backend.attn_implementation=sdpa").row(status="unsupported")["error"]
    )
    assert "flash-attn" in run(TINY, "backend.attn_implementation=flash_attention_2").row(stage="config")["error"]


@pytest.mark.slow
def test_the_compilers_settings_take_effect(run):
    model = f"model={script('net', 'torch._dynamo.graph_break(); y = y.sin()')}"
    settings = ("backend.torch_compile_config.backend=aot_eager", "backend.torch_compile_config.fullgraph=false,true")
    result = run(model, "backend=pytorch-compile", *settings)
    assert result.statuses == ["ok", "failed"]
    assert ran(result, "compiler")[0] == "aot_eager"
    assert ran(result, "compiled_graphs")[0] == 2


@pytest.mark.slow
def test_generation_is_compiled_before_it_is_timed(run):
    compiled = ("backend=pytorch-compile", "backend.torch_compile_config.backend=eager")
    result = run(*GENERATE, tiny("gpt2", num_hidden_layers=1), *compiled)
    result.assert_ok(1)
    assert ran(result, "compiled_graphs")[0] >= 2
    assert float(result.row()["compile_s"]) * 1e3 > float(result.row()["latency_p99_ms"])


@pytest.mark.slow
def test_each_optimisation_level_fuses_more(run):
    result = run(TINY, "backend=onnxruntime", "backend.auto_optimization=O1,O2,O3,O4")
    assert result.statuses == ["ok", "ok", "ok", "unsupported"], result.out
    one, two, three, _ = (" ".join(fused or ()) for fused in ran(result, "fused"))
    assert ["Attention" in fused for fused in (one, two, three)] == [False, True, True]
    assert ["FastGelu" in fused for fused in (one, two, three)] == [False, False, True]
    assert "needs a GPU" in result.rows[3]["error"]


@pytest.mark.slow
def test_single_passes_can_be_turned_off(run):
    run(TINY, "backend=onnxruntime")
    result = run(TINY, "backend=onnxruntime", "backend.optimization_config.disabled_optimizers=[SkipLayerNormFusion]")
    assert sorted("SkipLayerNormalization" in fused for fused in ran(result, "fused")) == [False, True]


@pytest.mark.slow
def test_session_options_and_io_binding_are_read_back(run):
    options = ("enable_mem_pattern=false", "session.intra_op.allow_spinning=0")
    result = run(
        TINY,
        "backend=onnxruntime",
        "backend.use_io_binding=true",
        *(f"backend.session_options.{item}" for item in options),
    )
    result.assert_ok(1)
    assert ran(result, "session_options") == [{"enable_mem_pattern": False, "session.intra_op.allow_spinning": "0"}]
    assert ran(result, "io_binding") == [True]


@pytest.mark.parametrize(
    ("asking", "named"),
    [
        ("backend.dtype=float16", "would compute in float32"),
        ("backend.provider=TensorrtExecutionProvider", "CPUExecutionProvider"),
        ("backend.provider_options.use_tf32=1", "takes no provider_options"),
    ],
)
def test_what_onnx_runtime_cannot_do_on_a_cpu_is_unsupported(run, asking, named):
    assert named in run(TINY, "backend=onnxruntime", asking).row(status="unsupported")["error"]


@pytest.mark.slow
def test_openvinos_hint_and_static_shapes_are_read_back(run):
    result = run(TINY, "backend=openvino", "backend.performance_hint=throughput", "backend.static_shapes=false,true")
    result.assert_ok(2)
    assert ran(result, "shapes") == ["dynamic", "static"]
    assert ran(result, "performance_hint") == ["throughput"] * 2


@pytest.mark.slow
def test_ov_config_takes_effect_but_cannot_put_a_false_label_on_a_result(run):
    result = run(*GENERATE, "backend=openvino", "backend.ov_config.KV_CACHE_PRECISION=f32,u8")
    result.assert_ok(2)
    assert ran(result, "kv_cache") == ["float32", "u8"]
    assert errors(result)[1] > 10 * errors(result)[0]
    for asking, named in (
        ("backend.ov_config.NUM_STREAM=1", "Did you mean NUM_STREAMS?"),
        ("backend.ov_config.INFERENCE_NUM_THREADS=1", "but openvino chose 1"),
        ("backend.static_shapes=true", "its shapes are dynamic"),
    ):
        assert named in " ".join(run(*GENERATE, "backend=openvino", "hardware.threads=2", asking).out.split())


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["backend.bettertransformer=true"], "backend.attn_implementation=sdpa"),
        (["backend.amp_dtype=bf16"], "backend.amp_autocast=true"),
        (["backend.torch_compile_config.mode=default"], "backend.torch_compile=true"),
        (["backend=pytorch-compile", "backend.torch_compile_config.mod=x"], "Did you mean mode?"),
        (["backend.quantization_config.group_size=32"], "without backend.quantization"),
        (["backend=onnxruntime", "backend.quantization=none", "backend.auto_quantization=avx2"], "no effect"),
        (["backend=onnxruntime", "backend.session_options.enable_mem_patern=false"], "Did you mean"),
        (["backend=onnxruntime", "backend.session_options.intra_op_num_threads=1"], "hardware.threads"),
        (["backend=onnxruntime", "backend.optimization_config.optimization_level=3"], "Choices: 0, 1, 2, 99"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(run, arguments, named):
    result = run(TINY, *arguments)
    assert result.code == 2, result.err
    assert named in result.err, result.err


@needs_gpu
def test_onnx_runtime_on_a_gpu_takes_its_providers_options_and_o4(run):
    if "CUDAExecutionProvider" not in __import__("onnxruntime").get_available_providers():
        pytest.skip("needs onnxruntime-gpu")
    settings = ("backend.auto_optimization=O4", "backend.provider_options.cudnn_conv_algo_search=DEFAULT")
    result = run(TINY, "backend=onnxruntime", "hardware=cuda", *settings)
    result.assert_ok(1)
    assert ran(result, "dtype") == ["float16"]
    assert ran(result, "provider_options") == [{"cudnn_conv_algo_search": "DEFAULT"}]


@needs_gpu
def test_the_tensorrt_provider_runs_the_graph(run):
    if "TensorrtExecutionProvider" not in __import__("onnxruntime").get_available_providers():
        pytest.skip("needs onnxruntime-gpu")
    result = run(TINY, "backend=onnxruntime", "hardware=cuda", "backend.provider=TensorrtExecutionProvider")
    result.assert_ok(1)
    assert any("TRTKernel" in name for name in ran(result, "kernels")[0])


@needs_gpu
def test_flash_attention_runs_on_a_gpu(run):
    pytest.importorskip("flash_attn")
    settings = ("backend.dtype=bfloat16", "backend.attn_implementation=flash_attention_2")
    result = run("model=builtin:llama-small", "hardware=cuda", *settings)
    assert result.statuses == ["ok"]
    assert ran(result, "attention") == ["flash_attention_2"]
