"""An exception in a worker becomes a message and a status. Only text leaves a worker, so nothing is pickled."""

import errno
import traceback
from dataclasses import dataclass

from runner.errors import JobError, UsageError, short_message, whole_message
from runner.status import Status

_OUT_OF_MEMORY = ("bad_alloc", "can't allocate memory", "cannot allocate memory", "failed to allocate", "out of memory")
_OUT_OF_GPU_MEMORY = ("cublas_status_alloc_failed", "oom when allocating")
_DISK_FULL = ("no space left on device", "disk quota exceeded")


@dataclass(frozen=True)
class Failure:
    message: str
    status: Status = Status.FAILED
    extra: str | None = None


def describe_failure(error: BaseException) -> Failure:
    if isinstance(error, JobError | UsageError):
        return Failure(str(error), error.status if isinstance(error, JobError) else Status.FAILED, error.extra)
    traceback.print_exception(error)
    text = short_message(error)
    everything = f"{whole_message(error)} {text}".lower()
    if isinstance(error, MemoryError) or any(sign in everything for sign in _OUT_OF_MEMORY + _OUT_OF_GPU_MEMORY):
        return Failure(f"Out of memory ({text}). Use a smaller batch or model.", Status.OOM)
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EFBIG) or any(sign in everything for sign in _DISK_FULL):
        return Failure(f"The disk is full ({text}). Free some space, or move cache_dir.")
    return Failure(text)
