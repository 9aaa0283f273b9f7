"""launcher=torchrun, with real gloo ranks."""

import json
from pathlib import Path

import psutil
import pytest

from runner.machine.processes.ranks import Ranks
from tests.support.running import needs_gpu
from tests.support.scripts import cue, script

pytestmark = pytest.mark.slow

TRAIN = ("launcher=torchrun", "scenario=training", "scenario.iterations=6", "scenario.dataset_size=8")
TINY = "model=builtin:bert-tiny"


def test_two_ranks_train_on_their_own_batches_and_end_with_equal_weights(run):
    result = run(TINY, *TRAIN, "scenario.training_arguments.gradient_accumulation_steps=2")
    result.assert_ok(1)
    report = result.report()
    first, second = report["ranks"]
    assert report["ran"]["collectives"] == "gloo"
    assert first["trained_weights"] == second["trained_weights"]
    assert first["first_loss"] != second["first_loss"]
    assert report["metrics"]["throughput_samples_s"] == pytest.approx(
        first["throughput_samples_s"] + second["throughput_samples_s"]
    )
    assert first["throughput_samples_s"] == pytest.approx(4e3 / first["latency_mean_ms"])


def test_replicas_of_any_backend_are_paired_and_keep_each_ranks_samples(run):
    result = run(TINY, "launcher=torchrun", "backend=openvino", "baseline=openvino", "backend.static_shapes=true")
    result.assert_ok(1)
    assert result.row()["ranks"] == "2"
    assert float(result.row()["speedup"]) > 0
    for item in json.loads(result.file("samples.json").read_text())["job"]:
        assert item["seconds"] == list(map(max, *(rank["seconds"] for rank in item["ranks"])))


NOTES_ITS_PROCESSES = "(HERE / f'{os.getpid()}.pid').touch(); (HERE / f'{os.getppid()}.pid').touch()"


def assert_ends_as(row, status, named):
    assert row["status"] == status, row["error"]
    assert row["stage"] == "run", row["error"]
    assert named in row["error"], row["error"]
    started = [int(path.stem) for path in Path().glob("*.pid")]
    assert len(started) >= 2
    assert not any(map(psutil.pid_exists, started))


@pytest.mark.parametrize(
    ("action", "status", "named"),
    [("os._exit(3)", "crashed", "Rank 1 exited"), ("time.sleep(999)", "timeout", "Rank 1 (at net.py:")],
)
def test_a_rank_that_exits_or_hangs_is_named_and_not_the_one_that_waits_for_it(run, monkeypatch, action, status, named):
    call_each = Ranks.call_each

    def with_little_patience_once_loaded(ranks, requests):
        if requests[0].timed and status == "timeout":
            ranks._group.timeout = 3
        return call_each(ranks, requests)

    monkeypatch.setattr(Ranks, "call_each", with_little_patience_once_loaded)
    model = script("net", f"{NOTES_ITS_PROCESSES}\nif os.environ['RANK'] == '1': {action}", "timing")
    assert_ends_as(run(f"model={model}", *TRAIN).row(), status, named)


def test_a_rank_that_raises_is_named_with_its_message(start, cued):
    file = cue("net", f"{NOTES_ITS_PROCESSES}\nif os.environ['RANK'] == '1': raise ValueError('ours')")
    row = start(*cued, f"backend.script={file}", "launcher=torchrun").finish().row()
    assert_ends_as(row, "failed", "Rank 1: ValueError: ours")


def test_gpus_must_match_the_ranks(run):
    assert "2 GPUs for 1 ranks" in run(TINY, "hardware=cuda", "hardware.device_ids=[0,1]").err
    assert "needs launcher=torchrun" in run(TINY, "launcher.nproc_per_node=2").err


@needs_gpu
@pytest.mark.parametrize("how", [TRAIN, ("backend.device_map=auto",)])
def test_two_gpus_train_over_nccl_or_share_a_model(run, how):
    if __import__("torch").cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    result = run("model=builtin:llama-small", "hardware=cuda", "hardware.device_ids=[0,1]", *how)
    result.assert_ok(1)
    report = result.report()
    assert (report["ran"].get("devices") or [rank["device"] for rank in report["ranks"]]) == ["cuda:0", "cuda:1"]
