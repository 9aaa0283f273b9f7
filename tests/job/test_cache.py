import contextlib
import multiprocessing
import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from runner.job import cache, identify
from runner.job.cache import Cache
from tests.support.running import write

TINY = ("model=builtin:bert-tiny", "backend=openvino", "cache_dir=cache")


def fetch(build):
    with Cache(Path("cache")).use("exports", "key", "label", dict, build, lambda: None) as entry:
        return entry


def slow_build(folder):
    with Path("builds").open("a") as builds:
        builds.write("x")
    write(folder / "half", "1")
    time.sleep(0.3)
    write(folder / "other half", "2")
    return {}


def killed_build(folder):
    write(folder / "half", "1")
    os.kill(os.getpid(), signal.SIGKILL)


def in_processes(*builds):
    processes = [multiprocessing.get_context("fork").Process(target=fetch, args=(build,)) for build in builds]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def test_jobs_that_want_one_entry_at_once_build_it_once():
    assert in_processes(*[slow_build] * 4) == [0] * 4
    assert Path("builds").read_text() == "x"


def test_a_build_that_was_killed_is_never_served():
    in_processes(killed_build)
    entry = fetch(slow_build)
    assert not entry.cached
    assert [listed.folder for listed in Cache(Path("cache")).entries()] == [entry.folder]


def test_clearing_spares_entries_in_use_and_other_peoples_files(cli):
    theirs = write("cache/exports/notes/keep.txt", "mine")
    with Cache(Path("cache")).use("exports", "key", "a model for openvino", dict, slow_build, lambda: None):
        assert "a model for openvino" in cli("cache", "cache_dir=cache").out
        assert "Kept 1" in cli("cache", "clear", "cache_dir=cache").out
    assert "Removed 1" in cli("cache", "clear", "cache_dir=cache").out
    assert "0 entries" in cli("cache", "list", "cache_dir=cache").out
    assert theirs.exists()


@pytest.mark.slow
def test_one_export_serves_all_shapes_and_keeps_its_original_time(run):
    result = run(*TINY, "scenario.input_shapes.batch_size=1,4", "scenario.input_shapes.sequence_length=1,40")
    result.assert_ok(4)
    assert len(list(Path("cache/exports").glob("*/model.xml"))) == 1
    assert len({row["export_s"] for row in result.rows}) == 1


@pytest.mark.slow
def test_a_weight_changed_in_the_cached_export_is_exported_again(run):
    run(*TINY)
    [weights] = Path("cache").glob("exports/*/model.bin")
    original = weights.read_bytes()
    weights.write_bytes(original[:5000] + b"\x7f\x7f\x7f\x7f" + original[5004:])
    result = run(*TINY, "tag=again")
    assert not result.report(tag="again")["export"]["cached"]
    assert weights.read_bytes() == original


@pytest.mark.parametrize("change", ["nothing", "weights", "versions"])
@pytest.mark.slow
def test_other_weights_or_versions_get_their_own_export(run, saved, monkeypatch, change):
    shutil.copytree(saved / "enc", "enc")
    run(*TINY, "model=./enc")
    if change == "weights":
        weights = Path("enc/model.safetensors")
        weights.write_bytes(weights.read_bytes()[:-4] + b"\0\0\0\x3f")
    if change == "versions":
        monkeypatch.setattr(identify, "__version__", "99")
    result = run(*TINY, "model=./enc", "tag=again")
    result.assert_ok(2)
    assert result.report(tag="again")["export"]["cached"] == (change == "nothing")


def test_two_nodes_whose_locks_do_not_reach_each_other_end_with_one_whole_entry(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "locked", lambda *given, **how: contextlib.nullcontext(True))

    def use(node, meanwhile):
        def build(folder):
            (folder / "first").write_text(node)
            meanwhile()
            (folder / "second").write_text(node)
            return node

        monkeypatch.setattr(cache.platform, "node", lambda: node)
        with cache.Cache(tmp_path).use("exports", "key", "label", str, build, lambda: None) as entry:
            return entry.facts, (entry.folder / "first").read_text(), (entry.folder / "second").read_text()

    assert use("slow", lambda: use("quick", lambda: None)) == ("quick",) * 3
    assert len(cache.Cache(tmp_path).entries()) == 1
