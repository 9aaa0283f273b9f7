"""How a job's processes are started."""

from dataclasses import dataclass

from runner.codec import JsonObject
from runner.schema.option import option


@dataclass
class LauncherOptions:
    name: str = ""  # The preset's name; filled in.
    kind: str = ""  # A key of LAUNCHERS; set by the preset.


@dataclass
class ProcessOptions(LauncherOptions):
    timeout: float = option(
        600.0,
        "End a job after this many seconds without progress, downloads aside.",
        low=0.1,
        high=604_800,
        identity=False,
    )
    max_memory: str | None = option(
        None,
        "End a job whose processes hold more than this, such as 8GiB; a bare number is MiB.",
        identity=False,
        operator=True,
    )
    start_method: str = option(
        "auto",
        "Fork workers from a process that has imported their libraries, or spawn each as a new process.",
        choices=("auto", "fork", "spawn"),
    )


@dataclass
class TorchrunOptions(ProcessOptions):
    nproc_per_node: int = option(1, "Ranks on each node. They share out its cores and GPUs.", low=1, high=256)


@dataclass
class SlurmOptions(TorchrunOptions):
    wait: bool = option(True, "Wait for the jobs; false returns once they are submitted.", identity=False)
    submitit: JsonObject = option(
        {}, "Settings of Hydra's submitit plugin; filled in from hydra.launcher.*.", identity=False
    )


LAUNCHERS: dict[str, type[LauncherOptions]] = {
    "process": ProcessOptions,
    "torchrun": TorchrunOptions,
    "inline": LauncherOptions,
    "slurm": SlurmOptions,
}
