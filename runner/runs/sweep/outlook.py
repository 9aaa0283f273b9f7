"""What a dry run expects of a job."""

from dataclasses import dataclass
from enum import Enum, auto


class Outlook(Enum):
    DONE = auto()
    UNSUPPORTED = auto()
    WOULD_FAIL = auto()
    TO_RUN = auto()


@dataclass(frozen=True)
class Forecast:
    outlook: Outlook
    # Only ever shown.
    reason: str = ""
