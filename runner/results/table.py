"""One row a job: what summary.csv holds, and what every view is built from."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from runner.results.columns import FREE_FORM, LABELS, OCCASIONAL, OUTCOME, SETTINGS, STANDING
from runner.results.history import model_of, outdated
from runner.results.metrics import METRICS
from runner.results.ranking import Ranking
from runner.results.report import Report
from runner.results.row import Row, make_row

# Like work together, by what was asked for, whatever order the jobs ran in and however they ended.
_ORDER = (
    "model",
    "scenario",
    "hardware",
    "threads",
    "sequence_length",
    "batch_size",
    "new_tokens",
    "strategy",
    "backend",
    "quantization",
)


@dataclass(frozen=True, eq=False)
class Table:
    rows: list[Row]
    ranking: Ranking
    # The keys beyond SETTINGS that differ between the rows, and the user's own labels.
    other_keys: list[str]
    # Figures of imported files, by their own names.
    imported_figures: list[str]
    # The quality scores that it was given, by the model's name in lower case.
    scores: Mapping[str, float]

    @functools.cached_property
    def columns(self) -> list[str]:
        always = [key for key in SETTINGS if key not in OCCASIONAL]
        occasional = [key for key in OCCASIONAL if self.has(key)]
        fixed = ["job", *always, *OUTCOME, *METRICS, *STANDING, *occasional, *LABELS]
        return [*fixed, *self.other_keys, *self.imported_figures]

    @property
    def reports(self) -> list[Report]:
        return [row.report for row in self.rows]

    def has(self, column: str) -> bool:
        if column == "dropped":
            return any(row.report.was_dropped for row in self.rows)
        return any(row.get(column) is not None for row in self.rows)


def build_table(reports: Iterable[Report], scores: Mapping[str, float] | None = None) -> Table:
    """`scores` are by the model's name in lower case."""
    scores = scores or {}
    rows = [make_row(report) for report in reports]
    reasons = outdated(rows)
    rows = [replace(row, outdated=row.outdated or reasons.get(row), score=_score(row, scores)) for row in rows]
    ranking = Ranking(rows)
    ranks = ranking.ranks(rows, lambda row: (model_of(row), row.task, row.like_work))
    rows = [replace(row, rank=ranks.get(row)) for row in rows]

    figures = list(dict.fromkeys(name for row in rows for name in row.report.imported.get("figures", ())))
    other_keys = [key for key in _differing(rows) if key not in figures]
    return Table(_sorted(rows, other_keys), ranking, other_keys, figures, scores)


def _score(row: Row, scores: Mapping[str, float]) -> float | None:
    """The accuracy that was measured, in percent. A given score is the original model's, so it comes second."""
    if (accuracy := row["accuracy"]) is not None:
        return round(100 * accuracy, 10)
    for name in (row.model, row.report.settings.get("reference")):
        if (score := scores.get(str(name).casefold())) is not None:
            return score
    return row.score


def _differing(rows: list[Row]) -> list[str]:
    """An option that only some backends have does not differ for that alone. A free-form key does."""
    values: dict[str, set[object]] = {}
    for row in rows:
        for key, value in row.others.items():
            values.setdefault(key, set()).add(value)
    for key, seen in values.items():
        if FREE_FORM.search(key) and any(key not in row.others for row in rows):
            seen.add(None)
    if "tag" in values:
        values["tag"] = {tag or None for tag in values["tag"]}
    values.get("folder", set()).discard(None)
    return [key for key, seen in values.items() if len(seen) > 1 or key.startswith("meta.")]


def _sorted(rows: list[Row], other_keys: list[str]) -> list[Row]:
    asked = [
        key for key in other_keys if not key.startswith(("versions.", "machine.")) and key not in ("run", "folder")
    ]
    keys = [*(SETTINGS[column] for column in _ORDER), *asked, "backend.dtype", "baseline", "baseline_model"]
    return sorted(rows, key=lambda row: ([_comparable(row.report.settings.get(key)) for key in keys], row.run))


def _comparable(value: Any) -> tuple[float, str]:
    if isinstance(value, int | float):
        return value, ""
    return 0, "" if value == "none" else str(value)
