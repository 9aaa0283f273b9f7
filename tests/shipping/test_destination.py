"""--ship loses nothing of the user's, and leaves nothing behind."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from runner.errors import StorageError
from runner.job.shipping.destination import Destination, sealed
from tests.support.running import write


def fill(folder, text):
    write(folder / "model.bin", text)
    write(folder / "pipeline/code.py", text)
    write(folder / "decision.json", json.dumps(sealed({"job": text, "p95": float("nan"), 1: (2,)}, folder)))


def ship(text, name="ship"):
    destination = Destination(Path(name).resolve())
    with destination.claim(), destination.draft() as draft:
        fill(draft, text)


def names():
    return sorted(path.name for path in Path().iterdir())


def test_shipping_again_keeps_modes_and_a_link_to_the_folder():
    ship("old", "real")
    Path("ship").symlink_to("real")
    Path("real").chmod(0o2700)
    Path("real/model.bin").chmod(0o600)
    write("real/pipeline/__pycache__/code.cpython-311.pyc", "")
    ship("new")
    assert Path("ship/model.bin").read_text() == "new"
    assert [Path(name).stat().st_mode & 0o7777 for name in ("real", "real/model.bin")] == [0o2700, 0o600]
    assert names() == ["real", "ship"]
    assert Path("ship").is_symlink()


def edit_decision(change):
    decision = json.loads(Path("ship/decision.json").read_text())
    change(decision)
    write("ship/decision.json", json.dumps(decision))


def link_in_place_of_a_file():
    Path("ship/model.bin").rename("model.bin")
    Path("ship/model.bin").symlink_to("../model.bin")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda: Path("ship/data").symlink_to(Path.cwd()), "data"),
        (lambda: Path("ship/gone").symlink_to("absent"), "gone"),
        (link_in_place_of_a_file, "model.bin"),
        (lambda: Path("ship/logs").mkdir(), "logs"),
        (lambda: os.mkfifo("ship/pipe"), "pipe"),
        (lambda: write("ship/__pycache__/notes.txt", "mine"), "notes.txt"),
        (lambda: write("ship/pipeline/code.py", "mine"), "code.py"),
        (lambda: edit_decision(lambda decision: decision.update(approved_by="me")), "decision.json"),
        (lambda: edit_decision(lambda decision: decision.pop("digest")), "decision.json"),
    ],
)
def test_whatever_the_user_has_added_or_changed_is_refused_by_name(change, named):
    ship("old")
    change()
    before = sorted(Path("ship").rglob("*"))
    with pytest.raises(StorageError, match=named):
        ship("new")
    assert sorted(Path("ship").rglob("*")) == before
    assert Path("ship/model.bin").read_text() == "old"
    assert not any(name.startswith(".") for name in names())


def test_a_change_while_the_draft_is_written_is_not_lost_either():
    ship("old")
    destination = Destination(Path("ship").resolve())
    with pytest.raises(StorageError, match=r"notes\.txt"), destination.claim(), destination.draft() as draft:
        fill(draft, "new")
        write("ship/notes.txt", "mine")
    assert names() == ["ship"]
    assert Path("ship/model.bin").read_text() == "old"


def test_a_run_that_ships_nothing_leaves_no_folder():
    with Destination(Path("a/b/ship").resolve()).claim():
        pass
    assert names() == []


KILLED = """
import os, pathlib, sys
from runner.job.shipping.destination import Destination
rename = pathlib.Path.rename
pathlib.Path.rename = lambda path, to: os._exit(9) if path.name == sys.argv[1] else rename(path, to)
destination = Destination(pathlib.Path("ship").resolve())
with destination.claim(), destination.draft() as draft:
    (draft / "decision.json").write_text("half")
"""


@pytest.mark.parametrize("before_renaming", ["ship", "new"])
def test_the_next_run_clears_up_after_a_kill_and_the_old_folder_is_back(before_renaming):
    ship("old")
    assert subprocess.run([sys.executable, "-c", KILLED, before_renaming]).returncode == 9
    assert ".ship.runner-draft" in names()
    with Destination(Path("ship").resolve()).claim():
        pass
    assert names() == ["ship"]
    assert Path("ship/model.bin").read_text() == "old"


def test_a_second_run_is_refused_at_once_and_disturbs_nothing(cli):
    destination = Destination(Path("ship").resolve())
    with destination.claim(), destination.draft() as draft:
        fill(draft, "first")
        result = cli("decide", "model=builtin:bert-tiny", "backend=pytorch", "--ship", "ship")
        assert result.code == 2
        assert "Another `decide` is shipping" in result.err
    assert names() == ["ship"]
    assert Path("ship/model.bin").read_text() == "first"
