"""The folder that is shipped. One that exists is replaced only if we wrote it, and nobody has changed it since."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from runner.codec import JsonObject
from runner.errors import StorageError
from runner.files import digest, file_digest, locked, writing
from runner.machine.processes.interrupts import uninterrupted

DECISION_FILE = "decision.json"
_OTHER = "Move it, or name another folder with --ship."


def sealed(decision: JsonObject, folder: Path) -> JsonObject:
    """With a digest of each of the folder's files, and of itself, so that any later change shows."""
    files = {name: file_digest(folder / name) for name in _contents(folder) if (folder / name).is_file()}
    decision = json.loads(json.dumps(decision | {"files": files}))
    return decision | {"digest": digest(decision)}


class Destination:
    """While a run has claimed it, a hidden folder beside it holds the lock, the draft and, briefly, the old folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._scratch = folder.with_name(f".{folder.name}.runner-draft")

    def check(self) -> None:
        """Raises StorageError."""
        folder = self.folder
        with writing(folder):
            if folder.exists() and not folder.is_dir():
                raise StorageError(f"{folder} is a file. {_OTHER}")
            if folder.is_mount():
                raise StorageError(f"{folder} is a mount point, which cannot be replaced. Name a folder inside it.")
            tempfile.TemporaryFile(dir=next(parent for parent in folder.parents if parent.exists())).close()
            if folder.exists() and any(folder.iterdir()):
                self._check_contents()

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        """Raises StorageError if another run has it. What a killed run has left is cleared up."""
        new_parents = [parent for parent in self.folder.parents if not parent.exists()]
        try:
            with self._lock():
                try:
                    self._clear()
                    self.check()
                    yield
                finally:
                    with uninterrupted():
                        self._clear()
                        shutil.rmtree(self._scratch, ignore_errors=True)
        finally:
            with contextlib.suppress(OSError):
                for parent in new_parents:
                    parent.rmdir()

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        """An empty folder, which takes this one's place if the block ends well."""
        draft = self._scratch / "new"
        with writing(self.folder):
            draft.mkdir()
            if self.folder.exists():  # First, so that new files inherit its group and its default ACL.
                _keep_access(self.folder, draft)
                draft.chmod(draft.stat().st_mode | 0o700)
            yield draft
            self.check()
            for name in (*_contents(draft), DECISION_FILE, "."):
                if (self.folder / name).exists():
                    _keep_access(self.folder / name, draft / name)
            with uninterrupted():
                if self.folder.exists():
                    self.folder.rename(self._scratch / "old")
                draft.rename(self.folder)

    @contextlib.contextmanager
    def _lock(self) -> Iterator[None]:
        with writing(self.folder):
            self._scratch.mkdir(parents=True, exist_ok=True)
        lock = self._scratch / "lock"
        with locked(lock, wait=False) as is_free:
            # A run that was just ending has removed the file that we locked.
            if not (is_free and lock.exists()):
                raise StorageError(
                    f"Another `decide` is shipping to {self.folder}. Wait for it, or name another folder."
                )
            yield

    def _clear(self) -> None:
        """A run that ended between its two renames has left the old folder here."""
        with writing(self.folder):
            old = self._scratch / "old"
            if old.exists() and not self.folder.exists():
                old.rename(self.folder)
            for leftover in filter(Path.exists, (old, self._scratch / "new")):
                for inner, _, _ in os.walk(leftover):
                    with contextlib.suppress(OSError):
                        Path(inner).chmod(0o700)
                shutil.rmtree(leftover)

    def _check_contents(self) -> None:
        folder = self.folder
        try:
            decision = json.loads((folder / DECISION_FILE).read_bytes())
            written, seal = dict(decision["files"]), decision.pop("digest", None)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise StorageError(f"{folder} holds files that `decide` did not write. {_OTHER}") from error
        if seal is None:
            raise StorageError(f"{folder / DECISION_FILE} has no digest to show that nobody edited it. {_OTHER}")
        folders = {str(parent) for name in written for parent in Path(name).parents}
        changed = [DECISION_FILE] if seal != digest(decision) or (folder / DECISION_FILE).is_symlink() else []
        for name in _contents(folder):
            path = folder / name
            is_ours = name in folders if path.is_dir() else path.is_file() and written.get(name) == file_digest(path)
            if path.is_symlink() or not is_ours:
                changed.append(name)
        if changed:
            raise StorageError(f"{folder / changed[0]} was added or changed after `decide` wrote that folder. {_OTHER}")


def _contents(folder: Path) -> list[str]:
    """Files, folders and links, but for decision.json and Python's own cache."""
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")))
    return [
        str(path)
        for path in paths
        if str(path) != DECISION_FILE and (path.parent.name if path.suffix == ".pyc" else path.name) != "__pycache__"
    ]


def _keep_access(old: Path, new: Path) -> None:
    """The owner where we may set it, the group, the mode and any ACL."""
    before, times = old.stat(), new.stat()
    for owner in (before.st_uid, -1):
        with contextlib.suppress(PermissionError):
            os.chown(new, owner, before.st_gid)
            break
    shutil.copystat(old, new)
    os.utime(new, ns=(times.st_atime_ns, times.st_mtime_ns))
