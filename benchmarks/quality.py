"""Do eight real models run in float32 and int8 on three runtimes, each with a figure of its quality?

Name some of them, such as `embedder speech`, to run only those. The examples are model-written and model-labelled.
tests/models/test_real_models.py shows that each reference is what the model's own library answers.
"""

import itertools
import json
import subprocess
import sys
from pathlib import Path

from common import MINILM, RUNNER, SMOLLM, Targets, scratch
from PIL import Image

import runner
from runner.views.text import number

PEOPLE = ("Maria Lopez", "John Carter", "Aiko Tanaka", "Peter Novak", "Sara Haddad")
DEEDS = ("opened a bakery", "painted a bridge", "won a marathon", "lost a violin", "taught chemistry", "sold a boat")
PLACES = itertools.cycle(("Madrid", "Boston", "Osaka", "Prague", "Cairo", "Lima", "Oslo"))
FACTS = [(person, deed, place) for (person, deed), place in zip(itertools.product(PEOPLE, DEEDS), PLACES, strict=False)]
SENTENCES = [f"{person} {deed} in {place}." for person, deed, place in FACTS]
QUESTIONS = [f"In which city was it that {person.split()[0]} {deed}?" for person, deed, _ in FACTS]
OPINIONS = {"a joy to watch": 1, "not bad at all": 1, "slow, but worth it": 1, "dull": 0, "less than it promises": 0}
SPOKEN = (
    "The weather is very nice today.",
    "Please open the door and turn on the light.",
    "I would like a cup of coffee with milk.",
    "The train leaves early in the morning.",
    "She bought a new book for her brother.",
    "We are going to the market after lunch.",
)
GENERATE = ["scenario=generation", "scenario.new_tokens=8"]
FIGURES = ("agreement", "cosine_mean", "ndcg_at_10", "accuracy", "wer", "perplexity")


def lines(records):
    Path("val.jsonl").write_text("\n".join(map(json.dumps, records)))
    return "val.jsonl"


def pairs(first, second):
    return lines({first: question, second: text} for question, text in zip(QUESTIONS, SENTENCES, strict=True))


def candidates():
    asked = itertools.product(range(0, 30, 5), range(10))
    return lines({"query": QUESTIONS[row], "passage": SENTENCES[row - step], "label": not step} for row, step in asked)


def reviews():
    parts = ("plot", "cast", "ending", "music", "script", "film")
    return lines(
        {"text": f"The {part} is {words}.", "label": label} for part in parts for words, label in OPINIONS.items()
    )


def images():
    Path("images").mkdir()
    for step in range(10):
        bands = [Image.effect_mandelbrot((256, 256), (-2 + step / 8, -1, 1 - band / 3, 1), 40) for band in range(3)]
        Image.merge("RGB", bands).save(f"images/{step}.png")
    return "images"


def speech():
    Path("audio").mkdir()
    for step, sentence in enumerate(SPOKEN):
        subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", f"audio/{step}.wav", sentence], check=True)
        Path(f"audio/{step}.txt").write_text(sentence)
    return "audio"


def chats():
    return lines({"messages": [{"role": "user", "content": question}]} for question in QUESTIONS[::8])


# Each model, what writes its examples, and further arguments.
MODELS = {
    "embedder": (MINILM, lambda: pairs("query", "passage"), []),
    "reranker": ("cross-encoder/ms-marco-MiniLM-L6-v2", candidates, []),
    "classifier": ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", reviews, []),
    "entities": ("dslim/bert-base-NER", lambda: lines(SENTENCES), []),
    "questions": ("distilbert/distilbert-base-cased-distilled-squad", lambda: pairs("question", "context"), []),
    "images": ("google/vit-base-patch16-224", images, []),
    "speech": ("openai/whisper-tiny", speech, GENERATE),
    "chat": (SMOLLM, chats, GENERATE),
}
SWEEP = ["backend=pytorch,onnxruntime,openvino", "backend.quantization=none,int8", "output_dir=out", "cache_dir=cache"]
UNTIMED = ["baseline=none", "scenario.duration=0", "scenario.max_duration=0", "scenario.iterations=1"]
UNTIMED += ["scenario.warmup_runs=0", "hardware.isolation=off", "hardware.threads=1"]

targets = Targets()
for name in sys.argv[1:] or MODELS:
    model, write_examples, more = MODELS[name]
    with scratch():
        command = [*RUNNER, f"model={model}", f"inputs={write_examples()}", *SWEEP, *UNTIMED, *more, "-m"]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
        table = runner.load("out")
        for row in table.astype(object).where(table.notna(), None).to_dict("records"):
            figures = ", ".join(f"{key} {number(row[key])}" for key in FIGURES if row[key] is not None)
            label = f"{name} {row['backend']} {row['quantization']}"
            targets.judge(row["status"] == "ok" and bool(figures), f"{label}: {figures} {row['error'] or ''}")
targets.exit()
