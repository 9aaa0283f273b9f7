"""What a report warns of. Each message says what happened, and its remedy what to do."""

from dataclasses import dataclass
from enum import auto

from runner.status import OpenEnum


class WarningKind(OpenEnum):
    # The model and the examples
    NO_REFERENCE = auto()
    OTHER_ARCHITECTURE = auto()  # Only in older reports.
    RANDOM_PARAMETERS = auto()
    UNUSED_SHAPE = auto()
    TRUNCATED = auto()
    UNUSED_LABELS = auto()
    UNUSED_COLUMNS = auto()
    LEFT_OUT = auto()
    FIXED_LENGTH = auto()
    BELOW_CHANCE = auto()
    # What ran
    IDLE_OPTION = auto()
    RUNTIME = auto()
    SIMULATED = auto()
    SYNTHETIC_CALIBRATION = auto()
    OVERSUBSCRIBED = auto()
    UNPAIRED = auto()
    STOPPED_EARLY = auto()
    BASELINE_MISMATCH = auto()
    INCOMPARABLE = auto()
    # The machine
    DISTURBED = auto()
    OTHER_LOAD = auto()
    OTHER_GPU_LOAD = auto()
    STEAL = auto()
    THROTTLED = auto()
    NO_DEVICE_MEMORY = auto()
    # The figures
    FEW_SAMPLES = auto()
    FEW_PAIRS = auto()  # Only in older reports.
    WIDE_INTERVAL = auto()
    WARM_UP = auto()
    DRIFT = auto()
    DERIVED_TTFT = auto()
    # Under load
    NO_CAPACITY = auto()
    UNCONFIRMED = auto()
    OVERLOADED = auto()
    FAILED_REQUESTS = auto()
    SLOW_SENDER = auto()
    # Files
    NO_GRAPH = auto()
    NO_PROFILE = auto()
    NO_SCRIPT = auto()
    IMPORTED = auto()
    IMPORTED_WARNINGS = auto()


# These say how exact a figure is, or repeat what the answer says. They cannot change which row is best.
_MINOR = {
    *(WarningKind.FEW_SAMPLES, WarningKind.WIDE_INTERVAL, WarningKind.WARM_UP, WarningKind.DRIFT),
    *(WarningKind.DERIVED_TTFT, WarningKind.UNUSED_COLUMNS, WarningKind.IMPORTED, WarningKind.IMPORTED_WARNINGS),
    # Where a limit needs the labels, the answer says that they are missing.
    WarningKind.UNUSED_LABELS,
    # Where other work did hurt a timing, the row is disturbed, and the answer says that it left the row out.
    *(WarningKind.OTHER_LOAD, WarningKind.STEAL, WarningKind.DISTURBED),
}


@dataclass(frozen=True)
class JobWarning:
    """`kind` is stable, for programs. The rest is for people."""

    kind: WarningKind
    message: str
    remedy: str

    @property
    def could_change_the_decision(self) -> bool:
        return self.kind not in _MINOR

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}".rstrip()
