"""What a job's reference was given and what it answered, read from the cache."""

import json
from pathlib import Path

import numpy as np

from runner.job.worker.files import Batches
from runner.models.checks.cases import Cases


class Prepared:
    """The newest entry of a cache. Rows are in the order of the file's lines."""

    def __init__(self, cache="cache"):
        self.folder = max(Path(cache).glob("references/*/cases.jsonl"), key=lambda path: path.stat().st_mtime_ns).parent
        self.cases = [json.loads(line) for line in (self.folder / "cases.jsonl").read_text().splitlines()]
        self._order = sorted(range(len(self.cases)), key=self._place)

    def _place(self, row):
        place = self.cases[row]["place"]
        return self.cases[row]["is_passage"], int(place.split()[-1]) if " " in place else place

    def _rows(self, file, pick):
        rows = [row for batch in Batches(self.folder / file) for row in pick(batch)]
        return [rows[row] for row in self._order]

    def answers(self, name):
        return self._rows("reference.npz", lambda batch: batch[name])

    def right_answers(self):
        answers = list(Cases(self.folder).right_answers())
        return [answers[row] for row in self._order]

    def matrix(self, name):
        return np.array(self.answers(name))

    def inputs(self, name):
        return self._rows("inputs.npz", lambda batch: batch[name])

    def tokens(self):
        """Without padding."""
        return [
            ids[mask > 0].tolist()
            for ids, mask in zip(self.inputs("input_ids"), self.inputs("attention_mask"), strict=True)
        ]
