"""Errors that users read. Each message names the cause and the remedy, and is shown without a traceback."""

import difflib
import re
import traceback
from collections.abc import Iterable

from runner.status import Stage, Status

_MESSAGE_LIMIT = 400
_PACKAGE_PATH = re.compile(r"(?<![\w.:/~-])/(?:[^\s/'\"]+/)*?(?:site|dist)-packages/")
# Not a node's name in a graph, such as /encoder/layer.0/MatMul.
_FILE_PATH = re.compile(
    r"(?<![\w.:/~-])/(?:[^\s/'\"]+/)+(?=[^\s/'\"]+\.[a-z][a-z0-9]{0,10}\b(?![/.]\w*/))"
    r"|(?<![\w.:/~-])/(?:home|Users|root|tmp|var|opt|usr|mnt|scratch)/(?:[^\s/'\"]+/)*"
)


class _Refusal(Exception):
    def __init__(self, message: str, *, extra: str | None = None) -> None:
        super().__init__(message)
        # The missing part of the install, if that is the cause. scripts/run then adds it and tries again.
        self.extra = extra


class UsageError(_Refusal):
    """The command or config is wrong, and nothing ran."""


class StorageError(Exception):
    """A result could not be written."""


class HubError(Exception):
    """Results could not be sent to the Hub, or fetched from it."""


class JobError(_Refusal):
    """Ends one job with `status`; the sweep goes on. Without a `stage`, the job's current one is recorded."""

    def __init__(
        self, message: str, status: str = Status.FAILED, stage: str | None = None, *, extra: str | None = None
    ) -> None:
        super().__init__(message, extra=extra)
        self.status = Status(status)
        self.stage = Stage(stage) if stage else None


class Unsupported(JobError):
    """This model, runtime or machine cannot do what was asked for."""

    def __init__(self, message: str, stage: str | None = None, *, extra: str | None = None) -> None:
        super().__init__(message, Status.UNSUPPORTED, stage, extra=extra)


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a refusal: the nearest valid choice, then all of them."""
    names = sorted(choices)
    lowered = {name.lower(): name for name in names}
    nearest = difflib.get_close_matches(word.lower(), lowered, n=1, cutoff=0.5)
    listed = f"Choices: {', '.join(names)}."
    return f"Did you mean {lowered[nearest[0]]}? {listed}" if nearest else listed


def trim_paths(text: str) -> str:
    """Absolute paths make one cause look like many, and tell strangers about the machine. job.log has them whole."""
    return _FILE_PATH.sub("", _PACKAGE_PATH.sub("", text))


def whole_message(error: BaseException) -> str:
    summary = re.sub(r"\x1b\[[0-9;]*m", "", "".join(traceback.format_exception_only(error)))
    return " ".join(summary.split())


def short_message(error: BaseException) -> str:
    """One line for a library's exception. Exporters wrap the real reason in pages of advice."""
    if isinstance(error, JobError):
        return str(error)
    while error.__cause__ is not None and len(whole_message(error)) > _MESSAGE_LIMIT:
        error = error.__cause__
    text = trim_paths(whole_message(error))
    return text if len(text) <= _MESSAGE_LIMIT else text[:_MESSAGE_LIMIT] + "..."
