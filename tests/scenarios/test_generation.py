"""Generation on the real runtimes."""

import json

import pytest

from tests.support.running import BACKENDS, write
from tests.support.tiny import build, tiny

GENERATE = ("scenario=generation", "scenario.new_tokens=8", "scenario.iterations=2")
GPT2 = "model=builtin:gpt2-tiny"
with_tensorflow = pytest.mark.xdist_group("tensorflow")


def calls(result, **wanted):
    rounds = json.loads(result.file("samples.json", **wanted).read_text())["job"]
    return [note for item in rounds for note in item["notes"]]


def assert_the_references_tokens(result, jobs):
    result.assert_ok(jobs)
    assert [(row["equal_tokens"], row["agreement"]) for row in result.rows] == [("1.0", "1.0")] * jobs


def test_a_generation_has_its_figures_columns_and_samples(run):
    result = run(GPT2, *GENERATE)
    assert_the_references_tokens(result, 1)
    row = result.row(strategy="greedy", new_tokens=8)
    assert 0 < float(row["ttft_p50_ms"]) < float(row["latency_p50_ms"])
    assert float(row["output_tokens_s"]) == pytest.approx(8 * float(row["throughput_samples_s"]))
    assert [(note["prompt_tokens"], len(note["gaps_s"])) for note in calls(result)] == [(32, 7)] * 2
    assert all(
        heading in " ".join(result.out.split()) for heading in ("TTFT ms", "TPOT ms", "tokens/s", "8 new tokens")
    )
    assert "scenario=generation" not in result.out


@pytest.mark.slow
def test_a_forward_pass_of_a_model_that_generates_points_to_generation(run):
    assert "scenario=generation" in run(GPT2).out
    assert "scenario=generation" not in run("model=builtin:bert-tiny", "output_dir=other").out


def test_a_model_that_does_not_generate_is_unsupported(run):
    row = run("model=builtin:bert-tiny", *GENERATE).row(status="unsupported")
    assert "BertForSequenceClassification does not generate" in row["error"]


@pytest.mark.slow
def test_prompt_and_new_tokens_must_fit_the_positions_together(run, saved):
    def generate(length, new, *more):
        shape = (f"scenario.input_shapes.sequence_length={length}", f"scenario.new_tokens={new}")
        return run(f"model={saved / 'dec'}", *GENERATE, *shape, *more).row(new_tokens=new)

    row = generate(60, 10, "backend=onnxruntime")
    assert row["status"] == "unsupported"
    assert row["stage"] == "load"
    assert "limit of 64" in row["error"]
    assert generate(56, 8)["status"] == "ok"


@pytest.mark.slow
def test_one_new_token_has_no_tpot_or_decode_rate(run):
    row = run(GPT2, *GENERATE, "scenario.new_tokens=1").row(status="ok")
    assert row["tpot_p50_ms"] == ""
    assert row["decode_tokens_s"] == ""
    assert row["itl_p99_ms"] == ""
    assert float(row["ttft_p50_ms"]) > 0


@pytest.mark.slow
@with_tensorflow
def test_an_end_of_text_token_ends_nothing_on_any_backend(run):
    import torch

    model = build("gpt2", num_hidden_layers=1)
    with torch.no_grad():
        model.transformer.ln_f.weight.zero_()
        model.transformer.ln_f.bias.copy_(model.lm_head.weight[2].mul_(5))
    assert model.eval().generate(torch.tensor([[5, 6]]), max_new_tokens=8).tolist() == [[5, 6, 2]]
    model.save_pretrained("ends")
    result = run("model=./ends", *GENERATE, f"{BACKENDS},tensorflow,tensorflow-graph")
    assert_the_references_tokens(result, 5)
    for row in result.rows:
        assert {note["new_tokens"] for note in calls(result, job=row["job"])} == {8}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "head", "greedy", "sampling"),
    [
        ("llama", "ForCausalLM", "pytorch", "onnxruntime"),
        ("t5", "ForSeq2SeqLM", "onnxruntime", "openvino"),
        ("whisper", "ForSpeechSeq2Seq", "openvino", "pytorch"),
    ],
)
def test_every_strategy_runs_on_every_backend(run, family, head, greedy, sampling):
    # Beams reorder the cache, which each backend does in its own way for each family.
    beam = {"scenario.strategy": "beam", "scenario.num_beams": 3}
    jobs = [{"backend": backend, **beam} for backend in ("pytorch", "onnxruntime", "openvino")]
    jobs += [{"backend": greedy, "scenario.strategy": "greedy"}, {"backend": sampling, "scenario.strategy": "sample"}]
    write("sweeps/strategies.yaml", json.dumps({"jobs": jobs}))
    # Llama and T5 show that each layer gets its own cache.
    model = tiny(family, head, **({"num_hidden_layers": 1, "decoder_layers": 1} if family == "whisper" else {}))
    result = run(model, *GENERATE, "sweep=strategies")
    assert_the_references_tokens(result, 5)
    for row in result.rows:
        ran = result.report(job=row["job"])["ran"]
        assert ran["kv_cache"] == "float32"
        assert ran["prompt_logits"] == "last position"
        assert (row["prefill_tokens_s"] == "") == (family == "whisper")
    bound = ("backend=onnxruntime", "backend.use_io_binding=true", "scenario.strategy=beam", "output_dir=bound")
    assert "all of the beam tokens" in run(model, *GENERATE, *bound).out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "layers", "backends"),
    [
        ("bloom", 1, ["pytorch", "onnxruntime"]),
        # One of its layers has a sliding window, and one has none.
        ("gemma2", 2, ["onnxruntime", "openvino"]),
        ("mixtral", 1, ["onnxruntime", "openvino"]),
        ("opt", 1, ["pytorch", "openvino"]),
    ],
)
def test_other_decoder_families_give_the_references_tokens_from_padded_prompts(run, family, layers, backends):
    lengths = ("scenario.min_sequence_length=2", "scenario.num_lengths=2", "scenario.pad_to_multiple_of=6")
    result = run(tiny(family, num_hidden_layers=layers), *GENERATE, f"backend={','.join(backends)}", *lengths)
    assert_the_references_tokens(result, len(backends))
    if "onnxruntime" in backends:
        assert ("sliding window" in result.row(backend="onnxruntime")["warnings"]) == (family == "gemma2")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "backends"),
    [(GPT2, "pytorch,onnxruntime,tensorflow-graph"), ("model=builtin:t5-tiny", "openvino,tensorflow")],
)
@with_tensorflow
def test_the_cache_can_be_turned_off(run, model, backends):
    result = run(model, *GENERATE, f"backend={backends}", "backend.use_cache=false", "scenario.new_tokens=4")
    assert_the_references_tokens(result, len(backends.split(",")))
    assert {result.report(job=row["job"])["ran"]["kv_cache"] for row in result.rows} == {"off"}


def test_a_range_of_lengths_is_timed_in_turn_and_padding_is_not_counted(run):
    lengths = ("scenario.min_sequence_length=2", "scenario.input_shapes.sequence_length=11", "scenario.num_lengths=4")
    result = run(GPT2, *GENERATE, *lengths, "scenario.pad_to_multiple_of=8", "scenario.input_shapes.batch_size=1")
    assert_the_references_tokens(result, 1)
    assert [note["prompt_tokens"] for note in calls(result)] == [11, 2, 8, 5]


@pytest.mark.slow
def test_both_sides_of_a_turn_start_at_the_same_prompt(run):
    result = run(GPT2, *GENERATE, "backend.use_cache=false", "baseline=pytorch", "scenario.min_sequence_length=2")
    result.assert_ok(1)
    samples = json.loads(result.file("samples.json").read_text())
    starts = [[item["batches"][0] for item in samples[side]] for side in ("job", "baseline")]
    assert starts[0] == starts[1]
    assert len(set(starts[0])) > 1
    assert result.report()["baseline"]["ran"]["kv_cache"] == "float32"


@pytest.mark.slow
def test_a_state_that_is_no_kv_cache_is_refused_by_the_export_and_runs_on_pytorch(run):
    result = run(tiny("mamba"), *GENERATE, "backend=onnxruntime,pytorch")
    assert result.statuses == ["unsupported", "ok"]
    assert "use_cache=false" in result.rows[0]["error"]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["scenario.num_beams=2"], "scenario.strategy=beam"),
        (["scenario.temperature=0.5"], "scenario.strategy=sample"),
        (["scenario.generate_kwargs.max_new_tokens=3"], "scenario.new_tokens"),
        (["scenario.generate_kwargs.repetition_penality=2"], "Did you mean repetition_penalty"),
        (["scenario.generate_kwargs.repetition_penalty=high"], "give a number"),
        (["scenario.generate_kwargs.min_p=0.1"], "scenario.strategy=sample"),
        (["scenario.min_sequence_length=17"], "sequence_length=16"),
        (["forward_kwargs.output_attentions=true"], "generate_kwargs"),
        (["scenario.new_tokens=0"], "too small"),
        (["scenario=inference"], "needs scenario=generation"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_before_any_job(run, arguments, named):
    result = run(GPT2, *GENERATE, *arguments)
    assert result.code == 2, result.err
    assert named in result.err, result.err


@pytest.mark.slow
@pytest.mark.hub
@with_tensorflow
def test_distilgpt2_gives_the_references_tokens(run):
    """tests/models/test_real_models.py generates with real models on PyTorch."""
    assert_the_references_tokens(run("model=distilbert/distilgpt2", *GENERATE, "backend=tensorflow"), 1)
