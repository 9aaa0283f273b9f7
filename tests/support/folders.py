"""Shipping a folder as users do, and using it."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

from tests.support.running import QUICK, write
from tests.support.tiny import WORDS

BATCH = "scenario.input_shapes.batch_size"
SUBWORDS = ["Good", "Film", "##s", "##ly", "##ing", *"$,.:/-?0123456789", *(f"##{digit}" for digit in range(10))]


def decide_one(cli, cache_dir, model, backend, *arguments, records=None, generates=False, folder="ship"):
    """`decide` with one candidate."""
    scenario = "scenario: generation\nscenario.new_tokens: 6\n" if generates else ""
    write("sweeps/one.yaml", f"{scenario}backend: {backend}\n{BATCH}: {1 if generates else 3}\n")
    inputs = [f"inputs={write('val.jsonl', as_lines(records))}"] if records else []
    job = (f"model={model}", *inputs, "sweep=one", "scenario.iterations=1", "hardware.threads=1", *arguments)
    return cli(
        "decide", *QUICK, "output_dir=out", f"cache_dir={cache_dir}", *job, "--min-agreement", "0", "--ship", folder
    )


def as_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def load(folder, **options):
    """Its Predictor, in this process."""
    return runpy.run_path(str(Path(folder, "predict.py")))["Predictor"](**options)


def predict(folder, *arguments, env=None, before=(), **options):
    """Its script, in a process of its own. `answers` holds what it printed."""
    command = [*before, sys.executable, Path(folder, "predict.py"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), **options)
    assert "Traceback" not in done.stderr, done.stderr
    done.answers = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    return done


def save_wordpieces(folder, **settings):
    """A BERT tokenizer, which has special tokens, token types, subwords and letter case."""
    import transformers

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *SUBWORDS]
    transformers.BertTokenizer({piece: number for number, piece in enumerate(pieces)}, **settings).save_pretrained(
        folder
    )
    return folder
