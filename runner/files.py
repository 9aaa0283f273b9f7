"""Files that are whole or absent, locks between processes, and digests."""

import contextlib
import errno
import fcntl
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from runner.errors import StorageError

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's refusal to write `path` into a message with a remedy."""
    try:
        yield
    except OSError as error:
        if error.errno in _FULL:
            raise StorageError(f"Cannot write {path}: the disk is full ({error.strerror}). Free some space.") from error
        raise StorageError(f"Cannot write {path}: {error.strerror}. Choose a folder that you can write to.") from error


def write_atomically(path: Path, content: str | bytes, *, durable: bool = False) -> None:
    """Readers see the old file or the new one. A `durable` one also survives a power cut."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    with writing(path):
        try:
            with draft.open("wb") as file:
                file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """Yields whether the lock was had. The kernel frees it when its holder dies, however that happens."""
    with writing(path):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        had = True
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            had = False
        except OSError as error:
            raise StorageError(
                f"Cannot lock {path}: {error.strerror}. Choose a folder on a file system that has locks."
            ) from error
        yield had
    finally:
        os.close(descriptor)


def read_text(path: Path) -> str:
    """Empty where this system has no such file."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
