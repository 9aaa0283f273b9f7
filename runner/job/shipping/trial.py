"""Tries a folder before it is shipped: in a fresh process, against the measured model and the model's own library."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from runner.codec import JsonObject, decode, encode
from runner.errors import JobError
from runner.job.shipping.script import SCRIPT_FILE
from runner.job.worker.setup import ModelRequest
from runner.machine.processes.requests import Request, WorkerState
from runner.models.checks.same_answer import is_same_answer
from runner.models.source import ModelSpec
from runner.pipeline.self_check import EXAMPLE_FILE, neutral_records
from runner.pipeline.settings import Settings
from runner.schema.examples import Example

# The two processes run the same kernels on the same batches, but a GPU need not add in the same order twice.
_CLOSE = 0.01
# The share of answers that near-ties may change. A generated text has many chances of one.
_NEAR_TIES, _NEAR_TIES_IN_TEXT = 0.02, 0.25
# The library generates slowly, so it is asked this many times.
_GENERATIONS = 4


@dataclass(frozen=True)
class Trial:
    records: list[JsonObject]
    # False where they were made up.
    has_users_examples: bool
    # What the library generates for the first records. An answer is empty where it cannot be asked.
    generated: list[JsonObject]


@dataclass(frozen=True)
class Tried:
    inputs: int
    same: int
    has_users_examples: bool
    # predict.py's arguments for a first try.
    example: list[str]
    # Of the texts that the library has generated too: how many, and how many are the same.
    generated: int = 0
    generated_alike: int = 0
    new_tokens: int | None = None

    @property
    def sentence(self) -> str:
        inputs = "your own inputs" if self.has_users_examples else "made-up inputs"
        count = f"{self.same:,} of {self.inputs:,}"
        sentence = f"Tried on {inputs}, {SCRIPT_FILE} gave {count} answers as the measured model does."
        if not self.generated:
            return sentence
        alike = f"{self.generated_alike} of {self.generated}"
        return (
            f"{sentence} Over their first {self.new_tokens} tokens, {alike} were word for word those of transformers."
        )


@dataclass(frozen=True)
class PlanTrial(ModelRequest[Trial]):
    """Chooses the records. It raises Unsupported if the library reads or answers them otherwise than the pipeline."""

    folder: Path
    # Whether PyTorch can run the original.
    has_original: bool
    changes: JsonObject
    new_tokens: int | None

    def run(self, worker: WorkerState) -> Trial:
        from runner.models import reference
        from runner.models.library_answers import Library
        from runner.models.load import load_model
        from runner.pipeline.readers import open_reader

        settings = Settings.load(self.folder)
        given = _users_records(self.spec, settings)
        records = given or self._made_up_records(settings)
        # The job's check has confirmed the answers to the user's examples, but not what is generated from them.
        if not self.has_original or settings.reader.kind == "arrays" or (given and not settings.generation):
            return Trial(records, bool(given), [])
        if settings.generation:  # As --max-new-tokens does, this replaces the model's own limit.
            config = settings.generation.config | {"max_new_tokens": self.new_tokens}
            settings = replace(settings, generation=replace(settings.generation, config=config))
        library, reader = Library(load_model(self.spec), self.spec, settings), open_reader(self.folder, settings)
        if not settings.generation:
            reference.confirm_answers(library, reader, records)
            return Trial(records, False, [])
        asked = records[:_GENERATIONS]
        reference.confirm_tokens(library, reader, {f"input {n}": record for n, record in enumerate(asked, 1)})
        return Trial(
            records, bool(given), list(reference.generated(library, reader, asked, self.changes, self.new_tokens))
        )

    def _made_up_records(self, settings: Settings) -> list[JsonObject]:
        """For texts also a chat, or a text that is too long."""
        records, text = [json.loads(encode(record)) for record in neutral_records(self.folder)], settings.reader.text
        if text is None or settings.reader.kind != "texts":
            return records
        if settings.generation:
            return [*records, {"text": records[0]["prompt"]}]
        last_field = list(records[0])[-1]
        words = " ".join(record["text"] for record in records)
        repeats = min(text.max_length or 0, 1024) // 20 + 1
        return [*records, records[0] | {last_field: " ".join([words] * repeats)}]


@dataclass(frozen=True)
class ListRecords(ModelRequest[list[JsonObject]]):
    folder: Path

    def run(self, worker: WorkerState) -> list[JsonObject]:
        return _users_records(self.spec, Settings.load(self.folder))


def _users_records(spec: ModelSpec, settings: Settings) -> list[JsonObject]:
    from runner.models.case_builder import record_of

    reader = settings.reader
    if spec.examples is None or reader.kind == "arrays":
        return []
    lines = Path(spec.examples["chosen"]).read_bytes().splitlines()
    examples = [decode(Example, json.loads(line)) for line in lines]
    if reader.text and reader.text.pair == "refused" and any(example.pair for example in examples):
        queries = [Example("", example.text, role="query") for example in examples]
        examples = queries + [Example("", example.pair, role="passage") for example in examples if example.pair]
    return [dict(record_of(example, reader.kind, generates=reader.generates)) for example in examples]


@dataclass(frozen=True)
class RunScript(Request[list[JsonObject]]):
    folder: Path
    records: list[JsonObject]
    max_new_tokens: int | None
    variables: dict[str, str]
    has_time_limit = False

    def run(self, worker: WorkerState) -> list[JsonObject]:
        command = [sys.executable, "-B", str(self.folder / SCRIPT_FILE), "--jsonl", "-"]
        if self.max_new_tokens:
            command += ["--max-new-tokens", str(self.max_new_tokens)]
        # A file and no pipe, so that each batch is full.
        with tempfile.TemporaryFile("w+") as file:
            file.writelines(f"{encode(record)}\n" for record in self.records)
            file.seek(0)
            done = subprocess.run(
                command, stdin=file, capture_output=True, text=True, errors="replace", env=os.environ | self.variables
            )
        print(done.stderr, file=sys.stderr)
        if done.returncode:
            last = done.stderr.strip().rpartition("\n")[2][:300] or f"it exited with code {done.returncode}"
            raise JobError(f"{SCRIPT_FILE} fails: {last}")
        return [json.loads(line) for line in done.stdout.split("\n") if line.startswith("{")]


def judge_trial(
    trial: Trial, measured: list[JsonObject], printed: list[JsonObject], settings: Settings, *, is_exact: bool
) -> Tried:
    """Raises JobError. A model that `is_exact` has the original's numbers, so it must write the library's texts."""
    allowed = _NEAR_TIES_IN_TEXT if settings.generation else _NEAR_TIES
    same = _count_alike(list(zip(measured, printed, strict=True)), allowed, "the model that was measured")
    texts = [(right, {"text": found["text"]}) for right, found in zip(trial.generated, printed, strict=False) if right]
    alike = _count_alike(texts, allowed if is_exact else 1, "transformers' generate")
    return Tried(len(printed), same, trial.has_users_examples, _first_try(trial, settings), len(texts), alike)


def _count_alike(pairs: list[tuple[Any, Any]], allowed: float, other: str) -> int:
    differing = [pair for pair in pairs if not is_same_answer(*pair, _CLOSE)]
    if len(differing) > allowed * len(pairs):
        theirs, ours = (encode(answer)[:120] for answer in differing[0])
        raise JobError(
            f"{SCRIPT_FILE} answers {len(differing)} of {len(pairs)} inputs otherwise than {other}, such as {ours} "
            f"for {theirs}."
        )
    return len(pairs) - len(differing)


def _first_try(trial: Trial, settings: Settings) -> list[str]:
    reader, record = settings.reader, trial.records[0]
    if reader.kind in ("images", "recordings"):
        return [str(record.get("image") or record["audio"]) if trial.has_users_examples else "FILE"]
    if reader.kind != "texts":
        return ["--jsonl", EXAMPLE_FILE] if reader.kind == "arrays" else ["--help"]
    if reader.generates:
        return ["What is the capital of France?"]
    if "text_pair" in record:
        return ["Where is it?", "--pair", "It is in Lima."]
    return ["a fine film"]
