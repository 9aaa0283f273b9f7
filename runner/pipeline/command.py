"""The command line of a shipped folder."""

import argparse
import gc
import json
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from runner.pipeline.libraries import import_as_required
from runner.pipeline.lines import Line, parse, read_bursts
from runner.pipeline.predictor import FOLDER, Predictor
from runner.pipeline.records import Answer, InputError, ModelError, Record

_QUIET = {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_VERBOSITY": "error", "TRANSFORMERS_NO_ADVISORY_WARNINGS": "1"}
_SAMPLING = ("sample", "temperature", "top_k", "top_p", "seed")
_FIELDS = {"images": "image", "recordings": "audio", "texts with images": "image"}


def main() -> int:
    parser = _parser()
    given = parser.parse_intermixed_args()
    if [bool(given.inputs), given.jsonl is not None, given.check].count(True) != 1:
        parser.error("give one of INPUT..., --jsonl FILE and --check")
    be_quiet()
    try:
        bursts = None if given.jsonl is None else read_bursts(_open(given.jsonl))
        with load_alone(given.threads, given.max_new_tokens, thorough=given.check) as predictor:
            if given.check:
                found = f"{predictor.difference:.2g}, and {predictor.expected.tolerance:g} is allowed"
                print(f"OK: the files are whole, and the outputs are those that were measured. They differ by {found}.")
                return 0
            arguments = [(number, _record(predictor, text)) for number, text in enumerate(given.inputs, 1)]
            failures = sum(_answer(predictor, burst, given) for burst in bursts or [arguments])
            return 1 if failures else 0
    except BrokenPipeError:  # As after `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ModelError, OSError, ValueError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def be_quiet() -> None:
    os.environ.update({name: value for name, value in _QUIET.items() if name not in os.environ})


def load_alone(threads: int | None, max_new_tokens: int | None = None, *, thorough: bool = False) -> Predictor:
    """For a process that does nothing else."""
    # Imports allocate much and free little, so collecting garbage during them, or at the exit, only costs time.
    gc.disable()
    try:
        import_as_required(FOLDER)
        return Predictor(threads, max_new_tokens, thorough=thorough)
    finally:
        gc.freeze()
        gc.enable()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Prints a line of JSON for each input. README.md has their forms.")
    add = parser.add_argument
    add("inputs", nargs="*", metavar="INPUT", help="a text, an image or audio file, or a JSON object of arrays")
    add("--pair", metavar="TEXT", help="the second text for each input, such as a question's context")
    add("--jsonl", metavar="FILE", help="one record on each line; - is standard input")
    add("--check", action="store_true", help="only check that this machine gives the answers that were measured")
    add("--threads", type=int, metavar="N", help="in place of the number that was measured")
    add = parser.add_argument_group("for a model that generates").add_argument
    add("--max-new-tokens", type=int, metavar="N", help="in place of the model's own limit")
    add("--stream", action="store_true", help="print each piece of the text as it is written")
    add("--sample", action="store_true", help="draw tokens by the model's own settings; each flag below implies it")
    add("--temperature", type=float, metavar="T")
    add("--top-k", type=int, metavar="K")
    add("--top-p", type=float, metavar="P")
    add("--seed", type=int, metavar="N")
    return parser


def _open(name: str) -> Any:
    # Not sys.stdin, whose lock a thread that waits for a line would still hold when Python ends.
    return open(0 if name == "-" else name, "rb", closefd=name != "-")


def _record(predictor: Predictor, argument: str) -> Record | InputError:
    if (kind := predictor.settings.reader.kind) != "arrays":
        return {_FIELDS.get(kind, "text"): argument}
    arrays = parse(argument)
    return arrays if isinstance(arrays, InputError) else {"arrays": arrays}


def _answer(predictor: Predictor, lines: Iterable[Line], given: argparse.Namespace) -> bool:
    """Returns whether any had no answer. Each of those gets a line too, so that the output stays in step."""
    numbers, failed = deque[int](), False
    sampling = {name: getattr(given, name) for name in _SAMPLING}

    def records() -> Iterator[Record | InputError]:
        for number, record in lines:
            numbers.append(number)
            yield record if given.pair is None else _with_pair(record, given.pair)

    if given.stream:
        answers: Iterator[Answer | InputError] = (_streamed(predictor, record, sampling) for record in records())
    else:
        answers = predictor.answers(records(), **sampling)
    for answer in answers:
        number = numbers.popleft()
        if isinstance(answer, InputError):
            failed = True
            message = f"{'Input' if given.inputs else 'Line'} {number}: {answer}"
            print(f"Error: {message}", file=sys.stderr)
            answer = {"error": message}
        print(json.dumps(answer), flush=True)
    return failed


def _with_pair(record: Record | InputError, pair: str) -> Record | InputError:
    if not isinstance(record, Mapping):
        return record
    if "text_pair" in record:
        return InputError("it has a text_pair, and --pair gives another. Keep one.")
    return {**record, "text_pair": pair}


def _streamed(predictor: Predictor, record: Record | InputError, sampling: dict[str, Any]) -> Answer | InputError:
    """Prints all pieces but the last, which it returns."""
    if isinstance(record, InputError):
        return record
    try:
        for piece in predictor.stream(record, **sampling):
            if "finish_reason" not in piece:
                print(json.dumps(piece), flush=True)
    except InputError as error:
        return error
    return piece
