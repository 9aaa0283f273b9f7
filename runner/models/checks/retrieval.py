"""Judges of embeddings and of scores, whose decisions are about several examples: which is nearer, or ranks higher."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from runner.models.checks.cases import Cases
from runner.models.checks.judges import Judge
from runner.models.checks.ratio import Ratio
from runner.pipeline.records import Answer
from runner.schema.answer_metrics import AGREEMENT_SPREAD, COSINE_MEAN, COSINE_MIN, NDCG, RECALL
from runner.schema.examples import Case, Grading

_TOP = 10
# Each of this many examples is compared with all the others. They come in a seeded order, so they are a fair sample.
_MOST_COMPARED = 2000
_ROWS_AT_ONCE = 100
# Equal texts get values that differ by rounding alone, which must not count as an order.
_TIE = 1e-5
_DISCOUNTS = 1 / np.log2(np.arange(2, _TOP + 2))


class _Embedded(NamedTuple):
    row: int
    # With the reference's embedding. None for that one itself.
    cosine: float | None = None


class _Ranked(NamedTuple):
    score: float
    rank: int
    among: int


class _Collecting(Judge):
    figure = NDCG

    def __init__(self, grading: Grading, cases: Cases) -> None:
        super().__init__(grading, cases)
        self.seen: list[Case] = []
        self.expected: list[np.ndarray] = []
        self.made: list[np.ndarray] = []

    def add(self, case: Case, expected: Answer, made: Answer) -> None:
        self.seen.append(case)
        self.expected.append(self.numbers(expected))
        self.made.append(self.numbers(made))

    @abstractmethod
    def numbers(self, answer: Answer) -> np.ndarray: ...


class Neighbours(_Collecting):
    def numbers(self, answer: Answer) -> np.ndarray:
        vector = np.array(answer["embedding"], np.float32)
        return vector / max(float(np.linalg.norm(vector)), 1e-12)

    def scores(self) -> dict[str, float]:
        if not self.seen:
            return {}
        theirs, ours = self._theirs, self._ours = np.stack(self.expected), np.stack(self.made)
        cosines = np.minimum(np.einsum("ij,ij->i", theirs, ours, dtype=np.float64), 1)
        found = {COSINE_MEAN.name: float(cosines.mean()), COSINE_MIN.name: float(cosines.min())}
        # With ten neighbours among eleven examples, none could ever be lost.
        if count := min(_TOP, (len(theirs) - 1) // 2):
            kept = _neighbours_kept(theirs, ours, count)
            self.changes = Ratio((count - kept).tolist(), [count] * len(kept))
        for row in np.argsort(cosines)[:_TOP]:
            if cosines[row] < 1 - _TIE:
                self.note(2 - cosines[row], self.seen[row], _Embedded(row), _Embedded(row, cosines[row]))
        (self.ours, recall), (self.theirs, their_recall) = self._retrieval(ours), self._retrieval(theirs)
        if recall:
            found |= {RECALL.name: recall.value, RECALL.reference.name: their_recall.value}
        return found | super().scores()

    def describe(self, answer: _Embedded, other: _Embedded) -> str:
        vectors = self._theirs if answer.cosine is None else self._ours
        nearness = np.where(np.arange(len(vectors)) == answer.row, -np.inf, vectors @ vectors[answer.row])
        case = self.seen[int(nearness.argmax())]
        nearest = f"nearest: {case.preview[:60] or case.place}"
        return nearest if answer.cosine is None else f"cosine {answer.cosine:.4f}; {nearest}"

    def _retrieval(self, vectors: np.ndarray) -> tuple[Ratio, Ratio]:
        """The nDCG and the recall. Each query searches all passages."""
        passages = np.flatnonzero([case.is_passage for case in self.seen])
        queries = [row for row, case in enumerate(self.seen) if any(grade > 0 for _, grade in case.passages)]
        recalls, gains, searched = Ratio(), Ratio(), vectors[passages]
        for row in queries[:_MOST_COMPARED]:
            grades = {passage: grade for passage, grade in self.seen[row].passages if grade > 0}
            ranked = [grades.get(int(passage), 0.0) for passage in passages[_highest(searched @ vectors[row], _TOP)]]
            recalls.add(np.count_nonzero(ranked) / len(grades))
            gains.add(ndcg(ranked, list(grades.values())))
        return gains, recalls


class Order(_Collecting):
    """Examples are ordered within their query, or all together if no query repeats. Each score orders them."""

    # How many pairs the reference orders as their labels do, and how many the other way.
    _along = _against = 0

    def numbers(self, answer: Answer) -> np.ndarray:
        return np.array(list(answer["scores"].values()) if "scores" in answer else [answer["score"]])

    def scores(self) -> dict[str, float]:
        by_query: dict[int | None, list[int]] = {}
        for row, case in enumerate(self.seen):
            by_query.setdefault(case.query, []).append(row)
        repeated = [rows for query, rows in by_query.items() if query is not None and len(rows) > 1]
        if not self.seen:
            return {}
        groups = [rows[:_MOST_COMPARED] for rows in repeated or [list(range(len(self.seen)))]]
        expected, made = np.stack(self.expected, 1), np.stack(self.made, 1)
        self.changes, self.ours, self.theirs = Ratio(), Ratio(), Ratio()
        for rows in groups:
            changed, decided = np.sum([self._compare(rows, *scores) for scores in zip(expected, made, strict=True)], 0)
            if repeated:  # A query's passages come together, so the query is the example.
                self.changes.add(int(changed.sum()), int(decided.sum()))
            else:
                self.changes = Ratio(changed.tolist(), decided.tolist())
        grades = np.array([max(case.relevance or 0, 0) for case in self.seen])
        for rows in repeated:
            if grades[rows].any():
                for gains, scores in ((self.ours, made[-1]), (self.theirs, expected[-1])):
                    gains.add(ndcg(grades[rows][_highest(scores[rows], _TOP)], grades[rows]))
        found = super().scores()
        if not repeated and AGREEMENT_SPREAD.name in found:  # Each pair has two examples, which doubles the error.
            found[AGREEMENT_SPREAD.name] *= 2
        return found

    def describe(self, answer: _Ranked, other: _Ranked) -> str:
        return f"score {answer.score:.3f}, place {answer.rank} of {answer.among}"

    def label_warning(self) -> str | None:
        if self._against <= self._along:
            return None
        share = self._along / (self._against + self._along)
        return (
            f"The reference orders only {share:.0%} of the pairs as the labels do, where chance gives 50%. "
            "The labels may be ranks, in which 1 is best; a higher label must mean more relevant."
        )

    def _compare(self, rows: list[int], theirs: np.ndarray, ours: np.ndarray) -> np.ndarray:
        """For each row: in how many pairs its order changed, and in how many it has one."""
        their_gaps, our_gaps = (scores[rows, None] - scores[rows] for scores in (theirs, ours))
        higher = their_gaps > _TIE * np.abs(theirs[rows]).max(initial=0)
        grades = np.array([self.seen[row].relevance for row in rows], float)
        grade_gaps = grades[:, None] - grades
        self._along += int((higher & (grade_gaps > 0)).sum())
        self._against += int((higher & (grade_gaps < 0)).sum())
        for row, before, after in zip(rows, (their_gaps < 0).sum(1), (our_gaps < 0).sum(1), strict=True):
            distance = abs(before - after) + np.tanh(abs(theirs[row] - ours[row]))
            expected, made = _Ranked(theirs[row], before + 1, len(rows)), _Ranked(ours[row], after + 1, len(rows))
            self.note(float(distance), self.seen[row], expected, made)
        return np.array([pairs.sum(0) + pairs.sum(1) for pairs in (higher & ~(our_gaps > 0), higher)])


def ndcg(ranked: list[float] | np.ndarray, grades: list[float] | np.ndarray) -> float:
    """Of the first ten of the `ranked` grades, against the best order of all `grades`."""
    found, best = np.asarray(ranked)[:_TOP], np.sort(grades)[::-1][:_TOP]
    return float(found @ _DISCOUNTS[: len(found)] / (best @ _DISCOUNTS[: len(best)]))


def _highest(values: np.ndarray, count: int) -> np.ndarray:
    top = np.argpartition(-values, count)[:count] if len(values) > count else np.arange(len(values))
    return top[np.argsort(-values[top], kind="stable")]


def _neighbours_kept(theirs: np.ndarray, ours: np.ndarray, count: int) -> np.ndarray:
    """Of each example. A neighbour is kept if the reference finds it as near as the last of its own."""
    kept = []
    for first in range(0, min(len(theirs), _MOST_COMPARED), _ROWS_AT_ONCE):
        rows = np.arange(first, min(first + _ROWS_AT_ONCE, len(theirs)))
        expected, found = theirs[rows] @ theirs.T, ours[rows] @ ours.T
        expected[rows - first, rows] = found[rows - first, rows] = -np.inf
        last = np.partition(expected, -count)[:, -count, None]
        kept.append(np.take_along_axis(expected, np.argpartition(found, -count)[:, -count:], 1) >= last - _TIE / 10)
    return np.concatenate(kept).sum(1)
