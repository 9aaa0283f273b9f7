"""Where a job runs."""

from dataclasses import dataclass, field
from typing import Any

from runner.schema.option import option


@dataclass
class Expectations:
    """What the preset's name promises. A machine that differs is refused."""

    cpu: str | None = option(None, "Text that the processor's name must hold, such as EPYC.", operator=True)
    gpu: str | None = option(None, "Text that each GPU's name must hold, such as A100.", operator=True)
    gpus: int | None = option(None, "The least number of GPUs.", low=1, high=64, operator=True)


@dataclass
class SlurmResources:
    partition: str | None = option(None, "The partition to submit to.", operator=True)
    account: str | None = option(None, "The account to charge.", identity=False, operator=True)
    qos: str | None = option(None, "The quality of service.", identity=False, operator=True)
    constraint: str | None = option(None, "Features that the node must have.", operator=True)
    time: str | None = option(
        None, "Time limit of one job: minutes, H:MM:SS or D-H:MM:SS; null means 60.", identity=False, operator=True
    )
    nodes: int = option(1, "Nodes for one job, each with launcher.nproc_per_node ranks.", low=1, high=64, operator=True)
    gpus: int | None = option(None, "GPUs for one job, on each node.", low=0, high=64, operator=True)
    cpus: int | None = option(
        None, "CPUs for one job; null means hardware.threads, or the node.", low=1, high=4096, operator=True
    )
    memory: str | None = option(None, "Memory for one job, such as 32GiB.", identity=False, operator=True)
    exclusive: bool = option(True, "Keep other jobs off the node, since neighbours spoil timings.", operator=True)
    setup: list[str] = option([], "Shell lines to run first on the node, such as `module load cuda`.", operator=True)


@dataclass
class HardwareOptions:
    name: str | None = option(None, "The label in tables; null means the preset's name.", operator=True)
    device: str = option("cpu", "cpu, cuda or cuda:N.", operator=True)
    device_ids: Any = option(
        None, "The GPU to use, by its CUDA number; a list for ranks or backend.device_map.", operator=True
    )
    threads: int | None = option(
        None,
        "Threads within an operator, for each rank; null or -1 means one for each physical core that it may use.",
        low=-1,
        high=4096,
    )
    inter_op_threads: int | None = option(
        None, "Operators that may run at once; null leaves it to the runtime.", low=1, high=4096
    )
    cores: Any = option(None, "Pin the job to these cores: 3, [0,1] or '0-3,8'.", operator=True)
    max_cores: int | None = option(None, "Pin the job to this many of the cores that it may use.", low=1, high=4096)
    numa_node: int | None = option(None, "Pin the job to this NUMA node's cores.", low=0, high=1023, operator=True)
    isolation: str = option(
        "warn",
        "If other programs use the job's cores: warn repeats the timing, error fails the job, off ignores them.",
        choices=("off", "warn", "error"),
    )
    watts_per_core: float = option(10.0, "Power of one busy core, for energy estimates.", low=0.01, high=1000)
    # The world average that codecarbon 3.3 ships, from the IEA's 2019 report.
    carbon_intensity: float = option(475.0, "Grams of CO2 per kWh of your electricity.", low=0, high=5000)
    expects: Expectations = field(default_factory=Expectations)
    slurm: SlurmResources = field(default_factory=SlurmResources)
    price_per_hour: float | None = option(
        None, "The price of one such machine for an hour, in any currency.", low=0, high=1e9
    )
