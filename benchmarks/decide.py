"""What checking costs `decide`, and whether the p95 that it promises is that of its folder.

python benchmarks/decide.py sizes
python benchmarks/decide.py p95 FILE...
`sizes` runs DistilBERT on the reviews, each time from an empty cache. Each FILE has a text on each line, for MiniLM.
"""

import csv
import random
import runpy
import sys
import time
from pathlib import Path

import numpy as np
from common import DISTILBERT, MINILM, Targets, decide, scratch

REVIEWS = Path(__file__).resolve().parents[1] / "examples/reviews.csv"


def seconds_for(*arguments):
    start = time.monotonic()
    decide(f"model={DISTILBERT}", "--ship", "ship", *arguments)
    return time.monotonic() - start


def write_many_reviews(count):
    """Each is the first half of one review and the second of another, so that they are as long and all differ."""
    with REVIEWS.open(newline="", encoding="utf-8") as file:
        reviews, chance = [row["text"].split() for row in csv.DictReader(file)], random.Random(0)
    pairs = (chance.sample(reviews, 2) for _ in range(count))
    Path("many.txt").write_text("\n".join(" ".join(a[: len(a) // 2] + b[len(b) // 2 :]) for a, b in pairs), "utf-8")
    return "many.txt"


def sizes(targets):
    with scratch():
        few = seconds_for(f"inputs={REVIEWS}", "max_examples=400")
    with scratch():
        whole = seconds_for(f"inputs={REVIEWS}")
        targets.judge(whole <= 1.5 * few, f"2,049 reviews over 400: {whole:.0f} s / {few:.0f} s; at most 1.5")
        again = seconds_for(f"inputs={REVIEWS}", "--min-agreement", "0.98")
        targets.judge(again < 60, f"a looser limit, into the same folder: {again:.0f} s; under a minute")
    with scratch():
        many = seconds_for(f"inputs={write_many_reviews(20_000)}")
        targets.judge(many <= 1.5 * few, f"20,000 reviews over 400: {many:.0f} s / {few:.0f} s; at most 1.5")


def p95(files, targets):
    candidate = ("backend=openvino", "quantization=none", "dtype=float32", "batch_size=1", "threads=1")
    with scratch():
        for file in files:
            job = (f"model={MINILM}", f"inputs={file}", *candidate, "--max-p95-ms", "1000", "--ship", file.stem)
            promised = decide(*job).p95_ms
            predictor, seconds = runpy.run_path(f"{file.stem}/predict.py")["Predictor"](), []
            for text in filter(str.strip, file.read_text("utf-8").splitlines()):
                start = time.perf_counter()
                list(predictor([{"text": text}]))
                seconds.append(time.perf_counter() - start)
            real = np.percentile(seconds, 95) * 1e3
            figure = f"{file.name}: the promised p95 is {promised:.3g} ms, and that of predict.py {real:.3g}"
            targets.judge(abs(promised / real - 1) <= 0.1, f"{figure}; within 10%")


if __name__ == "__main__":
    all_targets = Targets()
    if sys.argv[1] == "sizes":
        sizes(all_targets)
    else:
        p95([Path(name).resolve() for name in sys.argv[2:]], all_targets)
    all_targets.exit()
