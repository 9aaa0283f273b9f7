"""For each task, a shipped folder answers as the model's own library does.

The values of each saved setting are dealt out to the task's runtimes at random.
"""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from pytest import approx

from tests.support.folders import predict, save_wordpieces
from tests.support.running import write
from tests.support.tiny import build, sentences

pytestmark = pytest.mark.slow

# The same runtime as onnxruntime, with an exporter that takes a tenth of the time.
TRACED = "onnxruntime-torchscript"

SHORT = ["Good Films, really!", "it costs $1,249.50 at 07:45", "Ærø 🚢 is dull", "[SEP] not  bad\n", *sentences(4)]
LONG = [" ".join(sentences(count)) for count in (7, 16, 40)]
TEXTS = [*SHORT, *LONG]
PAIRS = [(SHORT[0], SHORT[1]), (SHORT[4], LONG[2]), (LONG[1], SHORT[5]), (LONG[2], LONG[1]), (LONG[1], LONG[1])]


def on(*runtimes):
    return pytest.mark.parametrize(("turn", "backend"), list(enumerate(runtimes)), ids=runtimes)


@pytest.fixture
def deal(turn, request):
    """Returns this runtime's value for each setting."""
    chance = random.Random(request.node.originalname)

    def call(**choices):
        return {name: chance.sample(values, len(values))[turn % len(values)] for name, values in choices.items()}

    return call


def tokenizer_settings(deal):
    return deal(
        truncation_side=["left", "right"],
        padding_side=["left", "right"],
        do_lower_case=[True, False],
        model_max_length=[24, 41, 64],
        split_special_tokens=[True, False],
        model_input_names=[["input_ids", "attention_mask"], ["input_ids", "token_type_ids", "attention_mask"]],
    )


def saved(head, family="bert", **settings):
    build(family, head, num_hidden_layers=1, **settings).save_pretrained("m")
    return "./m"


def texts(strings=TEXTS):
    return [{"text": text} for text in strings]


def pairs():
    return [{"text": text, "text_pair": pair} for text, pair in PAIRS]


def is_cut(record):
    tokenizer = transformers.AutoTokenizer.from_pretrained("m")
    return len(tokenizer(record["text"], record.get("text_pair"))["input_ids"]) > tokenizer.model_max_length


def assert_each_of_many_threads_gets_its_own_answers(predictor):
    records = texts(dict.fromkeys(sentences(40)))
    alone = [next(predictor([record])) for record in records]
    assert len({answer["score"] for answer in alone}) == len(records)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda record: next(predictor([record])), records * 20)) == alone * 20


@on("pytorch", "onnxruntime", "openvino")
def test_a_text_classifier(ship, backend, deal):
    kind = deal(kind=[None, "regression", "multi_label_classification"])["kind"]
    model = saved("ForSequenceClassification", id2label={0: "bad'\n", 1: "good", 2: "¿?"}, problem_type=kind)
    predictor = ship(save_wordpieces(model, **tokenizer_settings(deal)), backend, records=texts(), tried_afresh=True)
    pipeline, records = transformers.pipeline("text-classification", model), texts() + pairs()
    for record, answer in zip(records, predictor(records), strict=True):
        ranked = pipeline(record, top_k=None, truncation=True)
        scores = {one["label"]: approx(one["score"], abs=1e-4) for one in ranked}
        expected = {"label": ranked[0]["label"], "score": scores[ranked[0]["label"]]}
        if kind == "regression":
            expected["scores"] = scores
        elif kind:
            expected["labels"] = {one["label"]: scores[one["label"]] for one in ranked if one["score"] > 0.5}
        assert answer == expected | ({"truncated": True} if is_cut(record) else {})
    assert_each_of_many_threads_gets_its_own_answers(predictor)


@on(TRACED, "openvino")
def test_a_token_classifier(ship, backend, deal):
    model = saved("ForTokenClassification", id2label=dict(enumerate(["O", "B-PER", "I-PER", "B-LOC", "I-LOC", "MISC"])))
    settings = tokenizer_settings(deal) | {"padding_side": "right"}
    predictor = ship(save_wordpieces(model, **settings), backend, records=texts())
    pipeline = transformers.pipeline("token-classification", model, aggregation_strategy="simple")
    for text, answer in zip(TEXTS, predictor(texts()), strict=True):
        assert answer["entities"] == [
            {"text": text[one["start"] : one["end"]], "label": one["entity_group"]}
            | {"score": approx(one["score"], abs=1e-4), "start": one["start"], "end": one["end"]}
            for one in pipeline(text, stride=settings["model_max_length"] // 4)
        ]
        each_once = pipeline.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        assert [(token["start"], token["end"]) for token in answer["tokens"]] == each_once["offset_mapping"]
        assert "truncated" not in answer


def best_span(model, tokenizer, question, context):
    """As transformers 4's pipeline, which version 5 lacks."""
    windows = {
        "stride": tokenizer.model_max_length // 4,
        "return_overflowing_tokens": True,
        "truncation": "only_second",
    }
    encoded, spans = tokenizer(question, context, **windows), []
    for number, window in enumerate(encoded.encodings):
        with torch.no_grad():
            found = model(**{name: torch.tensor([encoded[name][number]]) for name in tokenizer.model_input_names})
        inside = [place for place, part in enumerate(window.sequence_ids) if part == 1]
        starts, ends = (
            dict(zip([0, *inside], logits[0, [0, *inside]].softmax(0).tolist(), strict=True))
            for logits in found.values()
        )
        spans += [
            (starts[first] * ends[last], window.offsets[first][0], window.offsets[last][1])
            for first in inside
            for last in inside
            if 0 <= last - first < 15
        ]
    score, start, end = max(spans)
    return {"text": context[start:end], "score": approx(score, abs=1e-4), "start": start, "end": end}


@on("pytorch", TRACED)
def test_question_answering(ship, backend, deal):
    model = save_wordpieces(saved("ForQuestionAnswering"), **tokenizer_settings(deal))
    records = [{"text": "is it good?", "text_pair": text} for text in TEXTS]
    predictor = ship(model, backend, records=records)
    original = transformers.AutoModelForQuestionAnswering.from_pretrained(model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    assert list(predictor(records)) == [best_span(original, tokenizer, *record.values()) for record in records]


@on("pytorch", TRACED)
def test_filling_a_mask(ship, backend, deal):
    model = save_wordpieces(saved("ForMaskedLM", vocab_size=53), **deal(clean_up_tokenization_spaces=[True, False]))
    masked = ["the [MASK] was good , really .", "[MASK] films"]
    pipeline = transformers.pipeline("fill-mask", model, top_k=1)
    assert list(ship(model, backend)(texts(masked))) == [{"text": pipeline(text)[0]["sequence"]} for text in masked]


@on("pytorch", "onnxruntime", "openvino")
def test_an_embedder(ship, backend, deal):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    model = save_wordpieces(saved(""), **tokenizer_settings(deal) | {"padding_side": "right"})
    lengths = deal(of=[{"do_lower_case": True, "max_seq_length": 20}, {"query_length": 9, "document_length": 30}])["of"]
    # test_sentence_settings.py pools by the last token.
    pooling = modules.Pooling(32, **deal(pooling_mode=["mean", "cls", "max"], include_prompt=[True, False]))
    layers = [modules.Transformer(model, **lengths), pooling, modules.Dense(32, 32), modules.Normalize()]
    settings = deal(
        # `passage` is never used: the library always has a `document`, if only an empty one.
        prompts=[{"query": "is it ", "passage": "a "}, {"query": "it ", "document": "the film ", "passage": "a "}],
        default_prompt_name=[None, "passage"],
        truncate_dim=[None, 20],
    )
    SentenceTransformer(modules=layers, device="cpu", **settings).save("e", create_model_card=False)
    predictor = ship("./e", backend, records=pairs())
    original = SentenceTransformer("e", device="cpu")
    ways = [
        ({}, original.encode),
        ({"role": "query"}, original.encode_query),
        ({"role": "passage"}, original.encode_document),
    ]
    # Each batch holds all three roles.
    found = predictor([{"text": text, **role} for text in TEXTS for role, _ in ways])
    expected = np.array([encode(text) for text in TEXTS for _, encode in ways])
    assert np.array([answer["embedding"] for answer in found]) == approx(expected, abs=1e-4)


@on("pytorch", TRACED, "openvino")
def test_a_reranker(ship, backend, deal):
    from sentence_transformers import CrossEncoder

    model = save_wordpieces(saved("ForSequenceClassification", num_labels=1), **tokenizer_settings(deal))
    settings = deal(
        activation_fn=[torch.nn.Identity(), torch.nn.Sigmoid(), torch.nn.Tanh()],
        max_length=[None, 19],
        default_prompt_name=[None, "ask"],
    )
    CrossEncoder(model, device="cpu", prompts={"ask": "is it "}, **settings).save("r", create_model_card=False)
    predictor = ship("./r", backend, records=pairs())
    original = CrossEncoder("r", device="cpu")
    expected = [float(original.predict(pair)) for pair in PAIRS]
    assert [answer["score"] for answer in predictor(pairs())] == approx(expected, abs=1e-4)


@on("pytorch", TRACED, "openvino")
def test_an_image_classifier(ship, backend, deal):
    from PIL import Image

    kind = deal(problem_type=[None, "multi_label_classification"])
    model = saved("ForImageClassification", "vit", num_labels=4, **kind)
    settings = deal(resample=[0, 2, 3], do_normalize=[True, False], image_mean=[0.5, 0.2])
    transformers.ViTImageProcessor(size={"height": 16, "width": 16}, **settings).save_pretrained(model)
    fractal = Image.effect_mandelbrot((40, 30), (-2, -1, 1, 1), 40)
    fractal.save("grey.png")
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.merge("RGB", [fractal, fractal.rotate(90), fractal.rotate(180)]).save("turned.jpg", exif=turned)
    records = [{"image": name} for name in ("grey.png", "turned.jpg")]
    pipeline = transformers.pipeline("image-classification", model)
    for record, answer in zip(records, ship(model, backend, records=records)(records), strict=True):
        top = pipeline(record["image"])[0]
        assert answer["label"] == top["label"]
        assert answer["score"] == approx(top["score"], abs=0.01)


def wav2vec2(head, deal, **settings):
    """With a frame for each 0.1 s, so that a long recording is quick."""
    layers = {"conv_dim": [8, 8], "conv_stride": [40, 40], "conv_kernel": [50, 45], "num_conv_pos_embedding_groups": 2}
    model = saved(head, "wav2vec2", num_conv_pos_embeddings=4, feat_extract_norm="layer", **layers, **settings)
    transformers.Wav2Vec2FeatureExtractor(
        return_attention_mask=True, **deal(do_normalize=[True, False])
    ).save_pretrained(model)
    return model


def noise(name, seconds):
    import soundfile

    wave = np.random.default_rng(0).normal(0, 0.2, int(seconds * 16_000)).astype(np.float32)
    soundfile.write(name, wave, 16_000, subtype="FLOAT")
    return {"audio": name}, wave


@on("pytorch", "openvino")
def test_an_audio_classifier(ship, backend, deal):
    model = wav2vec2("ForAudioClassification", deal, num_labels=3)
    records, waves = zip(*(noise(f"{seconds}.wav", seconds) for seconds in (0.5, 4, 1.3)), strict=True)
    pipeline = transformers.pipeline("audio-classification", model)
    expected = [top | {"score": approx(top["score"], abs=1e-4)} for top in (pipeline(wave)[0] for wave in waves)]
    assert list(ship(model, backend, records=records)(records)) == expected
    if backend == "openvino":  # Its reader needs transformers, which would bring PyTorch along.
        imported = predict("ship", "--check", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        assert "transformers.feature_extraction_utils" in imported
        assert "torch._C" not in imported


@on("pytorch", "onnxruntime")
def test_speech_recognition_by_letters(ship, backend, deal):
    model = wav2vec2("ForCTC", deal, vocab_size=7)
    letters = write("letters.json", json.dumps({letter: n for n, letter in enumerate(["<pad>", "<unk>", *"|ABCD"])}))
    transformers.Wav2Vec2CTCTokenizer(letters, **deal(do_lower_case=[True, False])).save_pretrained(model)
    records, waves = zip(*(noise(f"{seconds}.wav", seconds) for seconds in (2.03, 71.5, 0.6)), strict=True)
    pipeline = transformers.pipeline("automatic-speech-recognition", model)
    expected = [pipeline(wave, chunk_length_s=30 if len(wave) > 480_000 else 0) for wave in waves]
    assert len(expected[1]["text"]) > 100
    assert list(ship(model, backend, records=records)(records)) == expected
