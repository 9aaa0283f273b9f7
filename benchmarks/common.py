"""What the benchmarks share. Each prints its figures beside their targets, and exits with 1 if one is missed."""

import contextlib
import csv
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from runner.privacy import switch_off_telemetry
from runner.results.report import read_report
from runner.results.row import make_row

switch_off_telemetry()

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
RUNNER = [sys.executable, "-m", "runner"]


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield Path(folder)


def run(*arguments, output="out"):
    subprocess.run(
        [*RUNNER, *arguments, f"output_dir={output}", "cache_dir=cache"], check=True, stdout=subprocess.DEVNULL
    )
    return reports(output)


def decide(*arguments):
    """Prints its answer, and returns the winner's row."""
    command = [*RUNNER, "decide", *arguments, "output_dir=out", "cache_dir=cache", "--json"]
    [choice] = json.loads(subprocess.check_output(command))["choices"]
    print(choice["reason"], flush=True)
    return make_row(read_report(Path(choice["path"], "report.json")))


def reviews(count):
    """Writes made-up film reviews of one to three clauses, labelled by the last, and returns the file's name."""
    parts = [
        "plot",
        "cast",
        "ending",
        "music",
        "script",
        "film",
        "camera work",
        "second half",
        "lead actor",
        "dialogue",
    ]
    words = (
        ["dull", "less than it promises", "a mess", "hard to sit through", "thin", "far too long", "hardly funny"],
        ["a joy", "not bad at all", "slow, but worth it", "sharp", "full of life", "quietly moving", "very clever"],
    )
    chance, rows = random.Random(0), {}
    while len(rows) < count:
        labels = chance.choices((0, 1), k=chance.randint(1, 3))
        clauses = [f"the {chance.choice(parts)} is {chance.choice(words[label])}" for label in labels]
        rows[chance.choice((", and ", ", but ", "; ")).join(clauses) + "."] = labels[-1]
    with Path("reviews.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows.items()])
    return "reviews.csv"


def tags(count):
    """The argument that makes a sweep repeat its job."""
    return f"tag={','.join(map(str, range(count)))}"


def reports(output):
    return [json.loads(path.read_text()) for path in sorted(Path(output).glob("*/report.json"))]


class Targets:
    def __init__(self):
        self.missed = 0

    def judge(self, met, figure):
        self.missed += not met
        print(f"{'met   ' if met else 'MISSED'}  {figure}", flush=True)

    def exit(self):
        sys.exit(1 if self.missed else 0)
