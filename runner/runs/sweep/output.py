"""The folder that results go in."""

import contextlib
import tempfile
from datetime import datetime
from itertools import count
from pathlib import Path

from runner.files import writing


def make_output_dir(asked: str | None) -> Path:
    """Fails now, before any loading, if the folder cannot be written."""
    folder = Path(asked).expanduser() if asked else Path("outputs")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    return folder if asked else make_dated_dir(folder)


def make_dated_dir(parent: Path) -> Path:
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    with writing(parent):
        for number in count(1):
            folder = parent / (stamp if number == 1 else f"{stamp}_{number}")
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                break
    return folder
