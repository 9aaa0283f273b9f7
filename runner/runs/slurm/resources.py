"""What to ask Slurm for, in the terms of Hydra's submitit plugin."""

import dataclasses
import math
import os
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.codec import JsonObject
from runner.errors import UsageError, suggest
from runner.schema.launchers import SlurmOptions
from runner.schema.root import Config
from runner.schema.units import MIB, parse_minutes, parse_size

# The plugin's settings that users may not set, and why.
_RESERVED = {
    "submitit_folder": "logs go to the output folder",
    "name": "jobs are found by their name",
    "nodes": "hardware.slurm.nodes sets it",
    "tasks_per_node": "a job is one task",
    "max_num_timeout": "a job that runs out of time is a row; resume with a longer time",
    "signal_delay_s": "a job that runs out of time is a row; resume with a longer time",
    "_target_": "hydra/launcher chooses it",
}
# With these SBATCH_* variables, we could not follow the jobs.
_RESERVED_VARIABLES = ("JOB_NAME", "OUTPUT", "ERROR", "OPEN_MODE", "ARRAY_INX", "WAIT", "REQUEUE", "CLUSTERS", "SIGNAL")
# A setting, and the variables that would replace or contradict it.
_OTHER_NAMES = {
    **dict.fromkeys(("TIMEOUT_MIN", "TIME"), ("TIMELIMIT",)),
    **dict.fromkeys(("MEM", "MEM_GB", "MEM_PER_CPU", "MEM_PER_GPU"), ("MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU")),
    **dict.fromkeys(("GRES", "GPUS_PER_NODE", "GPUS_PER_TASK"), ("GRES", "GPUS", "GPUS_PER_NODE", "GPUS_PER_TASK")),
}


def executor_parameters(config: Config) -> JsonObject:
    """The plugin's defaults, then the site file and hardware preset, then any hydra.launcher.* setting."""
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf, SlurmQueueConf

    assert isinstance(config.launcher, SlurmOptions)
    schema = OmegaConf.structured(SlurmQueueConf)
    given = config.launcher.submitit
    for key in given:
        if key in _RESERVED:
            raise UsageError(f"hydra.launcher.{key} cannot be set: {_RESERVED[key]}.")
        if key not in schema:
            raise UsageError(f"hydra.launcher.{key}: no such option. {suggest(key, set(schema) - set(_RESERVED))}")
    try:
        merged = OmegaConf.merge(schema, _from_hardware(config), given)
    except OmegaConfBaseException as error:
        raise UsageError(f"hydra.launcher.{error.full_key}: {str(error).splitlines()[0]}.") from error
    settings: Any = OmegaConf.to_container(merged)
    chosen = {key: value for key, value in settings.items() if key not in _RESERVED and value is not None}
    if "mem_gb" in given:
        chosen["additional_parameters"].pop("mem", None)
    if cpus := chosen.get("cpus_per_task"):
        # From Slurm 22.05, srun does not inherit this from sbatch.
        chosen["srun_args"] = [f"--cpus-per-task={cpus}", *chosen.get("srun_args", [])]
    if (nodes := config.hardware.slurm.nodes) > 1:
        # The job runs once, on the first node, and starts its ranks with srun itself.
        chosen.pop("srun_args", None)
        chosen |= {"nodes": nodes, "tasks_per_node": 1, "use_srun": False}
    common = {field.name for field in dataclasses.fields(BaseQueueConf)}
    parameters: JsonObject = {"name": "runner", "slurm_signal_delay_s": 0}
    for key, value in chosen.items():
        parameters[key if key in common else f"slurm_{key}"] = value
    return parameters


def sbatch_defaults(config: Config) -> dict[str, str]:
    """The user's SBATCH_* variables. sbatch lets them win over a script, so those that the config sets are left out."""
    assert isinstance(config.launcher, SlurmOptions)
    parameters = executor_parameters(config)
    if not (config.hardware.slurm.time or "timeout_min" in config.launcher.submitit):
        del parameters["timeout_min"]
    keys = [*parameters, *parameters["slurm_additional_parameters"]]
    names = [key.removeprefix("slurm_").replace("-", "_").upper() for key in keys]
    taken = {*_RESERVED_VARIABLES, *names}
    for name in names:
        taken.update(_OTHER_NAMES.get(name, ()))
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith("SBATCH_") and name.removeprefix("SBATCH_") not in taken
    }


def _from_hardware(config: Config) -> JsonObject:
    hardware, slurm = config.hardware, config.hardware.slurm
    # A job whose node died or was taken is a row to resume, not one to restart behind the user's back.
    flags: JsonObject = {"no-requeue": True}
    if slurm.exclusive:
        flags["exclusive"] = True
    if slurm.memory:
        flags["mem"] = f"{math.ceil(parse_size(slurm.memory) / MIB)}M"
    cpus = slurm.cpus
    if not cpus and hardware.threads and not slurm.exclusive:
        cpus = hardware.threads * config.ranks()[0]
    settings = {
        "partition": slurm.partition,
        "account": slurm.account,
        "qos": slurm.qos,
        "constraint": slurm.constraint,
        "timeout_min": parse_minutes(slurm.time) if slurm.time else None,
        "gres": f"gpu:{slurm.gpus}" if slurm.gpus else None,
        "cpus_per_task": cpus,
        "setup": slurm.setup or None,
        "stderr_to_stdout": True,
        "additional_parameters": flags,
    }
    return {key: value for key, value in settings.items() if value is not None}
