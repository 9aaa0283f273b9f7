import json
import subprocess
import sys

import pytest

from runner import extras
from runner.backends.tensorflow.families import ENCODERS, GENERATORS
from tests.support.left_out import needs_extra
from tests.support.running import REPOSITORY
from tests.support.tiny import tiny

# One process then imports TensorFlow.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tensorflow")]

GENERATE = ("scenario=generation", "scenario.new_tokens=4", "scenario.iterations=1", "scenario.warmup_runs=0")
MODES = "backend=tensorflow,tensorflow-graph,tensorflow-xla"
HEADS = {
    "feature-extraction": "",
    "fill-mask": "ForMaskedLM",
    "image-classification": "ForImageClassification",
    "question-answering": "ForQuestionAnswering",
    "text-classification": "ForSequenceClassification",
    "token-classification": "ForTokenClassification",
}
ONE_LAYER = {"gpt2": {"num_hidden_layers": 1}, "t5": {"num_hidden_layers": 1, "num_layers": 1, "num_decoder_layers": 1}}

# These have the same heads, so each gets its share of them.
ROBERTAS = [family for family, heads in ENCODERS.items() if heads is ENCODERS["roberta"]]


def generator(family, **settings):
    return tiny(family, "ForSeq2SeqLM" if family in ("t5", "bart") else "ForCausalLM", **settings)


def test_a_forward_pass_runs_in_each_mode_and_only_eager_compiles_nothing(run):
    result = run("model=builtin:bert-tiny", MODES, "hardware.threads=1", "scenario.duration=0.2")
    result.assert_ok(3)
    ran = [result.report(job=row["job"])["ran"] for row in result.rows]
    assert [(item["mode"], item.get("compiled_graphs")) for item in ran] == [("eager", None), ("graph", 1), ("xla", 1)]
    assert all(item["threads"] == 1 and item["cpu_per_wall"] <= 1.2 for item in ran)
    assert [row["compile_s"] != "" for row in result.rows] == [False, True, True]


@pytest.mark.parametrize("family", sorted(GENERATORS))
def test_each_family_that_generates_gives_the_references_tokens(run, family):
    result = run(generator(family), *GENERATE, "backend=tensorflow", "backend.pad_to_multiple_of=24")
    result.assert_ok(1)
    assert result.row()["equal_tokens"] == "1.0"


@pytest.mark.parametrize("family", sorted(ENCODERS))
def test_each_head_of_each_encoder_gives_the_references_answers(run, family):
    # RoBERTa's positions start after its padding token, which keras-hub takes to be 1.
    settings = {"pad_token_id": 1} if "roberta" in family else {}
    tasks = [
        task
        for task in ENCODERS[family]
        if family == "bert" or task not in ("question-answering", "token-classification")
    ]
    if family in ROBERTAS:
        tasks = tasks[ROBERTAS.index(family) :: len(ROBERTAS)]
    models = [tiny(family, HEADS[task], **settings).removeprefix("model=") for task in tasks]
    run(f"model={','.join(models)}", "backend=tensorflow", "scenario.iterations=1").assert_ok(len(models))


def test_forward_passes_of_models_that_generate(run):
    gated = generator("t5", feed_forward_proj="gated-gelu", tie_word_embeddings=False)
    run(f"{gated},builtin:gpt2-tiny", "backend=tensorflow-graph").assert_ok(2)


@pytest.mark.parametrize(("family", "names"), [("gpt2", ["greedy", "sample"]), ("t5", ["beam"])])
def test_xla_runs_every_strategy_on_all_lengths_from_one_compilation(run, family, names):
    strategies = f"scenario.strategy={','.join(names)}"
    lengths = ("scenario.min_sequence_length=2", "backend.pad_to_multiple_of=32")
    model = generator(family, **ONE_LAYER[family])
    result = run(model, *GENERATE, "backend=tensorflow-xla", strategies, *lengths)
    result.assert_ok(len(names))
    for row in result.rows:
        report = result.report(job=row["job"])
        assert report["ran"]["compiled_graphs"] == 1
        assert row["equal_tokens"] == "1.0"
        assert row["samples"] == "8"
        assert row["ttft_source"] == "one-token call"
        assert row["itl_p99_ms"] == ""
        assert "derived_ttft" in result.warnings(job=row["job"])
        assert float(row["compile_s"]) * 1e3 > float(row["latency_p99_ms"])


def test_eager_sees_each_token_of_each_strategy(run):
    result = run(generator("gpt2"), *GENERATE, "backend=tensorflow", "scenario.strategy=sample,beam")
    result.assert_ok(2)
    assert all(row["ttft_source"] == "the loop" and float(row["itl_p99_ms"]) > 0 for row in result.rows)
    assert result.row(strategy="beam")["equal_tokens"] == "1.0"


def test_other_architectures_are_unsupported_by_name(run):
    row = run(tiny("gptj"), *GENERATE, "backend=tensorflow").row(status="unsupported")
    assert "GPTJForCausalLM (gptj)" in row["error"]


def test_without_the_extra_a_job_says_how_to_install_it(run, monkeypatch):
    monkeypatch.setitem(extras._MODULES, "tensorflow", ("not_installed",))
    row = run("model=builtin:bert-tiny", "backend=tensorflow").row(status="unsupported")
    assert "needs the 'tensorflow' extra. Install it with" in row["error"]


SAMPLER = """
import json
from runner.backends.tensorflow.choosing import chooser, tf
from runner.models.decoding import Decoding

logits = tf.math.log(tf.tile([[0.1, 0.5, 0.15, 0.25]], [4000, 1]))
shares = []
for settings in ({}, {"top_k": 2}, {"top_p": 0.8}, {"temperature": 0.5}):
    choose, _ = chooser(Decoding(1, sample=True, **settings), 4000)
    shares.append((tf.math.bincount(choose(0, logits, ())[0], minlength=4) / 4000).numpy().tolist())
print(json.dumps(shares))
"""


def test_sampling_draws_from_the_distribution_that_its_settings_define(tmp_path):
    needs_extra("tensorflow")
    environment = {"HOME": str(tmp_path), "PYTHONPATH": str(REPOSITORY)}
    printed = subprocess.run([sys.executable, "-c", SAMPLER], capture_output=True, check=True, env=environment).stdout
    expected = [[0.1, 0.5, 0.15, 0.25], [0, 2 / 3, 0, 1 / 3], [0, 0.556, 0.167, 0.278], [0.029, 0.725, 0.065, 0.181]]
    assert json.loads(printed) == [pytest.approx(shares, abs=0.03) for shares in expected]
    assert not (tmp_path / ".keras").exists()


def test_t5_in_float16_is_unsupported_and_not_nan(run):
    row = run("model=builtin:t5-tiny", "backend=tensorflow", "backend.dtype=float16").row()
    assert row["status"] == "unsupported"
    assert "-1e9" in row["error"]
