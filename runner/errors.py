"""Errors that users read. Each message names the cause and the remedy, and is shown without a traceback."""

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """The command or config is wrong, and nothing ran."""


class StorageError(Exception):
    """A result could not be written."""


class JobError(Exception):
    """Ends one job with `status`; the sweep goes on. Without a `stage`, the job's current one is recorded."""

    def __init__(self, message: str, status: str = "failed", stage: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.stage = stage


class Unsupported(JobError):
    """This model, runtime or machine cannot do what was asked for."""

    def __init__(self, message: str, stage: str | None = None) -> None:
        super().__init__(message, "unsupported", stage)


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a refusal: the nearest valid choice, then all of them."""
    names = sorted(choices)
    lowered = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(word.lower(), lowered, n=1, cutoff=0.5)
    listed = f"Choices: {', '.join(names)}."
    return f"Did you mean {lowered[nearest[0]]}? {listed}" if nearest else listed
