"""What the declaration of a metric holds. runner.results.metrics gathers the declarations."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal


@dataclass(frozen=True)
class Metric:
    # The key in report.json, and the column of summary.csv.
    name: str
    label: str
    unit: str = ""
    better: Literal["lower", "higher"] | None = None
    _: KW_ONLY
    # What an imported file may hold: a number from 0 on, any number, a whole number, or one from 0 to 1.
    values: Literal["amount", "signed", "count", "share"] = "amount"
    # From fewer timed calls than this, the figure is rough. The counts are MLPerf's.
    min_samples: int = 0
    # The metric that counts those calls.
    counted_by: str = "samples"
    # Set where the reference model gets the same figure.
    reference_label: str | None = None

    @property
    def is_text(self) -> bool:
        """Whether it names where another figure came from, and is no number."""
        return self.name.endswith("_source")

    @property
    def reference(self) -> "Metric":
        """The same figure for the reference model."""
        assert self.reference_label is not None
        return Metric(f"reference_{self.name}", self.reference_label, self.unit, values=self.values)

    def metrics(self) -> list["Metric"]:
        """This one, and the reference's if there is one."""
        return [self, self.reference] if self.reference_label else [self]


@dataclass(frozen=True, kw_only=True)
class Quality(Metric):
    """A figure of a task's own quality. Every view shows it where a row has it."""

    # In a sentence, and above a narrow column.
    word: str
    heading: str
    in_percent: bool = False
