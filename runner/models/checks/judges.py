"""A judge for each kind of decision that is made example by example. docs/inputs.md defines their figures."""

import heapq
import itertools
import string
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from runner.models.checks.cases import Cases
from runner.models.checks.ratio import Ratio
from runner.pipeline.records import Answer
from runner.schema import answer_metrics as metrics
from runner.schema.examples import Case, ChangedExample, Grading
from runner.schema.metric import Quality

Outputs = Mapping[str, np.ndarray]

_MOST_CHANGED = 10
_SHOWN_TOKENS = 4
_PADDING = -1
# Of a generated text: the characters that are shown, and how many of them come before the first difference.
_SHOWN_CHARACTERS, _SHOWN_BEFORE = 160, 40
_ARTICLES = ("a", "an", "the")


class Judge(ABC):
    """It sees each example's right answer and the job's, and keeps the ten that differ most."""

    # The figure of the task, where examples have labels.
    figure: Quality = metrics.ACCURACY

    def __init__(self, grading: Grading, cases: Cases) -> None:
        self.labels, self.cases = grading.decoder.labels, cases
        # The decisions that changed; and the task's figure for the job and for the reference, on the same examples.
        self.changes, self.ours, self.theirs = Ratio(), Ratio(), Ratio()
        self._worst: list[tuple[float, int, Case, Any, Any]] = []
        self._order = itertools.count(0, -1)

    @abstractmethod
    def add(self, case: Case, expected: Any, made: Any) -> None: ...

    @abstractmethod
    def describe(self, answer: Any, other: Any) -> str:
        """One example's answer in words, to be shown beside the `other` one."""

    def scores(self) -> dict[str, float]:
        found = {}
        if self.changes:
            found[metrics.AGREEMENT.name] = max(0.0, 1 - self.changes.value)
            found[metrics.AGREEMENT_COUNT.name] = len(self.changes)
            # Whole answers that are right or wrong have an exact bound, which needs no spread.
            if not {*self.changes.parts, *self.changes.wholes} <= {0, 1}:
                found[metrics.AGREEMENT_SPREAD.name] = float(self.changes.deviations.std())
        if self.ours and self.theirs:
            sign = 1 if self.figure.better == "higher" else -1
            found[self.figure.name], found[self.figure.reference.name] = self.ours.value, self.theirs.value
            found[metrics.QUALITY_DROP.name] = sign * (self.theirs.value - self.ours.value)
            found[metrics.QUALITY_DROP_COUNT.name] = len(self.ours)
            found[metrics.QUALITY_DROP_SPREAD.name] = float((self.theirs.deviations - self.ours.deviations).std())
        return found

    def label_warning(self) -> str | None:
        """Why the labels may not mean what the model's do."""
        return None

    def changed(self) -> list[ChangedExample]:
        return [
            ChangedExample(case.place, case.preview, self.describe(expected, made), self.describe(made, expected))
            for *_, case, expected, made in sorted(self._worst, key=lambda entry: entry[:2], reverse=True)
        ]

    def note(self, distance: float, case: Case, expected: Any, made: Any) -> None:
        """A change below a thousandth would not show in the answers as they are printed."""
        if distance >= 1e-3:
            keep = heapq.heappush if len(self._worst) < _MOST_CHANGED else heapq.heappushpop
            keep(self._worst, (distance, next(self._order), case, expected, made))


class TopClass(Judge):
    def __init__(self, grading: Grading, cases: Cases) -> None:
        super().__init__(grading, cases)
        # How often the reference chose each class, for each label.
        self._chosen: dict[int, Counter[int]] = {}

    def add(self, case: Case, expected: Answer, made: Answer) -> None:
        equal = expected["label"] == made["label"]
        self.changes.add(not equal)
        if case.classes:
            true = self.labels[case.classes[0]]
            self.ours.add(made["label"] == true)
            self.theirs.add(expected["label"] == true)
            self._chosen.setdefault(self.labels.index(true), Counter())[self.labels.index(expected["label"])] += 1
        theirs, ours = expected["score"], made["score"]
        self.note(abs(theirs - ours) if equal else 1 + theirs + ours, case, expected, made)

    def describe(self, answer: Answer, other: Answer) -> str:
        return f"{answer['label']} ({answer['score']:.3f})"

    def label_warning(self) -> str | None:
        if not (count := len(self.theirs)):
            return None
        right, chance = self.theirs.value, 1 / max(len(self.labels), 1)
        # For each label, the class that the reference chose most often.
        commonest = {label: chosen.most_common(1)[0][0] for label, chosen in sorted(self._chosen.items())}
        best = sum(self._chosen[label][top] for label, top in commonest.items()) / count
        found = f"The reference gets only {right:.0%} of the labels right"
        found += f", where chance gives {chance:.2g}" if chance < 0.01 else f", where chance gives {chance:.0%}"
        is_permutation = len(commonest) > 1 and len(set(commonest.values())) == len(commonest)
        # Two swapped classes of three leave it at chance, and not below.
        if is_permutation and best >= max(0.7, right + 0.3):
            label, top = next((label, top) for label, top in commonest.items() if top != label)
            return (
                f"{found}. The labels' indices are likely in another order than the model's: it answers "
                f"{top} ({self.labels[top]}) where the file says {label}. Reordered, it would get {best:.0%}."
            )
        cause = "The labels' indices may be in another order than the model's, or belong to another task."
        return f"{found}. {cause}" if right < chance else None


class TopTokens(Judge):
    """For a model that has outputs and no answer: the top class or next token at each position."""

    def decide(self, outputs: Outputs, known: Outputs) -> np.ndarray | None:
        """Each row's top entries, above the tokens that stand there. `known` holds the batch's inputs."""
        if (logits := outputs.get("logits")) is None or logits.ndim < 3:
            return None
        top = logits.argmax(1 if logits.ndim == 4 else -1).reshape(len(logits), -1)
        ids = known.get("decoder_input_ids", known.get("input_ids"))
        if ids is None or ids.shape != top.shape:
            return np.stack([top, np.full_like(top, _PADDING)], 1).astype(np.int32)
        if "decoder_input_ids" not in known and "attention_mask" in known:
            top = np.where(known["attention_mask"] > 0, top, _PADDING)
        return np.stack([top, ids], 1).astype(np.int32)

    def add(self, case: Case, expected: np.ndarray, made: np.ndarray) -> None:
        decided, changed = int((expected[0] != _PADDING).sum()), int((expected[0] != made[0]).sum())
        self.changes.add(changed, decided)
        if changed:
            self.note(1 + changed / decided, case, expected, made)

    def describe(self, answer: np.ndarray, other: np.ndarray) -> str:
        places = np.flatnonzero(answer[0] != other[0])
        name = self.labels.__getitem__ if self.labels else self.cases.spell
        shown = [
            f"{self.cases.spell(token) if token != _PADDING else place} → {name(top)}"
            for place, (top, token) in zip(places[:_SHOWN_TOKENS], answer.T[places], strict=False)
        ]
        return _listed(shown, len(places))


class TokenLabels(Judge):
    def add(self, case: Case, expected: Answer, made: Answer) -> None:
        decided, changed = len(expected["tokens"]), len(self._changed(expected, made))
        self.changes.add(changed, decided)
        if changed:
            self.note(1 + changed / decided, case, expected, made)

    def describe(self, answer: Answer, other: Answer) -> str:
        changed = self._changed(answer, other)
        return _listed([f"{token['text']} → {token['label']}" for token in changed[:_SHOWN_TOKENS]], len(changed))

    def _changed(self, answer: Answer, other: Answer) -> list[Answer]:
        pairs = zip(answer["tokens"], other["tokens"], strict=True)
        return [token for token, theirs in pairs if token["label"] != theirs["label"]]


class LabelSet(Judge):
    """An empty cell among labelled examples means that no label applies."""

    figure = metrics.F1
    _has_labels = False

    def add(self, case: Case, expected: Answer, made: Answer) -> None:
        theirs, ours = expected["labels"], made["labels"]
        true = {self.labels[index] for index in case.classes or ()}
        changed = len(theirs.keys() ^ ours.keys())
        self.changes.add(bool(changed))
        self._has_labels |= case.classes is not None
        for f1, chosen in ((self.ours, ours), (self.theirs, theirs)):
            f1.add(2 * len(true & chosen.keys()), len(chosen) + len(true))
        moved = [abs(theirs[label] - ours[label]) for label in theirs.keys() & ours.keys()]
        self.note(changed + max(moved, default=abs(expected["score"] - made["score"])), case, expected, made)

    def describe(self, answer: Answer, other: Answer) -> str:
        chosen = [f"{label} ({score:.3f})" for label, score in answer["labels"].items()]
        return ", ".join(chosen) or f"no label (at most {answer['score']:.3f})"

    def scores(self) -> dict[str, float]:
        if not self._has_labels:
            self.ours, self.theirs = Ratio(), Ratio()
        return super().scores()


class _Matching(Judge):
    """Its answers have a text, which may match one of those that the example allows."""

    figure = metrics.EXACT_MATCH

    def match(self, case: Case, expected: Answer, made: Answer) -> None:
        if allowed := list(map(_plain_words, case.answers or ())):
            self.ours.add(_plain_words(made["text"]) in allowed)
            self.theirs.add(_plain_words(expected["text"]) in allowed)

    def label_warning(self) -> str | None:
        if not self.theirs or (share := self.theirs.value) >= 0.1:
            return None
        return f"The reference matches only {share:.0%} of the answers exactly, so a drop in that says little."


class Texts(_Matching):
    """One different token changes all that follows, so a generated text is the same as a whole, or has changed."""

    def add(self, case: Case, expected: Answer, made: Answer) -> None:
        theirs, ours = expected["text"].strip(), made["text"].strip()
        self.changes.add(theirs != ours)
        self.match(case, expected, made)
        if theirs != ours:
            self.note(2 - _shared(theirs, ours) / max(len(theirs), len(ours)), case, expected, made)

    def describe(self, answer: Answer, other: Answer) -> str:
        text = answer["text"].strip()
        start = max(_shared(text, other["text"].strip()) - _SHOWN_BEFORE, 0)
        end = start + _SHOWN_CHARACTERS
        return f"{'…' if start else ''}{text[start:end]}{'…' if text[end:] else ''}"


class Span(_Matching):
    def add(self, case: Case, expected: Answer, made: Answer) -> None:
        self.match(case, expected, made)
        theirs, ours = (set(range(answer["start"], answer["end"])) for answer in (expected, made))
        self.changes.add(theirs != ours)
        self.note(len(theirs ^ ours) / max(len(theirs | ours), 1), case, expected, made)

    def describe(self, answer: Answer, other: Answer) -> str:
        return answer["text"]


class Transcript(Judge):
    """Words are compared in lower case and without punctuation."""

    figure = metrics.WER

    def add(self, case: Case, expected: Answer, made: Answer) -> None:
        theirs, ours = self.describe(expected, made), self.describe(made, expected)
        errors, words = _word_errors(theirs, ours)
        self.changes.add(errors, max(words, 1))
        if case.transcript:
            self.ours.add(*_word_errors(case.transcript, ours))
            self.theirs.add(*_word_errors(case.transcript, theirs))
        self.note(errors / max(words, 1) + 1e-3 * (theirs != ours), case, expected, made)

    def describe(self, answer: Answer, other: Answer) -> str:
        return answer["text"].strip()

    def label_warning(self) -> str | None:
        if not self.theirs or (rate := self.theirs.value) < 0.9:
            return None
        return f"The reference's word error rate is {rate:.0%}. The transcripts may be of other files, or languages."


def _plain_words(text: str) -> list[str]:
    """As SQuAD compares answers: without letter case, punctuation and articles."""
    words = text.lower().translate(str.maketrans("", "", string.punctuation)).split()
    # A multiple-choice answer may be "A".
    return [word for word in words if word not in _ARTICLES] or words


def _shared(one: str, other: str) -> int:
    """The number of characters that both start with."""
    differences = (place for place, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return next(differences, min(len(one), len(other)))


def _listed(shown: list[str], count: int) -> str:
    return "; ".join(shown) + (f"; and {count - len(shown)} more" if count > len(shown) else "")


def _word_errors(right: str, heard: str) -> tuple[int, int]:
    """The number of wrong, missing and added words, and the number of right ones."""
    import jiwer

    plain = jiwer.Compose([jiwer.SubstituteRegexes({"[-–—\\s]+": " "}), jiwer.ToLowerCase(), jiwer.RemovePunctuation()])
    found = jiwer.process_words(plain(right), plain(heard))
    return found.substitutions + found.deletions + found.insertions, len(plain(right).split())
