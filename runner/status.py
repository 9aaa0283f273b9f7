"""How a job ended, and where. Each member is stored as its name in lower case."""

from enum import StrEnum, auto
from typing import Self

# The exit code after Ctrl-C.
INTERRUPTED = 130


class OpenEnum(StrEnum):
    """Also takes text that it does not list, such as a stage of an outside backend or of an imported file."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, str):
            return None
        member = str.__new__(cls, value)
        member._name_ = member._value_ = value
        return member


class Status(StrEnum):
    OK = auto()
    MISMATCH = auto()
    UNSUPPORTED = auto()
    FAILED = auto()
    CRASHED = auto()
    OOM = auto()
    TIMEOUT = auto()
    INCOMPLETE = auto()


MEASURED = (Status.OK, Status.MISMATCH)
FAULTS = (Status.FAILED, Status.CRASHED, Status.OOM, Status.TIMEOUT)


class Stage(OpenEnum):
    SUBMIT = auto()
    QUEUE = auto()
    CONFIG = auto()
    ISOLATION = auto()
    DOWNLOAD = auto()
    LOAD = auto()
    REFERENCE = auto()
    EXPORT = auto()
    COMPILE = auto()
    BASELINE = auto()
    # What scenario=export calls both the reference and the baseline.
    EAGER = auto()
    RUN = auto()
    CHECK = auto()
    PROFILE = auto()
    IMPORT = auto()
