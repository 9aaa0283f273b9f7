"""What the user asks of a model that is to be shipped, and how a row falls short of that."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum

from runner.errors import UsageError
from runner.results.stats.estimate import exceeds

DEFAULT_AGREEMENT = 0.99


class Limit(StrEnum):
    """Each value names a field of `Limits`, and so a flag."""

    P95 = "max_p95_ms"
    TTFT = "max_ttft_ms"
    TPOT = "max_tpot_ms"
    MEMORY = "max_memory_mib"
    AGREEMENT = "min_agreement"
    ACCURACY_DROP = "max_accuracy_drop"
    COST = "minimise"

    @property
    def is_on_answers(self) -> bool:
        return self in (Limit.AGREEMENT, Limit.ACCURACY_DROP)


@dataclass(frozen=True)
class Limits:
    max_p95_ms: float | None = None
    max_ttft_ms: float | None = None
    max_memory_mib: float | None = None
    min_agreement: float | None = None
    max_tpot_ms: float | None = None
    max_accuracy_drop: float | None = None
    # Requests a second to serve, and "cost" to choose the cheapest row in place of the fastest.
    rate: float | None = None
    minimise: str | None = None

    @property
    def sizes_a_service(self) -> bool:
        return bool(self.rate or self.minimise)

    @property
    def are_on_answers(self) -> bool:
        return self.min_agreement is not None or self.max_accuracy_drop is not None

    @property
    def are_on_resources(self) -> bool:
        return self.max_p95_ms is not None or self.max_memory_mib is not None

    @property
    def agreement(self) -> float | None:
        """The limit that applies. 0 lifts it."""
        return self.min_agreement if self.are_on_answers else DEFAULT_AGREEMENT

    def with_the_default(self) -> "Limits":
        """With the limit on the agreement spelt out, for a reader who did not give it."""
        return replace(self, min_agreement=self.agreement)

    def given(self) -> dict[str, float | str]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def as_flags(self) -> str:
        return " ".join(f"{flag(name)} {str(value).removesuffix('.0')}" for name, value in self.given().items())

    def validate(self) -> None:
        """Raises UsageError."""
        for name, value in self.given().items():
            number = value if isinstance(value, int | float) else math.nan
            if name == Limit.COST:
                is_valid, wanted = value == "cost", '"cost"'
            elif name in (Limit.AGREEMENT, Limit.ACCURACY_DROP):
                is_valid, wanted = 0 <= number <= 1, "a share from 0 to 1"
            else:
                is_valid, wanted = 0 < number < math.inf, "a number above 0"
            if not is_valid:
                raise UsageError(f"{name}={value!r}: give {wanted}.")


@dataclass(frozen=True)
class Miss:
    limit: Limit
    # None if it was not measured.
    value: float | None
    allowed: float
    # Under load: it misses a limit on time even when requests are rare.
    when_idle: bool = False
    # Where the measured figure is within a limit on the answers: how many such examples would prove that.
    examples_needed: int | None = None

    @property
    def is_only_unproven(self) -> bool:
        """Whether the measured figure is within the limit."""
        if self.value is None or not self.limit.is_on_answers:
            return False
        return (
            not exceeds(self.allowed, self.value)
            if self.limit == Limit.AGREEMENT
            else not exceeds(self.value, self.allowed)
        )

    @property
    def distance(self) -> float:
        """For finding the nearest row, where none fits."""
        return 1e6 if self.value is None else abs(math.log(max(self.value, 1e-9) / max(self.allowed, 1e-9)))


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
