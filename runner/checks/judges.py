"""A judge for each kind of decision that is made example by example. docs/inputs.md defines their figures."""

import heapq
import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping

import numpy as np

from runner.checks.cases import Cases
from runner.schema.examples import Case, ChangedExample, Grading

Outputs = Mapping[str, np.ndarray]

MOST_CHANGED = 10
# As in transformers' question-answering pipeline.
_LONGEST_SPAN = 15
_SHOWN_TOKENS = 4
_PADDING = -1


class Judge(ABC):
    """It sees each example's decision by the reference and by the job, and keeps the ten that differ most."""

    def __init__(self, grading: Grading, cases: Cases) -> None:
        self.grading, self.cases = grading, cases
        self.sums: Counter[str] = Counter()
        self._worst: list[tuple[float, int, Case, np.ndarray, np.ndarray]] = []
        self._order = itertools.count(0, -1)

    @abstractmethod
    def decide(self, outputs: Outputs, known: Outputs) -> np.ndarray | None:
        """A few numbers for each row of a batch. `known` holds its inputs. None if the outputs hold no decision."""

    @abstractmethod
    def add(self, case: Case, expected: np.ndarray, made: np.ndarray) -> None: ...

    @abstractmethod
    def describe(self, decision: np.ndarray, other: np.ndarray) -> str:
        """One example's answer in words, to be shown beside the `other` one."""

    def scores(self) -> dict[str, float]:
        return {"agreement": self.sums["equal"] / self.sums["decided"]} if self.sums["decided"] else {}

    def doubt(self) -> str | None:
        """Why the labels may not mean what the model's do."""
        return None

    def changed(self) -> list[ChangedExample]:
        return [
            ChangedExample(case.place, case.preview, self.describe(expected, made), self.describe(made, expected))
            for *_, case, expected, made in sorted(self._worst, key=lambda entry: entry[:2], reverse=True)
        ]

    def note(self, distance: float, case: Case, expected: np.ndarray, made: np.ndarray) -> None:
        """A change below a thousandth would not show in the answers as they are printed."""
        if distance >= 1e-3:
            keep = heapq.heappush if len(self._worst) < MOST_CHANGED else heapq.heappushpop
            keep(self._worst, (distance, next(self._order), case, expected, made))

    def label(self, index: float) -> str:
        return self.grading.labels[int(index)] if self.grading.labels else self.cases.words([index], special=True)


class TopClass(Judge):
    """The decision is the top class, with its probability."""

    def __init__(self, grading: Grading, cases: Cases) -> None:
        super().__init__(grading, cases)
        # How often the reference chose each class, for each label.
        self._chosen: dict[int, Counter[int]] = {}

    def decide(self, outputs: Outputs, known: Outputs) -> np.ndarray | None:
        if (logits := outputs.get("logits")) is None:
            return None
        spread = np.exp(logits.astype(np.float64) - logits.max(-1, keepdims=True)).sum(-1)
        return np.stack([logits.argmax(-1), 1 / spread], -1)

    def add(self, case: Case, expected: np.ndarray, made: np.ndarray) -> None:
        equal = expected[0] == made[0]
        self.sums.update(decided=1, equal=int(equal))
        if case.classes:
            label = case.classes[0]
            self.sums.update(labelled=1, accuracy=int(made[0] == label), reference_accuracy=int(expected[0] == label))
            self._chosen.setdefault(label, Counter())[int(expected[0])] += 1
        self.note(abs(expected[1] - made[1]) if equal else 1 + expected[1] + made[1], case, expected, made)

    def describe(self, decision: np.ndarray, other: np.ndarray) -> str:
        return f"{self.label(decision[0])} ({decision[1]:.3f})"

    def scores(self) -> dict[str, float]:
        names = ("accuracy", "reference_accuracy") if self.sums["labelled"] else ()
        return super().scores() | {name: self.sums[name] / self.sums["labelled"] for name in names}

    def doubt(self) -> str | None:
        if not (count := self.sums["labelled"]):
            return None
        right, chance = self.sums["reference_accuracy"] / count, 1 / max(len(self.grading.labels), 1)
        usual = {label: chosen.most_common(1)[0] for label, chosen in sorted(self._chosen.items())}
        best, moved = sum(times for _, times in usual.values()) / count, [own for own in usual if usual[own][0] != own]
        found = f"The reference gets only {right:.0%} of the labels right"
        found += f", where chance gives {chance:.2g}" if chance < 0.01 else f", where chance gives {chance:.0%}"
        # Two swapped classes of three leave it at chance, and not below.
        if len({top for top, _ in usual.values()}) == len(usual) > 1 and best >= max(0.7, right + 0.3):
            label, top = moved[0], usual[moved[0]][0]
            return (
                f"{found}. The labels' indices are likely in another order than the model's: it answers "
                f"{top} ({self.label(top)}) where the file says {label}. Reordered, it would get {best:.0%}."
            )
        cause = "The labels' indices may be in another order than the model's, or belong to another task."
        return f"{found}. {cause}" if right < chance else None


class TopTokens(Judge):
    """The decision is the top class or next token at each position, beside the token that stands there."""

    def decide(self, outputs: Outputs, known: Outputs) -> np.ndarray | None:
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
        self.sums.update(decided=decided, equal=decided - changed)
        self.note(changed and 1 + changed / decided, case, expected, made)

    def describe(self, decision: np.ndarray, other: np.ndarray) -> str:
        places = np.flatnonzero(decision[0] != other[0])
        shown = [
            f"{self.cases.words([token], special=True) if token != _PADDING else place} → {self.label(top)}"
            for place, (top, token) in zip(places[:_SHOWN_TOKENS], decision.T[places], strict=False)
        ]
        return "; ".join(shown) + (f"; and {more} more" if (more := len(places) - _SHOWN_TOKENS) > 0 else "")


class LabelSet(Judge):
    """The decision is each label's probability. An empty cell among labelled examples means that no label applies."""

    def decide(self, outputs: Outputs, known: Outputs) -> np.ndarray | None:
        return (1 + np.tanh(outputs["logits"].astype(np.float64) / 2)) / 2 if "logits" in outputs else None

    def add(self, case: Case, expected: np.ndarray, made: np.ndarray) -> None:
        changed, true = int(((expected > 0.5) != (made > 0.5)).sum()), case.classes or []
        self.sums.update(decided=1, equal=int(not changed), labelled=int(case.classes is not None), true=len(true))
        for name, chosen in (("f1", made > 0.5), ("reference_f1", expected > 0.5)):
            self.sums.update({f"{name} chosen": int(chosen.sum()), f"{name} right": int(chosen[true].sum())})
        self.note(changed + float(np.abs(expected - made).max()), case, expected, made)

    def describe(self, decision: np.ndarray, other: np.ndarray) -> str:
        chosen = [f"{self.label(int(index))} ({decision[index]:.3f})" for index in np.flatnonzero(decision > 0.5)]
        return ", ".join(chosen) or f"no label (at most {decision.max():.3f})"

    def scores(self) -> dict[str, float]:
        sums, found = self.sums, super().scores()
        for name in ("f1", "reference_f1") if sums["labelled"] else ():
            if whole := sums[f"{name} chosen"] + sums["true"]:
                found[name] = 2 * sums[f"{name} right"] / whole
        return found


class Span(Judge):
    """The decision is the likeliest span of the context: its first and last position, and its tokens."""

    def decide(self, outputs: Outputs, known: Outputs) -> np.ndarray | None:
        if not {"start_logits", "end_logits"} <= outputs.keys():
            return None
        starts, ends = outputs["start_logits"], outputs["end_logits"]
        inside = known.get("context", np.ones(starts.shape)) > 0
        starts, ends = (np.where(inside, logits.astype(np.float64), -np.inf) for logits in (starts, ends))
        ends = np.pad(ends, ((0, 0), (0, _LONGEST_SPAN - 1)), constant_values=-np.inf)
        totals = starts[..., None] + np.lib.stride_tricks.sliding_window_view(ends, _LONGEST_SPAN, 1)
        first, more = np.divmod(totals.reshape(len(totals), -1).argmax(1), _LONGEST_SPAN)
        decisions = np.full((len(first), 2 + _LONGEST_SPAN), _PADDING)
        decisions[:, 0], decisions[:, 1] = first, first + more
        for decision, ids in zip(decisions, known.get("input_ids", ()), strict=False):
            decision[2 : 3 + decision[1] - decision[0]] = ids[decision[0] : decision[1] + 1]
        return decisions

    def add(self, case: Case, expected: np.ndarray, made: np.ndarray) -> None:
        theirs, ours = (set(range(decision[0], decision[1] + 1)) for decision in (expected, made))
        self.sums.update(decided=1, equal=int(theirs == ours))
        self.note(len(theirs ^ ours) / len(theirs | ours), case, expected, made)

    def describe(self, decision: np.ndarray, other: np.ndarray) -> str:
        return self.cases.words(token for token in decision[2:] if token != _PADDING)


class Transcript(Judge):
    """The decision is the tokens of the transcript. Words are compared in lower case and without punctuation."""

    def decide(self, outputs: Outputs, known: Outputs) -> np.ndarray | None:
        if "tokens" in outputs or "logits" not in outputs:
            return outputs.get("tokens")
        # A CTC model names a letter for each frame. Repeats and blanks are no letters.
        top = outputs["logits"].argmax(-1)
        heard = np.arange(top.shape[1]) < top.shape[1] * known.get("heard_share", np.ones(len(top)))[:, None]
        is_new = np.diff(top, prepend=_PADDING) != 0
        return np.where(heard & is_new & (top != self.grading.blank), top, _PADDING)

    def add(self, case: Case, expected: np.ndarray, made: np.ndarray) -> None:
        if not self.cases:  # They come with the vocabulary.
            return
        theirs, ours = self.describe(expected, made), self.describe(made, expected)
        errors, words = _word_errors(theirs, ours)
        self.sums.update(errors=errors, words=words, heard=1)
        for name, text in (("wer", ours), ("reference_wer", theirs)) if case.transcript else ():
            wrong, spoken = _word_errors(str(case.transcript), text)
            self.sums.update({name: wrong, f"{name} words": spoken})
        self.note(errors / max(words, 1) + 1e-3 * (theirs != ours), case, expected, made)

    def describe(self, decision: np.ndarray, other: np.ndarray) -> str:
        return self.cases.words(decision[decision != _PADDING])

    def scores(self) -> dict[str, float]:
        sums = self.sums
        found = {"agreement": max(0.0, 1 - sums["errors"] / max(sums["words"], 1))} if sums["heard"] else {}
        return found | {
            name: sums[name] / sums[f"{name} words"] for name in ("wer", "reference_wer") if sums["wer words"]
        }

    def doubt(self) -> str | None:
        if (rate := self.scores().get("reference_wer", 0)) < 0.9:
            return None
        return f"The reference's word error rate is {rate:.0%}. The transcripts may be of other files, or languages."


def _word_errors(right: str, heard: str) -> tuple[int, int]:
    """The number of wrong, missing and added words, and the number of right ones."""
    import jiwer

    plain = jiwer.Compose([jiwer.SubstituteRegexes({"[-–—\\s]+": " "}), jiwer.ToLowerCase(), jiwer.RemovePunctuation()])
    found = jiwer.process_words(plain(right), plain(heard))
    return found.substitutions + found.deletions + found.insertions, len(plain(right).split())
