"""Runs the model in this folder with the settings that it was measured with. Prints a line of JSON for each input."""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

# runner.shipping.script puts the classes and the numbers of one model in place of these lines.
from runner.shipping.answers import raw_outputs as answer
from runner.shipping.readers import Arrays as Reader
from runner.shipping.runtimes import OnnxRuntime as Runtime

THREADS = 1
BATCH_SIZE = 1
# Up to here.

# No library may contact anything.
for switch in ("HF_HUB_OFFLINE", "ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT", "NNCF_CI"):
    os.environ.setdefault(switch, "1")


class Predictor:
    """Use it from Python: list(Predictor()([{"text": "a fine film"}]))."""

    def __init__(self, threads: int = THREADS, max_new_tokens: int | None = None) -> None:
        folder = Path(__file__).resolve().parent
        self.settings = json.loads((folder / "settings.json").read_bytes())
        if (folder / "labels.json").exists():
            self.settings["labels"] = json.loads((folder / "labels.json").read_bytes())
        if max_new_tokens:
            self.settings["max_new_tokens"] = max_new_tokens
        self.reader = Reader(folder, self.settings)
        self.runtime = Runtime(folder, self.settings, threads)

    def __call__(self, records: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        for start in range(0, len(records), BATCH_SIZE):
            batch = records[start : start + BATCH_SIZE]
            # Some graphs take one batch size only.
            filled = (batch * BATCH_SIZE)[: self.settings["fixed_batch_size"] or len(batch)]
            if "arrays" in batch[0]:
                inputs = {name: np.array([own["arrays"][name] for own in filled]) for name in batch[0]["arrays"]}
            else:
                inputs = self.reader.batch(filled)
            outputs = self.runtime({name: inputs[name] for name in self.settings["inputs"] if name in inputs})
            for row in range(len(batch)):
                yield answer({name: own[row] for name, own in (inputs | outputs).items()}, self.reader, self.settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", metavar="INPUT", help=Reader.takes)
    parser.add_argument("--pair", metavar="TEXT", help="the second text for each input, such as a question's context")
    parser.add_argument("--jsonl", type=Path, metavar="FILE", help="one input on each line; README.md has the form")
    parser.add_argument("--threads", type=int, default=THREADS)
    parser.add_argument("--max-new-tokens", type=int, metavar="N", help="for a model that generates")
    given = parser.parse_args()
    try:
        records = [Reader.record(text) | ({"text_pair": given.pair} if given.pair else {}) for text in given.inputs]
        if given.jsonl:
            records += [json.loads(line) for line in given.jsonl.read_text("utf-8-sig").split("\n") if line.strip()]
        if not records:
            parser.error(f"give an input: {Reader.takes}")
        for found in Predictor(given.threads, given.max_new_tokens)(records):
            print(json.dumps(found), flush=True)
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"Error: {type(error).__name__}: {error}. README.md says which inputs this model takes.")


if __name__ == "__main__":
    main()
