import errno
import os
from pathlib import Path

import pytest

from runner.errors import StorageError
from runner.files import locked, write_atomically


def test_a_full_disk_leaves_the_old_file_and_no_half_of_the_new(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = Path("report.json")
    write_atomically(path, "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StorageError, match="the disk is full"):
        write_atomically(path, "new", durable=True)
    assert {file: file.read_text() for file in Path().iterdir()} == {path: "old"}


def test_readers_share_a_lock_and_keep_a_writer_out():
    path = Path("lock")
    with locked(path, shared=True), locked(path, shared=True, wait=False) as second, locked(path, wait=False) as writer:
        assert second
        assert not writer
    with locked(path, wait=False) as writer:
        assert writer
