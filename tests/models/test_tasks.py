"""Every task and built-in family, found from the model alone, with the same answers on every backend."""

import json
from pathlib import Path

import pytest

from runner.models.builtin import CATALOGUE
from runner.models.tasks import TASKS
from tests.support.running import write

LAYERS = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
TEXT = {**LAYERS, "vocab_size": 200, "max_position_embeddings": 64}
SEQ2SEQ = {
    **{
        f"{side}_{key}": size
        for side in ("encoder", "decoder")
        for key, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 32))
    },
    **{
        "d_model": 32,
        "vocab_size": 200,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "decoder_start_token_id": 1,
    },
}
IMAGE = {**LAYERS, "image_size": 32, "patch_size": 8}
WAVE = {
    **LAYERS,
    "conv_dim": [8, 8],
    "conv_stride": [20, 16],
    "conv_kernel": [20, 16],
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}
SEGFORMER = {
    "num_encoder_blocks": 2,
    "depths": [1, 1],
    "sr_ratios": [2, 1],
    "hidden_sizes": [8, 16],
    "patch_sizes": [7, 3],
    "strides": [4, 2],
    "num_attention_heads": [1, 2],
    "mlp_ratios": [2, 2],
    "decoder_hidden_size": 16,
}
BACKBONE = {
    "model_type": "resnet",
    "embedding_size": 8,
    "hidden_sizes": [8, 8, 8, 8],
    "depths": [1, 1, 1, 1],
    "layer_type": "basic",
    "out_features": ["stage1", "stage2", "stage3", "stage4"],
}
DETR = {
    **SEQ2SEQ,
    "d_model": 128,
    "encoder_attention_heads": 8,
    "decoder_attention_heads": 8,
    "num_queries": 3,
    "backbone_config": BACKBONE,
}
TROCR = {
    "encoder": {"model_type": "vit", **IMAGE},
    "decoder": {"model_type": "trocr", **SEQ2SEQ},
    "is_encoder_decoder": True,
}

MODELS = [
    ("feature-extraction", "BertModel", "bert", TEXT),
    ("fill-mask", "RobertaForMaskedLM", "roberta", TEXT),
    (
        "text-classification",
        "DistilBertForSequenceClassification",
        "distilbert",
        {"dim": 32, "n_layers": 1, "n_heads": 2, "hidden_dim": 64, "vocab_size": 200},
    ),
    ("token-classification", "ElectraForTokenClassification", "electra", TEXT),
    ("question-answering", "BertForQuestionAnswering", "bert", TEXT),
    ("multiple-choice", "BertForMultipleChoice", "bert", TEXT),
    ("text-generation", "Qwen2ForCausalLM", "qwen2", {**TEXT, "num_key_value_heads": 1}),
    ("text2text-generation", "BartForConditionalGeneration", "bart", SEQ2SEQ),
    ("image-classification", "ViTForImageClassification", "vit", IMAGE),
    (
        "object-detection",
        "YolosForObjectDetection",
        "yolos",
        {**IMAGE, "image_size": [32, 48], "num_detection_tokens": 3},
    ),
    ("semantic-segmentation", "SegformerForSemanticSegmentation", "segformer", SEGFORMER),
    ("image-segmentation", "DetrForSegmentation", "detr", DETR),
    ("image-to-text", "VisionEncoderDecoderModel", "vision-encoder-decoder", TROCR),
    ("audio-classification", "Wav2Vec2ForSequenceClassification", "wav2vec2", WAVE),
    ("automatic-speech-recognition", "Wav2Vec2ForCTC", "wav2vec2", WAVE),
    (
        "automatic-speech-recognition",
        "WhisperForConditionalGeneration",
        "whisper",
        {**SEQ2SEQ, "num_mel_bins": 8, "max_source_positions": 20},
    ),
]
# ONNX's exporter is slow. tests/shipping and the generation tests give it other heads, audio and a decoder.
ALSO_ON_ONNX = {"multiple-choice", "text2text-generation", "object-detection", "image-to-text"}
EACH_MODEL = pytest.mark.parametrize(
    ("task", "architecture", "kind", "settings"), MODELS, ids=[model[1] for model in MODELS]
)


def config_only(architecture, kind, settings):
    write(Path("model/config.json"), json.dumps({"architectures": [architecture], "model_type": kind, **settings}))
    return "model=./model", "no_weights=true"


def test_every_task_has_a_model_here():
    assert {model[0] for model in MODELS} == set(TASKS) - {
        "sentence-similarity",
        "text-ranking",
    }  # See test_whole_models.py.


@pytest.mark.slow
@EACH_MODEL
def test_each_task_is_found_from_the_model_and_exports_once_for_any_batch(run, task, architecture, kind, settings):
    backends = ["openvino", "onnxruntime"] if task in ALSO_ON_ONNX else ["openvino"]
    job = config_only(architecture, kind, settings)
    result = run(*job, f"backend={','.join(backends)}", "scenario.input_shapes.batch_size=1,2")
    result.assert_ok(2 * len(backends))
    agreement = "" if task == "feature-extraction" else "1.0"
    assert {(row["task"], row["agreement"]) for row in result.rows} == {(task, agreement)}
    for backend in backends:
        report = result.report(backend=backend, batch_size=2)
        assert report["model"]["architecture"] == architecture
        assert report["export"]["cached"]


@pytest.mark.slow
@pytest.mark.parametrize("name", CATALOGUE)
def test_each_built_in_model_runs(run, name):
    result = run(f"model=builtin:{name}", "scenario.iterations=1")
    result.assert_ok(1)
    assert result.row()["task"].endswith(
        "classification" if name.startswith(("bert", "vit", "resnet")) else "generation"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "shapes", "inputs"),
    [
        ("BertForMultipleChoice", {"num_choices": 3}, {"input_ids": [2, 3, 16]}),
        (
            "BartForConditionalGeneration",
            {"decoder_sequence_length": 5},
            {"input_ids": [2, 16], "decoder_input_ids": [2, 5]},
        ),
        ("SegformerForSemanticSegmentation", {"height": 32, "width": 64}, {"pixel_values": [2, 3, 32, 64]}),
        ("Wav2Vec2ForCTC", {"audio_sequence_length": 8000}, {"input_values": [2, 8000]}),
    ],
)
def test_input_shapes_reach_the_model(run, model, shapes, inputs):
    [entry] = [entry for entry in MODELS if entry[1] == model]
    result = run(*config_only(*entry[1:]), *(f"scenario.input_shapes.{key}={size}" for key, size in shapes.items()))
    assert inputs.items() <= result.report()["model"]["inputs"].items()


@pytest.mark.slow
def test_a_class_outside_our_tasks_runs_as_it_was_saved(run):
    settings = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_heads": 2, "vocab_size": 200}
    result = run(*config_only("T5EncoderModel", "t5", settings), "backend=openvino")
    result.assert_ok(1)
    assert result.report()["model"]["architecture"] == "T5EncoderModel"
    assert result.row()["task"] == "feature-extraction"


def test_a_class_that_transformers_lacks_runs_only_with_a_task(run):
    result = run(*config_only("MyClassifier", "bert", TEXT), "task=auto,text-classification")
    assert "has no MyClassifier" in result.row(status="unsupported")["error"]
    assert result.report(status="ok")["model"]["architecture"] == "BertForSequenceClassification"


@pytest.mark.slow
def test_robertas_limit_allows_for_its_padding_offset(run):
    result = run(*config_only("RobertaForMaskedLM", "roberta", TEXT), "scenario.input_shapes.sequence_length=62,63")
    assert result.statuses == ["ok", "unsupported"]
    assert "limit of 62" in result.rows[1]["error"]


def test_an_image_size_that_the_model_refuses_is_unsupported_before_export(run):
    result = run("model=builtin:vit-tiny", "backend=openvino", "scenario.input_shapes.height=64")
    assert result.row()["status"] == "unsupported"
    assert result.row()["stage"] == "reference"
    assert "its own is 32" in result.row()["error"]


@pytest.mark.slow
def test_a_size_that_the_general_export_fixes_gets_an_export_of_its_own(run):
    sizes = ("scenario.input_shapes.height=64", "scenario.input_shapes.width=64")
    result = run("model=builtin:vit-tiny", "backend=openvino", "forward_kwargs.interpolate_pos_encoding=true", *sizes)
    result.assert_ok(1)
    assert result.report()["ran"]["shapes"] == "static"


def test_a_shape_that_the_model_has_no_use_for_is_pointed_out(run):
    result = run("model=builtin:resnet-tiny", "scenario.input_shapes.sequence_length=128")
    assert "sequence_length=128" in result.warnings()["unused_shape"]
    assert result.row()["sequence_length"] == ""


def test_a_task_that_the_model_cannot_do_is_unsupported(run):
    error = run("model=builtin:resnet-tiny", "task=fill-mask").row()["error"]
    assert "cannot do fill-mask" in error
    assert "image-classification" in error
