"""A folder for a job's sockets and queues, which only this user can enter."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def private_folder() -> Iterator[Path]:
    """It is removed even if this process is killed: a shell waits for the end of a pipe that only we hold."""
    with tempfile.TemporaryDirectory(prefix="runner-", ignore_cleanup_errors=True) as folder:
        remover = ["/bin/sh", "-c", 'read -r _; exec rm -rf -- "$0"', folder]
        with subprocess.Popen(
            remover, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
        ):
            yield Path(folder)
