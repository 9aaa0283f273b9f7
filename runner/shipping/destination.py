"""The folder that is shipped. One that exists is replaced only if we wrote it, and nobody has changed it since."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from runner.errors import StorageError
from runner.files import file_digest, writing
from runner.processes.interrupts import uninterrupted

DECISION_FILE = "decision.json"
_OTHER = "Move it, or name another folder with --ship."


def digests(folder: Path) -> dict[str, str]:
    return {name: file_digest(folder / name) for name in _names(folder)}


def check_destination(folder: Path) -> None:
    """Raises StorageError."""
    with writing(folder):
        if not folder.exists():
            tempfile.TemporaryFile(dir=next(parent for parent in folder.parents if parent.exists())).close()
            return
        if not folder.is_dir():
            raise StorageError(f"{folder} is a file. {_OTHER}")
        tempfile.TemporaryFile(dir=folder.parent).close()
        if not any(folder.iterdir()):
            return
        try:
            written = dict(json.loads((folder / DECISION_FILE).read_bytes())["files"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise StorageError(f"{folder} holds files that `decide` did not write. {_OTHER}") from error
        for name in _names(folder):
            if name not in written or file_digest(folder / name) != written[name]:
                raise StorageError(f"{folder / name} was added or changed after `decide` wrote that folder. {_OTHER}")


@contextlib.contextmanager
def draft_of(folder: Path) -> Iterator[Path]:
    """An empty folder, which takes the place of `folder` if the block ends well."""
    with writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
            (draft := Path(scratch, "new")).mkdir()
            yield draft
            check_destination(folder)
            with uninterrupted():
                if folder.exists():
                    shutil.move(folder, Path(scratch, "old"))
                draft.rename(folder)


def _names(folder: Path) -> list[str]:
    files = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if not path.is_dir())
    return [str(own) for own in files if str(own) != DECISION_FILE and "__pycache__" not in own.parts]
