"""The model that runs is the one that its own library gives: with its pooling, its adapter, its image."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from runner.job.worker.files import Batches
from tests.support.prepared import Prepared
from tests.support.running import BACKENDS, write
from tests.support.tiny import SIZE, build, embedder, sentences, tiny, with_tokenizer

pytestmark = pytest.mark.slow

TEXTS = list(dict.fromkeys(sentences(12, longest=14)))
ONE_BATCH = "scenario.input_shapes.batch_size=1"


def lines(name, records):
    return f"inputs={write(name, chr(10).join(map(json.dumps, records)))}"


def logits_of(model, folder, texts=TEXTS):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        return np.array([model.eval()(torch.tensor([tokenizer(text)["input_ids"]])).logits[0] for text in texts])


@pytest.mark.xdist_group("tensorflow")
def test_an_embedder_gives_what_encode_gives(run):
    model = embedder(prompts={"plain": "the film "}, default_prompt_name="plain", truncate_dim=24)
    result = run("model=./embedder", lines("val.jsonl", TEXTS), f"{BACKENDS},tensorflow-graph", "cache_dir=cache")
    result.assert_ok(4)
    assert Prepared().matrix("sentence_embedding") == pytest.approx(model.encode(TEXTS), abs=1e-5)
    for row in result.rows:
        assert row["task"] == "sentence-similarity"
        assert row["agreement"] == "1.0"
        assert float(row["cosine_min"]) > 0.99999
        assert float(row["preprocess_p50_ms"]) > 0
        assert "were cut to 8 tokens" in row["warnings"]


def test_queries_and_passages_get_their_own_prompts_which_the_pooling_may_leave_out(run):
    model = embedder("mean", include_prompt=False, prompts={"query": "is it ", "document": "a "})
    queries, passages = TEXTS[:5], TEXTS[5:10]
    pairs = [{"query": query, "passage": passage} for query, passage in zip(queries, passages, strict=True)]
    result = run("model=./embedder", lines("val.jsonl", pairs), "backend=openvino", "cache_dir=cache")
    result.assert_ok(1)
    expected = np.concatenate([model.encode_query(queries), model.encode_document(passages)])
    assert Prepared().matrix("sentence_embedding") == pytest.approx(expected, abs=1e-5)
    assert result.row()["examples"] == "5"
    assert result.row()["recall_at_10"] == "1.0"


@pytest.mark.parametrize("scheme", ["torchao", "bnb"])
def test_a_quantised_embedder_keeps_its_layers_and_shows_its_cosine(run, scheme):
    embedder()
    result = run(
        "model=./embedder",
        lines("val.jsonl", TEXTS),
        "backend.quantization=int8",
        f"backend.quantization_scheme={scheme}",
    )
    result.assert_ok(1)
    assert 0.9 < float(result.row()["cosine_mean"]) < 1
    assert "cosine" in result.out
    assert "near (" not in result.out
    assert (
        result.file("report.md").read_text().count("| cosine 0.9")
        + result.file("report.md").read_text().count("| cosine 1.0")
        == 10
    )


def test_the_plain_encoder_stays_available_and_the_pooling_is_in_the_fingerprint(run):
    embedder()
    plain = run("model=./embedder", "task=feature-extraction", lines("val.jsonl", TEXTS))
    assert "Pooling and Dense and Normalize" in plain.warnings()["left_out"]
    assert plain.row()["agreement"] == "1.0"
    pooling = Path("embedder/1_Pooling/config.json")
    pooling.write_text(pooling.read_text().replace('"cls"', '"max"'))
    again = run("model=./embedder", "task=feature-extraction", "inputs=val.jsonl")
    again.assert_ok(2)


def test_a_cross_encoder_is_judged_by_its_order(run):
    from sentence_transformers import CrossEncoder

    folder = with_tokenizer(tiny("bert", "ForSequenceClassification", num_labels=1)).removeprefix("model=")
    (model := CrossEncoder(folder, device="cpu", max_length=10)).save("ranker", create_model_card=False)
    pairs = [(TEXTS[row // 4], TEXTS[row]) for row in range(8)]
    scores = model.predict(pairs, activation_fn=torch.nn.Identity())
    best = [scores[:4].argmax(), 4 + scores[4:].argmax()]
    records = [{"query": query, "passage": text, "label": row in best} for row, (query, text) in enumerate(pairs)]
    row = run("model=./ranker", lines("val.jsonl", records), "cache_dir=cache").row()
    assert Prepared().matrix("logits")[:, 0] == pytest.approx(scores, abs=1e-5)
    assert row["task"] == "text-ranking"
    assert row["agreement"] == "1.0"
    assert row["ndcg_at_10"] == "1.0"


def tuned(base_head, folder="tuned"):
    import peft

    base = Path(
        with_tokenizer(tiny("bert", base_head, num_labels=3 if base_head else 2)).removeprefix("model=")
    ).resolve()
    module = transformers.AutoModelForSequenceClassification.from_pretrained(base, num_labels=3)
    model = peft.get_peft_model(module, peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False))
    model.save_pretrained(folder)
    return base, logits_of(model, base)


@pytest.mark.parametrize(
    ("beside", "more"),
    [
        (True, ()),
        (False, ("backend=openvino,pytorch",)),
        (False, ("backend.quantization=int8", "backend.quantization_scheme=torchao,bnb")),
    ],
)
def test_an_adapter_is_merged_alone_or_beside_its_weights(run, beside, more):
    base, expected = tuned("ForSequenceClassification" if beside else "")
    if beside:
        shutil.copytree(base, "tuned", dirs_exist_ok=True)
    result = run("model=./tuned", lines("val.jsonl", TEXTS), *more, "cache_dir=cache")
    result.assert_ok(2 if more else 1)
    assert Prepared().matrix("logits") == pytest.approx(expected, abs=1e-4)
    assert {(row["adapter"], row["weights"]) for row in result.rows} == {("lora, merged", "pretrained")}


def test_an_adapters_base_is_in_its_fingerprint_and_must_fit(run):
    from safetensors.torch import load_file, save_file

    base, _ = tuned("")
    run("model=./tuned").assert_ok(1)
    build("bert", "", initializer_range=0.1).save_pretrained(base)
    run("model=./tuned").assert_ok(2)
    weights = load_file(file := "tuned/adapter_model.safetensors")
    save_file({name.replace(".bert.", ".other."): tensor for name, tensor in weights.items()}, file)
    assert "The adapter lacks" in run("model=./tuned").row(status="failed")["error"]
    shutil.rmtree(base)
    assert "base_model_name_or_path" in run("model=./tuned", "output_dir=out/2").out


@pytest.mark.parametrize(
    ("family", "pad", "backends"),
    [
        ("llama", 7, "backend=pytorch"),
        ("llama", None, "backend=pytorch,onnxruntime"),
        ("gpt2", None, "backend=pytorch,openvino"),
    ],
)
def test_a_decoder_classifier_answers_alike_at_every_batch_size(run, family, pad, backends):
    folder = with_tokenizer(
        tiny(family, "ForSequenceClassification", pad_token_id=pad, num_hidden_layers=1)
    ).removeprefix("model=")
    expected = logits_of(transformers.AutoModelForSequenceClassification.from_pretrained(folder), folder)
    result = run(
        f"model={folder}", lines("val.jsonl", TEXTS), backends, "scenario.input_shapes.batch_size=8", "cache_dir=cache"
    )
    result.assert_ok(backends.count(",") + 1)
    assert Prepared().matrix("logits") == pytest.approx(expected, abs=1e-4)


def test_a_multi_label_classifier_has_an_f1_and_trains(run):
    model = with_tokenizer(
        tiny("bert", "ForSequenceClassification", num_labels=5, problem_type="multi_label_classification")
    )
    expected = logits_of(transformers.AutoModelForSequenceClassification.from_pretrained(model[6:]), model[6:])
    inputs = lines(
        "val.jsonl",
        [
            {"text": text, "labels": np.flatnonzero(logits > 0).tolist()}
            for text, logits in zip(TEXTS, expected, strict=True)
        ],
    )
    result = run(model, inputs, "scenario=inference,training")
    result.assert_ok(2)
    assert [result.row(scenario="inference")[name] for name in ("agreement", "f1", "accuracy")] == ["1.0", "1.0", ""]


class Intruder:
    def __reduce__(self):
        return Path.touch, (Path("intruded").resolve(),)


def test_bin_weights_load_unless_they_hold_more_than_tensors(run):
    model = build("bert", "ForSequenceClassification")
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained("old")
    torch.save(model.state_dict(), "old/pytorch_model.bin")
    result = run(with_tokenizer("model=./old"), lines("val.jsonl", TEXTS), "cache_dir=cache")
    result.assert_ok(1)
    assert Prepared().matrix("logits") == pytest.approx(logits_of(model, "old"), abs=1e-5)
    torch.save({**model.state_dict(), "more": Intruder()}, "old/pytorch_model.bin")
    assert "more than tensors" in run("model=./old").row(status="failed")["error"]
    assert not Path("intruded").exists()


def llava():
    vision = {"model_type": "clip_vision_model", **SIZE, "image_size": 16, "patch_size": 8}
    config = transformers.LlavaConfig(
        vision_config=vision, text_config={"model_type": "llama", **SIZE}, image_token_index=19
    )
    transformers.set_seed(0)
    (model := transformers.LlavaForConditionalGeneration(config)).save_pretrained("llava")
    tokenizer = transformers.AutoTokenizer.from_pretrained(with_tokenizer("model=./llava")[6:])
    tokenizer.add_special_tokens({"additional_special_tokens": ["<image>"]})
    images = transformers.CLIPImageProcessor(size=16, crop_size=16)
    processor = transformers.LlavaProcessor(images, tokenizer, 8, "default", num_additional_image_tokens=1)
    processor.save_pretrained("llava")
    return model.eval(), processor


def test_a_vision_language_model_gets_its_image(run):
    from PIL import Image

    model, processor = llava()
    made_up = run("model=./llava", BACKENDS)
    made_up.assert_ok(3)
    inputs = made_up.report(backend="openvino")["model"]["inputs"]
    assert inputs["pixel_values"] == [2, 3, 16, 16]
    assert inputs["input_ids"] == [2, 4 + 16]
    Image.new("RGB", (20, 30), "red").save("red.png")
    table = lines(
        "val.jsonl",
        [{"image": "red.png", "question": text} for text in ("is it good", "was the film very dull", "the plot")],
    )
    examples = run("model=./llava", table, ONE_BATCH, "backend=pytorch,openvino", "cache_dir=cache", "tag=examples")
    examples.assert_ok(5)
    with torch.no_grad():
        expected = model(
            **processor(images=Image.open("red.png"), text="<image>\nis it good", return_tensors="pt")
        ).logits
    batches = [batch["logits"] for batch in Batches(Prepared().folder / "reference.npz")]
    assert next(logits for logits in batches if len(logits) == 4 + 3) == pytest.approx(expected[0].numpy(), abs=1e-4)
    generated = run("model=./llava", table, "scenario=generation", "scenario.new_tokens=2", "backend=pytorch,openvino")
    assert generated.row(scenario="generation", backend="pytorch")["agreement"] == "1.0"
    assert "PyTorch only" in generated.row(status="unsupported")["error"]
    assert (
        "vision tower" in run("model=./llava", lines("texts.jsonl", TEXTS)).warnings(inputs="texts.jsonl")["left_out"]
    )


def export(folder, file, **options):
    model = transformers.AutoModel.from_pretrained(folder) if "embedder" in folder else None
    model = model or transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    ids = torch.ones((2, 20), dtype=torch.long)
    Path(file).parent.mkdir(exist_ok=True)
    torch.onnx.export(model.eval(), (ids, ids.clone()), file, input_names=["input_ids", "attention_mask"], **options)


def test_a_graph_of_fixed_length_gets_padded_texts_and_its_external_weights_count(run):
    import onnx

    folder = with_tokenizer(tiny("bert", "ForSequenceClassification", num_hidden_layers=1)).removeprefix("model=")
    export(folder, "graph/net.onnx", external_data=False)
    onnx.save(onnx.load("graph/net.onnx"), "graph/net.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    command = ("model=graph/net.onnx", f"reference={folder}", lines("val.jsonl", TEXTS), "backend=onnxruntime")
    result = run(*command)
    result.assert_ok(1)
    assert result.row()["sequence_length"] == "20"
    assert "exactly 20 tokens" in result.warnings()["fixed_length"]
    for file in Path("graph").glob("*weight*"):
        file.write_bytes((-np.fromfile(file, np.float32)).tobytes())
    assert run(*command).statuses == ["ok", "mismatch"]
    assert "fixed shape 2 × 20" in run(*command, ONE_BATCH).row(status="unsupported")["error"]


def test_a_graph_of_an_embedders_encoder_is_checked_against_that_encoder(run):
    embedder()
    export("embedder", "graph/model.onnx")
    result = run("model=graph/model.onnx", "reference=./embedder", "backend=onnxruntime")
    result.assert_ok(1)
    assert "Pooling" in result.warnings()["left_out"]
