"""On real models, our reference is what the model's own library answers."""

import json
import shutil

import numpy as np
import pytest
import soundfile
import torch
import transformers
from scipy.signal import resample_poly

from tests.support.prepared import Prepared
from tests.support.running import write
from tests.support.sounds import speak

pytestmark = pytest.mark.hub

TEXTS = [
    "Angela Merkel opened a fine museum in Berlin.",
    "The plot is dull.",
    "Nothing that Google makes in Paris lasts.",
]
# Beyond 512 tokens.
LONG = "It rains. " * 180 + TEXTS[0]
QUESTION = "Who opened a museum?"
BRIEF = ("scenario.iterations=1", "scenario.warmup_runs=0", "hardware.threads=1")
SPOKEN = "Please open the door and turn on the light."


@pytest.fixture
def prepared(run):
    def call(model, records, *more):
        inputs = records if isinstance(records, str) else write("val.jsonl", "\n".join(map(json.dumps, records)))
        result = run(f"model={model}", f"inputs={inputs}", "cache_dir=cache", *BRIEF, *more)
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
    expected = [answer["score"] for answer in transformers.pipeline("text-classification", name)(TEXTS)]
    assert softmax(prepared(name, TEXTS).answers("logits")).max(1) == pytest.approx(expected, abs=1e-5)


def test_a_token_classifier(prepared):
    pipeline = transformers.pipeline("token-classification", name := "dslim/bert-base-NER", ignore_labels=[])
    texts = [*TEXTS, "Ferries sail to Ærøskøbing 🚢 from Tórshavn."]
    *answers, long = prepared(name, [*texts, LONG], "scenario.input_shapes.batch_size=1").right_answers()
    for answer, expected in zip(answers, pipeline(texts), strict=True):
        assert [token["label"] for token in answer["tokens"]] == [token["entity"] for token in expected]
    grouped = transformers.pipeline("token-classification", name, aggregation_strategy="simple", stride=128)
    for answer, text in ((answers[-1], texts[-1]), (long, LONG)):
        assert [one["text"] for one in answer["entities"]] == [text[one["start"] : one["end"]] for one in grouped(text)]
    assert "".join(one["text"] for one in answers[-1]["entities"]).endswith("Tórshavn")
    assert long["entities"][-1]["text"] == "Berlin"


def test_a_question_answerer(prepared):
    """transformers 5 has no pipeline for it, so the model is called as its card shows."""
    name = "distilbert/distilbert-base-cased-distilled-squad"
    model, tokenizer = (
        kind.from_pretrained(name) for kind in (transformers.AutoModelForQuestionAnswering, transformers.AutoTokenizer)
    )
    with torch.no_grad():
        expected = model(**tokenizer(QUESTION, TEXTS[0], return_tensors="pt"))
    bill = "Invoice KX-204/B was sent at 07:45. The total is $1,249.50, due in March."
    asked = [(QUESTION, TEXTS[0]), (QUESTION, LONG)]
    asked += [
        (question, bill) for question in ("What is the total?", "What is the invoice number?", "When was it sent?")
    ]
    records = [{"question": question, "context": context} for question, context in asked]
    answers = prepared(name, records).right_answers()
    assert [one["text"] for one in answers] == ["Angela Merkel", "Angela Merkel", "$1,249.50", "KX-204/B", "07:45"]
    assert answers[1]["start"] == 1800
    assert answers[1]["end"] == 1813
    found = prepared(name, records[:1])
    assert found.answers("start_logits")[0] == pytest.approx(expected.start_logits[0].numpy(), abs=1e-4)


def test_an_image_classifier(prepared):
    from PIL import Image

    name, file = "google/vit-base-patch16-224", write("images/fractal.png", "")
    Image.effect_mandelbrot((320, 240), (-2, -1, 1, 1), 50).save(file)
    expected, found = transformers.pipeline("image-classification", name)(str(file)), prepared(name, "images")
    assert found.right_answers() == [expected[0] | {"score": pytest.approx(expected[0]["score"], abs=1e-5)}]
    # A shipped folder needs no PyTorch, so its inputs come from the twin of that processor which is built on Pillow.
    twin = transformers.pipeline(
        "image-classification", name, image_processor=transformers.ViTImageProcessorPil.from_pretrained(name)
    )
    scores = [answer["score"] for answer in twin(str(file))]
    assert np.sort(softmax(found.answers("logits"))[0])[:-6:-1] == pytest.approx(scores, abs=1e-5)


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng on the PATH")
def test_a_speech_model(prepared):
    pipeline = transformers.pipeline("automatic-speech-recognition", name := "openai/whisper-tiny")
    long = " ".join(f"On day {day} we walked to the river and counted the boats." for day in range(1, 10))
    waves = [
        resample_poly(soundfile.read(file, dtype="float32")[0], 320, 441) for file in speak("audio", [SPOKEN, long])
    ]
    assert len(waves[-1]) > 32 * 16_000
    greedy = {"generate_kwargs": {"num_beams": 1}}
    expected = [pipeline(wave, return_timestamps=len(wave) > 480_000, **greedy)["text"] for wave in waves]
    found = prepared(name, "audio", "scenario=generation", "scenario.new_tokens=4")
    assert [answer["text"] for answer in found.right_answers()] == expected


def test_a_chat_model(prepared):
    pipeline = transformers.pipeline("text-generation", name := "HuggingFaceTB/SmolLM2-135M-Instruct", dtype="float32")
    chat = [{"role": "user", "content": "What is the capital of France?"}]
    [expected] = pipeline(chat, max_new_tokens=6, do_sample=False, return_tensors=True)
    found = prepared(
        name, [{"messages": chat}], "scenario=generation", "scenario.new_tokens=6", "scenario.input_shapes.batch_size=1"
    )
    assert found.tokens()[0] + found.answers("greedy")[0].tolist() == expected["generated_token_ids"]
