"""Does what `decide` promises hold? The limit on the answers, on real examples.

python benchmarks/promise.py REVIEWS.csv PASSAGES.txt
The first has a column `text`, and the second one paragraph on each line. docs/performance.md names those that we used.
"""

import csv
import runpy
import sys
from pathlib import Path

import numpy as np
from common import DISTILBERT, MINILM, Targets, decide, scratch

from runner.models.checks.cases import Cases
from runner.models.checks.judges import TopClass
from runner.models.checks.retrieval import Neighbours
from runner.results.limits import Limits
from runner.results.report import Report
from runner.results.row import make_row
from runner.results.verdicts.proven import misses_on_answers
from runner.schema.examples import Case, Grading
from runner.status import Status

SPLITS = 200
# How far the limits lie from the true agreement.
ABOVE, BELOW = 0.0005, 0.01


def answers_of(model, file, quantization, texts):
    """Those of the folder that has this quantisation."""
    candidate = ["backend=onnxruntime", f"backend.quantization={quantization}", "batch_size=1", "threads=1"]
    folder = f"{file.stem}-{quantization}"
    decide(f"model={model}", f"inputs={file}", *candidate, "--min-agreement", "0", "--ship", folder)
    return list(runpy.run_path(f"{folder}/predict.py")["Predictor"]()({"text": text} for text in texts))


def judged(kind, pairs):
    judge = kind(Grading(""), Cases())
    for right, made in pairs:
        judge.add(Case(), right, made)
    metrics = judge.scores() | {"relative_error": 1.0}
    return make_row(Report("", {}, Status.OK, metrics=metrics, model={"examples": {"count": len(pairs)}}))


def share_shipped(rows, limit):
    return np.mean([not misses_on_answers([row], Limits(min_agreement=limit))[row] for row in rows])


def main():
    reviews, passages = (Path(name).resolve() for name in sys.argv[1:])
    with reviews.open(newline="", encoding="utf-8") as file:
        sentences = [row["text"] for row in csv.DictReader(file)]
    paragraphs = [line for line in passages.read_text("utf-8").splitlines() if line.strip()]
    targets, chance = Targets(), np.random.default_rng(0)
    with scratch():
        for name, model, file, texts, kind in (
            ("distilbert", DISTILBERT, reviews, sentences, TopClass),
            ("minilm", MINILM, passages, paragraphs, Neighbours),
        ):
            answers = [answers_of(model, file, quantization, texts) for quantization in ("none", "int8")]
            pairs = list(zip(*answers, strict=True))
            for count in (100, 400, 1000):
                # A text that is drawn twice would be its own nearest neighbour.
                draws = (chance.choice(len(pairs), count, replace=kind is TopClass) for _ in range(SPLITS))
                rows = [judged(kind, [pairs[number] for number in draw]) for draw in draws]
                truth = np.mean([row.agreement for row in rows])
                broken, kept = share_shipped(rows, truth + ABOVE), share_shipped(rows, truth - BELOW)
                targets.judge(
                    broken <= 0.05,
                    f"{name}, {count} examples, true agreement {truth:.2%}: int8 passes a limit just above that in "
                    f"{broken:.1%} of decisions, and one a point below in {kept:.0%}; at most 5% for the first",
                )
    targets.exit()


if __name__ == "__main__":
    main()
