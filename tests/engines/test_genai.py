"""OpenVINO GenAI and ONNX Runtime GenAI, for real."""

import pytest

from tests.engines.conftest import save_chat_model
from tests.support.tiny import tiny

# One process then imports the engines and their converters.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("engines")]
BOTH = "backend=openvino-genai,onnxruntime-genai"


def test_padded_chats_give_the_references_answers_in_each_precision(generate, chat_model, chats):
    result = generate(f"model={chat_model}", chats, BOTH, "backend.quantization=none,int8,int4", "tolerance=0.9")
    result.assert_ok(6)
    for backend, basis in (("openvino-genai", "log-probabilities"), ("onnxruntime-genai", "logits")):
        plain, eight, four = (result.row(backend=backend, quantization=name) for name in ("none", "int8", "int4"))
        assert float(plain["relative_error"]) < 1e-4 < float(eight["relative_error"]) < float(four["relative_error"])
        assert plain["agreement"] == "1.0"
        assert plain["examples"] == "4"
        assert float(plain["perplexity"]) == pytest.approx(float(plain["reference_perplexity"]), rel=1e-3)
        assert 0 < float(plain["ttft_p50_ms"]) < float(plain["latency_p50_ms"])
        ran = result.report(backend=backend, quantization="int8")["ran"]
        assert ran["checked_by"] == basis
        assert ran["quantization"] == "int8"
        assert ran["threads"] == 1


def test_a_model_without_a_tokenizer_samples_and_searches_beams(generate):
    result = generate(tiny("qwen2", hidden_size=64, head_dim=16), BOTH, "scenario.strategy=sample,beam")
    result.assert_ok(4)
    assert all(float(row["equal_tokens"]) > 0.5 for row in result.rows)


def test_a_saved_pipeline_takes_text(generate, tmp_path):
    result = generate(f"model={save_chat_model(tmp_path / 'm')}", "backend=openvino-genai", "save_model=true")
    import openvino_genai

    assert openvino_genai.LLMPipeline(result.file("model"), "CPU").get_tokenizer().encode("the film").input_ids.size


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("model=builtin:t5-tiny", "decoder-only"),
        ("backend.quantization=int8-static", "no calibrated int8"),
        ("backend.use_cache=false", "always has a KV cache"),
        ("scenario.generate_kwargs.repetition_penalty=1.2", "do not reach"),
    ],
)
def test_what_an_engine_cannot_do_is_a_row_that_says_so(generate, argument, words):
    rows = generate("model=builtin:llama-tiny", BOTH, argument).rows
    assert [(row["status"], words in row["error"]) for row in rows] == [("unsupported", True)] * 2
