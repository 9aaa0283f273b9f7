"""A shipped predict.py answers as the model's own library does."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from runner.shipping import answers
from tests.engines.conftest import save_chat_model
from tests.support.running import QUICK, write
from tests.support.tiny import sentences, tiny, with_tokenizer

pytestmark = pytest.mark.slow
TEXTS = ["a very dull plot but it really is not bad", "good", "the film was fine"]


def saved(run, model, *arguments):
    result = run(model, "backend=openvino", "hardware.threads=1", "save_model=true", *arguments)
    result.assert_ok(1)
    assert f"Model:   out/{result.row()['job']}/model" in result.out
    return result.file("model")


def predict(folder, *arguments):
    done = subprocess.run([sys.executable, folder / "predict.py", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_classifier_has_its_labels_and_a_bad_input_gets_one_line(run):
    import transformers

    model = with_tokenizer(tiny("bert", "ForSequenceClassification", id2label={0: "bad'\n", 1: "good", 2: "¿?"}))
    folder = saved(run, model)
    expected = transformers.pipeline("text-classification", model.removeprefix("model="))(TEXTS)
    assert predict(folder, *TEXTS) == [own | {"score": pytest.approx(own["score"], abs=1e-4)} for own in expected]
    done = subprocess.run(
        [sys.executable, folder / "predict.py", "--jsonl", write("bad.jsonl", "{")], capture_output=True
    )
    assert (done.returncode, done.stderr.startswith(b"Error:"), b"Traceback" in done.stderr) == (1, True, False)


def test_an_embedder_pools_as_its_library_does(run):
    from sentence_transformers import SentenceTransformer

    plain = with_tokenizer(tiny("bert", "")).removeprefix("model=")
    embedder = SentenceTransformer(plain, prompts={"query": "it is "}, default_prompt_name="query")
    embedder[1].include_prompt = False
    embedder.save("embedder")
    write("val.txt", "\n".join(sentences(3)))
    found = predict(saved(run, "model=./embedder", "inputs=val.txt"), *TEXTS)
    assert np.array([own["embedding"] for own in found]) == pytest.approx(embedder.encode(TEXTS), abs=1e-4)


def test_an_image_goes_through_the_models_processor(run):
    import transformers
    from PIL import Image

    model = tiny("vit", "ForImageClassification")
    transformers.ViTImageProcessor(size={"height": 16, "width": 16}).save_pretrained(model.removeprefix("model="))
    Image.effect_mandelbrot((40, 30), (-2, -1, 1, 1), 40).save("one.png")
    expected = transformers.pipeline("image-classification", model.removeprefix("model="))("one.png")[0]
    [found] = predict(saved(run, model), "one.png")
    assert found == expected | {"score": pytest.approx(expected["score"], abs=0.02)}


@pytest.mark.parametrize("backend", ["pytorch", "llamacpp", "openvino-genai", "onnxruntime-genai"])
def test_a_chat_model_ships_on_each_engine(cli, cache_dir, backend):
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(save_chat_model(Path("chat")))
    # While it is timed, ONNX Runtime GenAI may not choose one of the last tokens. In a real model they are rare.
    model.lm_head.weight.data[-8:] = 0
    model.save_pretrained("chat")
    write("chats.jsonl", "\n".join(json.dumps({"messages": [{"role": "user", "content": text}]}) for text in TEXTS))
    write("sweeps/one.yaml", f"scenario: generation\nbackend: {backend}\nscenario.input_shapes.batch_size: 1")
    job = ("model=./chat", "inputs=chats.jsonl", "sweep=one", "scenario.new_tokens=4", "scenario.iterations=1")
    result = cli(
        "decide", *QUICK, *job, "hardware.threads=1", "output_dir=out", f"cache_dir={cache_dir}", "--ship", "ship"
    )
    if "There is no llama-server" in " ".join(result.out.split()):
        pytest.skip("needs llama-server on the PATH: run scripts/setup-llamacpp")
    assert (result.code, "gave 3 of 3 answers" in " ".join(result.out.split())) == (0, True), result.out + result.err


class Reader:
    def words(self, tokens):
        return " ".join(map(str, tokens))


@pytest.mark.parametrize(
    ("answer", "row", "expected"),
    [
        ("label_set", {"logits": [0.0, 99.0]}, {"label": "b", "score": 1.0, "labels": {"b": 1.0}}),
        ("one_score", {"logits": [2.5]}, {"score": 2.5}),
        ("embedding", {"out": [[1.0], [3.0], [9.0]], "attention_mask": [1, 1, 0]}, {"embedding": [2.0]}),
        ("masked_words", {"logits": [[0, 9], [9, 0], [0, 9]]}, {"text": "5 0 7"}),
        ("heard_letters", {"logits": [[0, 9], [0, 9], [9, 0], [0, 9]]}, {"text": "1 1"}),
        ("generated_text", {"tokens": [2, 8, 2, 9]}, {"text": "2 8"}),
        (
            "answer_span",
            {"start_logits": [9.0, 8, -99], "end_logits": [9.0, -99, 8], "context": [0, 1, 1]},
            {"text": "6 7", "score": 1.0},
        ),
        (
            "token_labels",
            {"logits": [[0, 0], [0, 99], [0, 0]], "context": [0, 1, 0]},
            {"tokens": [{"text": "6", "label": "b", "score": 1.0}]},
        ),
    ],
)
def test_each_kind_of_answer(answer, row, expected):
    arrays = {
        name: np.array(own) for name, own in ({"input_ids": [5, 6, 7], "attention_mask": [1, 1, 1]} | row).items()
    }
    settings = {"labels": ["a", "b"], "outputs": ["out"], "mask_id": 6, "blank_id": 0, "ends": [2]}
    assert getattr(answers, answer)(arrays, Reader(), settings) == expected
