"""Runs a shipped predict.py in a fresh process, and compares what it prints with what the measured model answers."""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from runner.codec import JsonObject, encode
from runner.errors import JobError
from runner.models.source import ModelSpec
from runner.processes.requests import Imports, Request, WorkerState
from runner.shipping import answers, readers
from runner.shipping.script import LABELS_FILE, SCRIPT_FILE, Interface
from runner.worker.files import INPUTS, Batches
from runner.worker.setup import model_imports

EXAMPLE_FILE = "example.jsonl"
# Image processors differ a little between their backends, and int8 can turn that into a few percent.
_CLOSE = 0.05
# The share of answers that near-ties may change. A generated text has many chances of one.
_NEAR_TIES, _NEAR_TIES_IN_TEXT = 0.02, 0.25


@dataclass(frozen=True)
class Tried:
    inputs: int
    same: int
    # False where they were made up.
    own_examples: bool
    # predict.py's arguments for a first try.
    example: list[str]

    @property
    def sentence(self) -> str:
        inputs = "your own inputs" if self.own_examples else "made-up inputs"
        count = f"{self.same:,} of {self.inputs:,}"
        return f"Tried on {inputs}, {SCRIPT_FILE} gave {count} answers as the measured model does."


@dataclass(frozen=True)
class TryScript(Request[Tried]):
    folder: Path
    interface: Interface
    spec: ModelSpec
    # The folder of the inputs, and the file of what the measured model made of them.
    prepared: Path
    answers: Path
    new_tokens: int

    @property
    def imports(self) -> Imports:
        return model_imports(self.spec)

    def run(self, worker: WorkerState) -> Tried:
        settings = self.interface.settings
        if (self.folder / LABELS_FILE).exists():
            settings = settings | {"labels": json.loads((self.folder / LABELS_FILE).read_bytes())}
        reader, answer = getattr(readers, self.interface.reader)(self.folder, settings), self.interface.answer
        batches, own = Batches(self.prepared / INPUTS), self._own_records()
        records, expected = list[JsonObject](), []
        for inputs, outputs in zip(batches, Batches(self.answers), strict=False):
            size = len(next(iter(inputs.values())))
            batch = own[len(records) :][:size] if own else [_as_record(inputs, row) for row in range(size)]
            known = reader.batch((batch * size)[:size]) | inputs if own else inputs
            known |= dict(zip(settings["outputs"], outputs.values(), strict=True))
            rows = ({name: array[row] for name, array in known.items()} for row in range(len(batch)))
            expected += [getattr(answers, answer)(_whole_tokens(row), reader, settings) for row in rows]
            records += batch
        printed = self._printed(records)
        agree = _starts_alike if self.new_tokens else _is_close
        differing = [pair for pair in zip(expected, printed, strict=True) if not agree(*pair)]
        if len(differing) > (_NEAR_TIES_IN_TEXT if self.new_tokens else _NEAR_TIES) * len(records):
            ours, theirs = (encode(found)[:120] for found in differing[0])
            raise JobError(
                f"{SCRIPT_FILE} answers {len(differing)} of {len(records)} inputs otherwise than the model that was "
                f"measured, such as {theirs} for {ours}."
            )
        return Tried(len(records), len(records) - len(differing), bool(own), self._example(records[0]))

    def _own_records(self) -> list[JsonObject]:
        from runner.models.load import load_model
        from runner.models.preprocessing import Preprocessing

        if self.spec.examples is None or self.interface.reader == "Arrays":
            return []
        rows = Preprocessing(load_model(self.spec, skeleton=True), self.spec, self.new_tokens).rows
        fields = ({**vars(row), "text_pair": row.pair} for row in rows)
        kept = ("text", "text_pair", "messages", "role", "image", "audio")
        return [{name: own[name] for name in kept if own[name]} for own in fields]

    def _printed(self, records: list[JsonObject]) -> list[JsonObject]:
        with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
            file.writelines(f"{encode(record)}\n" for record in records)
            file.flush()
            command = [sys.executable, "-B", str(self.folder / SCRIPT_FILE), "--jsonl", file.name]
            command += ["--max-new-tokens", str(self.new_tokens)] if self.new_tokens else []
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
        print(done.stderr, file=sys.stderr)
        if done.returncode:
            last = done.stderr.strip().rpartition("\n")[2][:300] or f"it exited with code {done.returncode}"
            raise JobError(f"{SCRIPT_FILE} fails: {last}")
        return [json.loads(line) for line in done.stdout.split("\n") if line.startswith("{")]

    def _example(self, record: JsonObject) -> list[str]:
        if file := record.get("image") or record.get("audio"):
            return [str(file)]
        if self.interface.reader in ("Images", "Recordings"):
            return ["FILE"]
        if self.interface.reader == "Arrays":
            if self.spec.examples:  # These arrays are the user's own, and must not be shipped.
                return ["--help"]
            (self.folder / EXAMPLE_FILE).write_text(encode(record) + "\n")
            return ["--jsonl", EXAMPLE_FILE]
        if self.new_tokens:
            return ["What is the capital of France?"]
        if "text_pair" in record or self.interface.answer == "answer_span":
            return ["Where is it?", "--pair", "It is in Lima."]
        return ["a fine film"]


def _as_record(inputs: dict[str, np.ndarray], row: int) -> JsonObject:
    return {"arrays": {name: array[row].tolist() for name, array in inputs.items()}}


def _whole_tokens(row: JsonObject) -> JsonObject:
    """llama-server leaves out a token that ends inside a character."""
    return row | {"tokens": row["tokens"][np.cumsum(row["tokens"] < 0) == 0]} if "tokens" in row else row


def _starts_alike(ours: JsonObject, theirs: JsonObject) -> bool:
    """The measured generation never ends early, and may stop inside a character."""
    shorter, longer = sorted((own["text"].rstrip("\ufffd") for own in (ours, theirs)), key=len)
    return longer.startswith(shorter) and bool(theirs["text"] or not ours["text"])


def _is_close(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(_is_close(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, str):
        return ours == theirs
    if isinstance(ours, list) and ours and isinstance(ours[0], dict):
        return len(ours) == len(theirs) and all(map(_is_close, ours, theirs))
    one, other = np.nan_to_num(np.array(ours, float)), np.nan_to_num(np.array(theirs, float))
    scale = max(float(np.linalg.norm(one)), 1.0 if one.ndim == 0 else 1e-6)
    return one.shape == other.shape and float(np.linalg.norm(one - other)) <= _CLOSE * scale
