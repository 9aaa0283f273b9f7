"""Short keys: `batch_size=8`."""

from pathlib import Path

import pytest

from runner.config.expand import expand
from runner.config.keys import all_options, full_key
from runner.config.naming import job_name
from runner.config.presets import Presets
from runner.errors import UsageError
from tests.support.running import write

BATCH = "scenario.input_shapes.batch_size"


def jobs(command):
    configs = expand(command.split(), Presets(), sweeping=True)
    return [(job_name(config), config.arguments) for config in configs]


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("batch_size=1,8 threads=1", f"{BATCH}=1,8 hardware.threads=1"),
        ("++input_shapes.batch_size=range(1,3)", f"{BATCH}=1,2"),
        (f"{BATCH}=4 batch_size=8", f"{BATCH}=8"),
        (
            "backend=openvino quantization=int8 device=cpu",
            "backend=openvino backend.quantization=int8 hardware.device=cpu",
        ),
        ("hardware=cpu-1core ~threads", "hardware=cpu-1core ~hardware.threads"),
        (
            "scenario=generation generate_kwargs.repetition_penalty=2",
            "scenario=generation scenario.generate_kwargs.repetition_penalty=2",
        ),
        ("model=a/b inputs=val.csv text=007", "model=a/b inputs=val.csv columns.text=007"),
        ("sweep=threads threads=1", "sweep=threads hardware.threads=1"),
        ("hydra.sweeper.params.batch_size=3", f"{BATCH}=3"),
    ],
)
def test_a_short_key_gives_the_jobs_of_the_long_one(short, long):
    write("val.csv", "007,label\na film,1\n")
    assert jobs(short) == jobs(long)


def test_a_sweep_preset_takes_them_and_the_command_line_wins_in_either_form():
    write(
        "sweeps/mine.yaml",
        "threads: 1\ngrid: {batch_size: [1, 8, 64]}\njobs: [{dtype: float32}]\nexclude: [{batch_size: 64}]\n",
    )
    for given, sizes in (([], [1, 8]), ([f"{BATCH}=3"], [3]), (["batch_size=3"], [3])):
        configs = expand(["sweep=mine", *given], Presets(), sweeping=True)
        assert [config.scenario.input_shapes.batch_size for config in configs] == sizes
        assert {(config.hardware.threads, config.backend.dtype) for config in configs} == {(1, "float32")}


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("memory=4GiB", "could mean hardware.slurm.memory or scenario.memory"),
        ("name=first", "Use tag"),
        ("size=8", "no such option"),
        ("threads.max=8", "no such option"),
        ("batch_size=0", f"{BATCH}=0"),
        ("new_tokens=8", "needs scenario=generation"),
        ("partition=gpu", "needs launcher=slurm"),
        ("batch_size", "is not KEY=VALUE"),
    ],
)
def test_a_short_key_that_is_unclear_or_wrong_is_refused(command, said):
    with pytest.raises(UsageError, match=said):
        jobs(command)


def test_a_group_of_the_users_keeps_its_name():
    write("conf/quantization/mine.yaml", "# @package _global_\nseed: 7\n")
    [config] = expand(["+quantization=mine"], Presets([Path("conf")]), sweeping=False)
    assert config.seed == 7
    assert config.backend.quantization == "none"


def test_no_long_key_is_taken_for_a_short_one():
    presets = Presets()
    assert [key for key in all_options() if full_key(key, presets) != key] == []
