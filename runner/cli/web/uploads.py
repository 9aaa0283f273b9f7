"""Files of examples that visitors have sent. One waits here until its run has a folder."""

import re
import secrets
import shutil
import tempfile
import threading
from pathlib import Path

from runner.errors import UsageError
from runner.files import writing
from runner.models.data.records import SUFFIXES

MAX_BYTES = 20 * 2**20
TOO_LARGE = f"The file is larger than the limit of {MAX_BYTES // 2**20} MiB. Upload a sample of it."
# In a run's folder. It is hidden, so that a CSV in it is never taken for results.
EXAMPLES_FOLDER = ".examples"
# In place of a handle, the browser passes on why an upload failed, after this sign.
FAILED = "!"
# It passes on this until the server has the whole file.
UNDER_WAY = "?"
_MOST_KEPT = 20


class Uploads:
    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="runner-uploads-")
        # By handle, oldest first. A visitor's text is only ever looked up here.
        self._files: dict[str, Path] = {}
        self._lock = threading.Lock()

    def add(self, name: str, content: bytes) -> str:
        """Returns the handle that the form holds. Raises UsageError or StorageError."""
        safe_name = re.sub(r"[^\w.-]+", "_", re.split(r"[/\\]", name)[-1])
        stem, dot, ending = safe_name.rpartition(".")
        suffix = f"{dot}{ending}".lower()
        if suffix not in SUFFIXES:
            raise UsageError(f"Upload one of these kinds of file: {', '.join(SUFFIXES)}. Save yours as one of them.")
        handle = secrets.token_hex(16)
        file = Path(self._folder.name, handle, (stem[:50].strip(".-") or "examples") + suffix)
        with self._lock, writing(file):
            file.parent.mkdir()
            file.write_bytes(content)
            self._files[handle] = file
            for old in list(self._files)[:-_MOST_KEPT]:
                shutil.rmtree(self._files.pop(old).parent)
        return handle

    def find(self, handle: str) -> Path:
        """Raises UsageError."""
        if handle == UNDER_WAY:
            raise UsageError("Your file is still uploading. Wait until it has been read, or remove it.")
        if handle.startswith(FAILED):
            raise UsageError(handle.removeprefix(FAILED))
        if handle not in self._files:
            raise UsageError("The server no longer has the file that you uploaded. Upload it again.")
        return self._files[handle]

    def close(self) -> None:
        self._folder.cleanup()


def kept_examples(run: Path) -> Path | None:
    return next((run / EXAMPLES_FOLDER).glob("*"), None)
