import pytest

from runner.config.expand import expand
from runner.config.presets import Presets
from runner.errors import UsageError
from runner.runs.slurm.resources import executor_parameters
from tests.support.left_out import needs_extra


def parameters(*arguments):
    needs_extra("slurm")
    return executor_parameters(expand(["launcher=slurm", *arguments], Presets(), sweeping=False)[0])


def test_a_gpu_preset_asks_for_its_gpus_cpus_memory_and_a_node_of_its_own():
    asked = parameters("hardware=a100x4")
    assert asked["slurm_gres"] == "gpu:4"
    assert asked["cpus_per_task"] == 32
    assert asked["timeout_min"] == 60
    assert asked["slurm_additional_parameters"] == {"exclusive": True, "mem": "262144M", "no-requeue": True}


def test_hydras_settings_win_over_the_preset():
    asked = parameters("hardware=a100", "hydra.launcher.mem_gb=8", "+hydra.launcher.additional_parameters.nice=5")
    assert asked["mem_gb"] == 8
    assert asked["slurm_additional_parameters"] == {"exclusive": True, "nice": 5, "no-requeue": True}


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("partiton=a", "Did you mean partition"),
        ("nodes=2", "hardware.slurm.nodes"),
        ("timeout_min=long", "timeout_min"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(setting, words):
    with pytest.raises(UsageError, match=words):
        parameters(f"hydra.launcher.{setting}")
