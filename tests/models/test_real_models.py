"""On real models, our reference is what the model's own library answers. benchmarks/quality.py runs every backend."""

import json
import shutil

import numpy as np
import pytest
import soundfile
import torch
import transformers
from scipy.signal import resample_poly

from runner.checks.cases import Cases
from tests.support.prepared import Prepared
from tests.support.running import write
from tests.support.sounds import speak

pytestmark = pytest.mark.hub

TEXTS = [
    "Angela Merkel opened a fine museum in Berlin.",
    "The plot is dull.",
    "Nothing that Google makes in Paris lasts.",
]
QUESTION = "Who opened a museum?"
SPOKEN = ["The weather is very nice today.", "Please open the door and turn on the light."]


@pytest.fixture
def prepared(run):
    def call(model, records, *more):
        inputs = records if isinstance(records, str) else write("val.jsonl", "\n".join(map(json.dumps, records)))
        result = run(f"model={model}", f"inputs={inputs}", "cache_dir=cache", "scenario.iterations=1", *more)
        assert set(result.statuses) == {"ok"}, result.out
        assert {row["agreement"] for row in result.rows} == {"1.0"}
        return Prepared()

    return call


def softmax(logits):
    return torch.tensor(np.array(logits)).softmax(-1).numpy()


def test_an_embedder(prepared):
    from sentence_transformers import SentenceTransformer

    name, texts = "sentence-transformers/all-MiniLM-L6-v2", [*TEXTS, "long " * 400]
    expected = SentenceTransformer(name, device="cpu").encode(texts)
    assert prepared(name, texts).matrix("sentence_embedding") == pytest.approx(expected, abs=1e-5)


def test_a_reranker(prepared):
    from sentence_transformers import CrossEncoder

    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    expected = CrossEncoder(name, device="cpu").predict([(QUESTION, text) for text in TEXTS])
    found = prepared(name, [{"query": QUESTION, "passage": text} for text in TEXTS])
    assert found.matrix("logits")[:, 0] == pytest.approx(expected, abs=1e-4)


def test_a_text_classifier(prepared):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    expected = [own["score"] for own in transformers.pipeline("text-classification", name)(TEXTS)]
    assert softmax(prepared(name, TEXTS).answers("logits")).max(1) == pytest.approx(expected, abs=1e-5)


def test_a_token_classifier(prepared):
    pipeline = transformers.pipeline("token-classification", name := "dslim/bert-base-NER", ignore_labels=[])
    for (tops, _), expected in zip(prepared(name, TEXTS).answers("@decisions"), pipeline(TEXTS), strict=True):
        assert [pipeline.model.config.id2label[top] for top in tops[tops >= 0][1:-1]] == [
            own["entity"] for own in expected
        ]


def test_a_question_answerer(prepared):
    """transformers 5 has no pipeline for it, so the model is called as its card shows."""
    name = "distilbert/distilbert-base-cased-distilled-squad"
    model, tokenizer = (
        kind.from_pretrained(name) for kind in (transformers.AutoModelForQuestionAnswering, transformers.AutoTokenizer)
    )
    with torch.no_grad():
        expected = model(**tokenizer(QUESTION, TEXTS[0], return_tensors="pt"))
    found = prepared(name, [{"question": QUESTION, "context": TEXTS[0]}])
    assert found.answers("start_logits")[0] == pytest.approx(expected.start_logits[0].numpy(), abs=1e-4)
    [span] = found.answers("@decisions")
    assert Cases(found.folder).words(span[2:][span[2:] >= 0]) == "Angela Merkel"


def test_an_image_classifier(prepared):
    from PIL import Image

    name, file = "google/vit-base-patch16-224", write("images/fractal.png", "")
    Image.effect_mandelbrot((320, 240), (-2, -1, 1, 1), 50).save(file)
    expected = [own["score"] for own in transformers.pipeline("image-classification", name)(str(file))]
    assert np.sort(softmax(prepared(name, "images").answers("logits"))[0])[:-6:-1] == pytest.approx(expected, abs=1e-5)


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng on the PATH")
def test_a_speech_model(prepared):
    pipeline = transformers.pipeline("automatic-speech-recognition", name := "openai/whisper-tiny")
    waves = [resample_poly(soundfile.read(file, dtype="float32")[0], 320, 441) for file in speak("audio", SPOKEN)]
    expected = [pipeline(wave, generate_kwargs={"num_beams": 1})["text"].strip() for wave in waves]
    found = prepared(name, "audio", "scenario=generation", "scenario.new_tokens=4", "backend=pytorch,openvino")
    assert [Cases(found.folder).words(tokens[tokens >= 0]) for tokens in found.answers("@decisions")] == expected


def test_a_chat_model(prepared):
    pipeline = transformers.pipeline("text-generation", name := "HuggingFaceTB/SmolLM2-135M-Instruct", dtype="float32")
    chat = [{"role": "user", "content": "What is the capital of France?"}]
    [expected] = pipeline(chat, max_new_tokens=6, do_sample=False, return_tensors=True)
    found = prepared(
        name, [{"messages": chat}], "scenario=generation", "scenario.new_tokens=6", "scenario.input_shapes.batch_size=1"
    )
    assert found.tokens()[0] + found.answers("greedy")[0].tolist() == expected["generated_token_ids"]
