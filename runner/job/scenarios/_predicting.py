"""The check of an engine that tells log-probabilities along given tokens, but not all its logits."""

import dataclasses
import itertools
import math

import numpy as np

from runner.backends.base import Predicts
from runner.models.checks.answers import Comparison
from runner.models.checks.cases import Cases
from runner.models.checks.judges import TopTokens
from runner.models.checks.predictions import COMPARED_ROWS, PredictionTally
from runner.models.prompts import unpadded
from runner.pipeline.records import Arrays
from runner.schema.answer_metrics import AGREEMENT, PERPLEXITY
from runner.schema.examples import Grading

# An engine needs a request for each token, so it reads only this many examples.
_READ = 8


class PredictionCheck:
    def __init__(self, session: Predicts, cases: Cases) -> None:
        self._session, self._tally = session, PredictionTally()
        self._judge, self._next_case = TopTokens(Grading("text-generation"), cases), iter(cases)
        # Of each token whose probability the engine told: its loss, and the reference's.
        self._losses: list[tuple[float, float]] = []

    def follow(self, prompt: Arrays, reference: Arrays, steps: list[int]) -> None:
        """Along the reference's own greedy tokens."""
        rows = zip(unpadded(prompt), reference["greedy"], reference["logits"], strict=True)
        for row, greedy, logits in itertools.islice(rows, COMPARED_ROWS):
            predictions = self._session.predictions(row + greedy.tolist(), [len(row) + step for step in steps])
            for expected, prediction in zip(logits, predictions, strict=True):
                self._tally.add(expected, prediction)

    def read(self, prompt: Arrays, stored: Arrays) -> None:
        """Along the first of the user's texts, for the next-token agreement and the perplexity."""
        losses = iter(stored["@losses"].tolist())
        for text, expected, counted in zip(unpadded(prompt), stored["@decisions"], stored["@counted"], strict=True):
            if not counted or len(self._judge.changes) == _READ:
                continue
            # The last position predicts what follows the text. Any token can stand there.
            predictions = self._session.predictions([*text, text[-1]], list(range(1, len(text) + 1)))
            expected, made = expected.copy(), expected.copy()
            for position, prediction in enumerate(predictions):
                made[0, position] = -1 if prediction.top is None else prediction.top
            expected[0, made[0] < 0] = -1
            self._judge.add(next(self._next_case), expected, made)
            for token, prediction, theirs in zip(text[1:], predictions, losses, strict=False):
                if (value := prediction.log_probabilities.get(token)) is not None and value > -700:
                    self._losses.append((-value, theirs))

    def result(self, tolerance: float) -> Comparison:
        result = self._tally.result(tolerance)
        if self._losses:
            ours, theirs = map(math.exp, np.mean(self._losses, axis=0))
            result.scores = {PERPLEXITY.name: ours, PERPLEXITY.reference.name: theirs}
        agreement = self._judge.scores().get(AGREEMENT.name, result.agreement)
        return dataclasses.replace(result, agreement=agreement, changed=self._judge.changed())
