"""llama.cpp, with a real llama-server."""

import json
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from runner.backends._http import Client
from runner.backends.llamacpp import log
from runner.errors import Unsupported
from runner.models.gguf_file import read_tokenizer
from tests.engines.conftest import save_chat_model
from tests.support.left_out import needs_extra
from tests.support.running import wait_for, write
from tests.support.tiny import build, tiny

LLAMA = "backend=llamacpp"
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "rope_theta": 1e4}
LLAMA3["original_max_position_embeddings"] = 16


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "settings"), [("llama", {"rope_parameters": LLAMA3}), ("qwen2", {}), ("qwen3", {}), ("gpt2", {})]
)
def test_each_family_is_converted_and_gives_the_references_answers(generate, llama_server, family, settings):
    result = generate(tiny(family, **settings), LLAMA)
    result.assert_ok(1)
    assert result.row()["agreement"] == "1.0"
    assert result.report()["ran"]["checked_by"] == "log-probabilities"


@pytest.mark.slow
def test_precisions_map_to_its_types_and_are_read_back(generate, llama_server, chat_model, chats):
    result = generate(f"model={chat_model}", chats, LLAMA, "backend.quantization=none,int8,int4", "tolerance=0.9")
    result.assert_ok(3)
    for name, kind in (("none", "F32"), ("int8", "Q8_0"), ("int4", "Q4_0")):
        ran = result.report(quantization=name)["ran"]
        assert next(iter(ran["tensor_types"])) == kind
        assert ran["threads"] == 1
        assert ran["prompt_cache"] is False
    row = result.row(quantization="none")
    assert float(row["perplexity"]) == pytest.approx(float(row["reference_perplexity"]), rel=1e-3)
    assert float(row["process_memory_mib"]) > 10


@pytest.mark.slow
def test_another_type_says_what_the_tensors_really_got(generate, llama_server, chat_model):
    result = generate(f"model={chat_model}", LLAMA, "backend.gguf_type=q4_k_m,Q9_9")
    row = result.row(status="ok")
    assert row["quantization"] == "int5"
    assert "most weight matrices got other types" in row["warnings"]
    assert "Check backend.gguf_type" in result.row(status="failed")["error"]


@pytest.mark.slow
def test_a_gguf_file_runs_as_it_is_and_another_models_is_a_mismatch(generate, llama_server, chat_model, chats):
    saved = generate(f"model={chat_model}", LLAMA, "backend.dtype=float16", "save_model=true", "tag=made")
    shutil.copy(saved.file("model/model.gguf"), "my model.GGUF")
    alone = generate("model=my model.GGUF", LLAMA, chats, "baseline=pytorch", "tag=alone", "hardware.cores=0")
    row = alone.row(tag="alone")
    assert row["status"] == "ok"
    assert row["dtype"] == "float16"
    assert float(row["speedup"]) > 0
    assert "file's own weights" in row["warnings"]
    other = save_chat_model(Path("other"), initializer_range=0.1)
    result = generate("model=my model.GGUF", LLAMA, f"reference={chat_model},./{other}", "tag=checked")
    assert [result.row(tag="checked", reference=name)["status"] for name in (chat_model, "./other")] == [
        "ok",
        "mismatch",
    ]


@pytest.mark.parametrize(
    ("family", "settings", "named"),
    [
        ("mistral", {}, "sliding_window=8"),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1}, "sliding_window=8"),
        ("llama", {"hidden_act": "gelu"}, "hidden_act=gelu"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor=0.5"),
        ("gpt2", {"activation_function": "relu"}, "activation_function=relu"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx=True"),
    ],
)
def test_the_converter_refuses_a_setting_that_it_does_not_carry_over(family, settings, named):
    needs_extra("llamacpp")
    from runner.backends.llamacpp.convert import convert

    with pytest.raises(Unsupported, match=f"without its {named}. "):
        convert(build(family, **settings), None, Path("model.gguf"))
    convert(build(family, **{"sliding_window": None} if family == "mistral" else {}), None, Path("model.gguf"))
    assert Path("model.gguf").exists()


# As Mistral Nemo's tokenizer.json has it.
TEKKEN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def test_a_tokenizer_keeps_its_own_way_of_splitting_text_or_is_refused():
    needs_extra("llamacpp")
    import gguf
    import tokenizers
    import transformers
    from tokenizers.pre_tokenizers import ByteLevel, Sequence, Split

    from runner.backends.llamacpp.convert import convert

    tokenizer = transformers.AutoTokenizer.from_pretrained(save_chat_model(Path("chat")))

    def converted(pattern):
        steps = [Split(tokenizers.Regex(pattern), "isolated"), ByteLevel(add_prefix_space=False, use_regex=False)]
        tokenizer.backend_tokenizer.pre_tokenizer = Sequence(steps)
        convert(build("llama"), tokenizer, Path("model.gguf"))
        return gguf.GGUFReader("model.gguf").fields["tokenizer.ggml.pre"].contents()

    assert converted(TEKKEN) == "tekken"
    with pytest.raises(Unsupported, match="pre_tokenizer is none of"):
        converted(TEKKEN.replace(r"|\p{N}|", r"|\p{N}{1,3}|"))


@pytest.mark.slow
def test_without_the_program_the_row_says_how_to_get_it_and_resumes_once_it_is_there(generate, llama_server):
    job = ("model=builtin:llama-tiny", LLAMA, "backend.server=./bin/llama-server")
    row = generate(*job).row()
    assert row["status"] == "unsupported"
    assert "conda install -c conda-forge llama.cpp" in row["error"]
    write("bin/llama-server", f'#!/bin/sh\nexec {llama_server} "$@"').chmod(0o755)
    generate(*job).assert_ok(1)


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["process", "inline"])
def test_no_server_outlives_a_killed_sweep(run, start, llama_server, launcher):
    job = ("model=builtin:llama-tiny", "scenario=generation", "scenario.new_tokens=8", LLAMA)
    run(*job, "scenario.iterations=1", "output_dir=prepared")
    command = start(*job, "scenario.duration=60", f"launcher={launcher}")
    wait_for(
        lambda: any(list(Path("out").glob("*/.stage"))) and next(Path("out").glob("*/.stage")).read_text() == "run"
    )
    [server] = [process for process in command.processes() if process.name() == "llama-server"]
    [socket] = [Path(word) for word in server.cmdline() if word.endswith(".sock")]
    assert socket.is_socket()
    command.process.send_signal(signal.SIGKILL)
    command.assert_nothing_left()
    assert not socket.parent.exists()


@pytest.mark.parametrize(("built_for", "warned"), [("SSE3 = 1", True), ("AVX = 1 | AVX2 = 1", False)])
def test_a_build_that_lacks_the_cpus_instructions_is_called_unfair(monkeypatch, built_for, warned):
    monkeypatch.setattr(log, "CPU_INFO", write("cpuinfo", "flags : sse3 avx avx2"))
    info = log.read_log(
        f"system_info: n_threads = 3 (n_threads_batch = 3) / 8 | CPU : {built_for} |\nK (f32)", "float32"
    )
    assert info.threads == 3
    assert any("AVX, AVX2" in message for message, _ in info.cautions) == warned


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.gguf", "version https://git-lfs", "not a GGUF file"),
        ("a-00001-of-00002.gguf", "GGUF", "one part of several"),
    ],
)
def test_a_file_that_is_no_whole_gguf_is_refused(generate, name, content, words):
    result = generate(f"model={write(name, content)}", LLAMA)
    assert result.code == 2
    assert words in result.err


@pytest.mark.hub
@pytest.mark.slow
def test_a_real_chat_model_keeps_its_answers_and_its_tokenizer(generate, llama_server):
    import transformers

    name, text = "HuggingFaceTB/SmolLM2-135M-Instruct", "It's 17 × 2345?  ¿Qué? 🙂\n\n  def f(x):"
    write("text.jsonl", json.dumps({"text": text}))
    job = ("inputs=text.jsonl", "backend.quantization=int8", "scenario.input_shapes.batch_size=1", "save_model=true")
    result = generate(f"model={name}", LLAMA, *job)
    result.assert_ok(1)
    assert float(result.row()["perplexity"]) == pytest.approx(float(result.row()["reference_perplexity"]), rel=0.1)
    ours = read_tokenizer(SimpleNamespace(source=SimpleNamespace(location=result.file("model/model.gguf"))))
    assert ours(text)["input_ids"] == transformers.AutoTokenizer.from_pretrained(name)(text)["input_ids"]
    shutil.rmtree(result.file("model"))


@pytest.mark.slow
def test_a_sentencepiece_vocabulary_splits_text_in_llama_server_as_it_did(generate, llama_server):
    import transformers

    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁theilmf"]
    merges = [("▁", "t"), ("h", "e"), ("▁t", "he"), ("i", "l"), ("▁", "f"), ("il", "m")]
    vocabulary = {piece: number for number, piece in enumerate([*pieces, *map("".join, merges)])}
    tokenizer = transformers.LlamaTokenizer(vocab=vocabulary, merges=merges, add_bos_token=True)
    model = build("llama", vocab_size=len(tokenizer))
    model.lm_head.weight.data[:259] = 0  # Stray bytes are no text, and the server refuses to send them.
    for part in (model, tokenizer):
        part.save_pretrained("spm")
    made = generate("model=./spm", LLAMA, "save_model=true", "check=false")
    file = made.file("model/model.gguf")
    with subprocess.Popen(
        [llama_server, "-m", file, "--host", "s.sock", "-t", "1"], stderr=subprocess.DEVNULL
    ) as server:
        try:
            client = Client("http://server", 30, socket="s.sock")
            wait_for(lambda: client.status("health") == 200)
            theirs = client.ask("tokenize", {"content": "the film é", "add_special": True})["tokens"]
        finally:
            server.kill()
    assert theirs == tokenizer("the film é")["input_ids"]
