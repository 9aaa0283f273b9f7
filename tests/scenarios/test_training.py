"""Real training steps."""

import json

import pytest

from runner.results.stats.samples import Round, Samples, together
from runner.results.stats.timings import timing_metrics
from tests.support.left_out import needs_extra
from tests.support.running import needs_gpu, write
from tests.support.scripts import script
from tests.support.tiny import build, sentences, tiny, with_tokenizer

TRAIN = ("scenario=training", "scenario.iterations=4", "scenario.dataset_size=8")
TINY = "model=builtin:bert-tiny"
STILL = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}


def arguments(**values):
    return [f"scenario.training_arguments.{name}={value}" for name, value in values.items()]


@pytest.mark.parametrize("steps", [20, 200])
def test_two_ranks_of_batch_two_at_100_ms_a_step_are_40_samples_a_second(steps):
    note = {"rows": 2, "tokens": 32, "forward_s": 0.03, "backward_s": 0.06, "optimizer_s": 0.01}
    rounds = [together([Round([0.1] * 2, notes=[note] * 2) for _ in range(2)]) for _ in range(steps // 2)]
    metrics = timing_metrics(Samples(rounds), 2)
    expected = {"samples": steps, "throughput_samples_s": 40, "training_tokens_s": 640, "latency_p50_ms": 100}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected)
    assert [metrics[f"{phase}_share"] for phase in ("forward", "backward", "optimizer")] == pytest.approx(
        [0.3, 0.6, 0.1]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "head"),
    [
        ("bert", "ForSequenceClassification"),
        ("bert", "ForMaskedLM"),
        ("gpt2", "ForCausalLM"),
        ("t5", "ForSeq2SeqLM"),
        ("vit", "ForImageClassification"),
        ("bert", "ForQuestionAnswering"),
        ("bert", "ForTokenClassification"),
    ],
)
def test_each_task_learns_a_repeated_batch(run, family, head):
    repeated = ("scenario.dataset_size=2", "scenario.iterations=20", *arguments(learning_rate=0.003))
    result = run(tiny(family, head), *TRAIN, *repeated)
    result.assert_ok(1)
    metrics = result.report()["metrics"]
    assert metrics["last_loss"] < 0.8 * metrics["first_loss"]
    assert metrics["trainable_parameters"] == result.report()["model"]["parameters"]
    assert sum(metrics[f"{phase}_share"] for phase in ("forward", "backward", "optimizer")) == pytest.approx(1)
    tokens = None if family == "vit" else pytest.approx(16 * metrics["throughput_samples_s"])
    assert metrics.get("training_tokens_s") == tokens
    assert "parameters train" in " ".join(result.out.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"weight_decay": 0.5, "adam_beta1": 0.5, "gradient_accumulation_steps": 2, "gradient_checkpointing": True},
        {"optim": "sgd", "max_grad_norm": 0.1, "lr_scheduler_type": "linear", "warmup_steps": 2},
        {"optim": "adafactor", "max_grad_norm": 0.0},
    ],
)
def test_the_arguments_do_what_they_do_in_trainer(settings):
    needs_extra("peft")  # Trainer needs its accelerate.
    import torch
    import transformers

    from runner.backends.pytorch import PyTorchOptions
    from runner.backends.pytorch.training import PyTorchTrainer
    from runner.machine.cores import Placement
    from runner.models.source import ModelSpec, Source
    from runner.schema.groups import InputShapes
    from runner.schema.training import TRAINING_ARGUMENTS

    settings = {"learning_rate": 0.01, "lr_scheduler_type": "constant", "max_steps": 4} | settings
    theirs = build("bert", "ForSequenceClassification", **STILL)
    theirs.save_pretrained("model")
    batch = {"input_ids": torch.arange(3, 19).view(2, 8), "labels": torch.tensor([0, 1])}
    given = transformers.TrainingArguments(
        "out", per_device_train_batch_size=2, use_cpu=True, save_strategy="no", **settings
    )
    transformers.Trainer(theirs, given, lambda rows: dict(batch), [{"input_ids": 0}] * 16).train()

    spec = ModelSpec(Source("folder", "model"), "auto", False, False, 0, {}, InputShapes())
    ours = PyTorchTrainer(PyTorchOptions(), spec, Placement([], torch.get_num_threads()), TRAINING_ARGUMENTS | settings)
    for _ in range(4):
        ours.feed([{name: tensor.numpy() for name, tensor in batch.items()}] * given.gradient_accumulation_steps)
        ours.step()
    # A key's bias has no gradient but rounding noise, which Adam scales up.
    expected = {name: tensor for name, tensor in theirs.state_dict().items() if not name.endswith("key.bias")}
    trained = ours.model.module.state_dict()
    torch.testing.assert_close({name: trained[name] for name in expected}, expected, atol=1e-4, rtol=1e-3)


def test_a_step_counts_all_the_batches_that_it_accumulates(run):
    settings = arguments(per_device_train_batch_size=4, gradient_accumulation_steps=3, gradient_checkpointing=True)
    result = run(TINY, *TRAIN, *settings)
    row = result.row(status="ok", batch_size=4)
    assert float(row["throughput_samples_s"]) == pytest.approx(12e3 / float(row["latency_mean_ms"]))
    assert result.report()["ran"]["gradient_checkpointing"] is True


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"learning_rte": 1}, "Did you mean learning_rate?"),
        ({"optim": "adam"}, "not a choice"),
        ({"gradient_accumulation_steps": 0}, "a whole number from 1"),
        ({"bf16": True}, "backend.amp_autocast=true"),
        ({"lr_scheduler_type": "linear"}, "max_steps"),
        ({"per_device_train_batch_size": 9}, "less than one batch"),
    ],
)
def test_an_argument_that_cannot_work_is_refused(run, settings, named):
    result = run(TINY, *TRAIN, *arguments(**settings))
    assert result.code == 2, result.err
    assert named in result.err, result.err


def test_a_loss_that_is_not_finite_is_a_mismatch(run):
    result = run(f"model={script('net')}", *TRAIN, *arguments(optim="sgd", learning_rate=1e9, max_grad_norm=0))
    row = result.row(status="mismatch")
    assert "is not finite" in row["error"]
    assert row["last_loss"] == ""
    json.loads(result.file("samples.json").read_text(), parse_constant=pytest.fail)


@pytest.mark.slow
def test_a_first_loss_away_from_the_references_is_a_mismatch(run):
    model = script("net", "y = y * (1 if inside('Reference') else 1.1)")
    assert "differs from the reference" in run(f"model={model}", *TRAIN).row(status="mismatch")["error"]


@pytest.mark.slow
def test_what_cannot_train_is_unsupported(run):
    result = run(TINY, *TRAIN, "backend=onnxruntime,openvino,tensorflow,neural_compressor")
    assert all(row["status"] == "unsupported" and "cannot train" in row["error"] for row in result.rows)
    assert "No labels" in run(tiny("bert", ""), *TRAIN).row(backend="pytorch")["error"]


@pytest.mark.slow
def test_autocast_and_compilation_train_paired_with_the_baseline(run):
    compiled = (
        "backend=pytorch-compile",
        "backend.torch_compile_config.backend=aot_eager",
        "backend.amp_autocast=true",
    )
    result = run(tiny("bert", "ForSequenceClassification", num_hidden_layers=1), *TRAIN, *compiled, "baseline=pytorch")
    result.assert_ok(1)
    report = result.report()
    assert report["ran"]["autocast"] == "bfloat16"
    assert report["ran"]["compiled_graphs"] > 0
    assert report["metrics"]["speedup_low"] > 0
    assert report["metrics"]["relative_error"] > 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("scenario", [TRAIN, ()])
def test_each_adapter_trains_alone_and_is_in_the_reference(run, scenario):
    result = run("model=builtin:llama-tiny", *scenario, "backend.peft_strategy=lora,ia3,prefix_tuning,prompt_tuning")
    result.assert_ok(4)
    counts = {row["backend.peft_strategy"]: int(row["trainable_parameters"]) for row in result.rows}
    assert counts == {"lora": 1792, "ia3": 320, "prefix_tuning": 512, "prompt_tuning": 256}


@pytest.mark.slow
def test_peft_config_shapes_the_adapter_and_a_plain_baseline_is_not_blamed(run):
    lora = ("model=builtin:gpt2-tiny", "backend.peft_strategy=lora", "backend.peft_config.init_lora_weights=false")
    result = run(*lora, "scenario=generation", "scenario.new_tokens=4", "backend.peft_config.r=2", "baseline=pytorch")
    assert result.row(status="ok")["trainable_parameters"] == "512"
    assert "baseline_mismatch" not in result.warnings()
    assert "Choices:" in run(*lora, "backend.peft_config.rank=2").row(status="failed")["error"]


@pytest.mark.slow
def test_the_users_own_examples_are_trained_on_without_counting_padding(run):
    model, texts = with_tokenizer(tiny("gpt2")), sentences(4)
    result = run(model, *TRAIN, f"inputs={write('val.txt', chr(10).join(texts))}", "scenario.input_shapes.batch_size=4")
    result.assert_ok(1)
    rounds = json.loads(result.file("samples.json").read_text())["job"]
    assert {note["tokens"] for item in rounds for note in item["notes"]} == {len(" ".join(texts).split())}


@needs_gpu
def test_training_on_a_gpu_reports_its_memory_and_energy(run):
    result = run(
        "model=builtin:gpt2-small",
        *TRAIN,
        "hardware=cuda",
        "backend.amp_autocast=true",
        "scenario.energy=true",
        "scenario.duration=2",
    )
    result.assert_ok(1)
    report = result.report()
    assert report["metrics"]["peak_device_reserved_mib"] >= report["metrics"]["peak_device_allocated_mib"] > 100
    assert report["metrics"]["energy_source"] == "nvml"
    assert report["machine"]["used_gpus"][0]["driver"]
