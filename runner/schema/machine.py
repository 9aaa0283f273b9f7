"""What is recorded of the machine that ran a job."""

from typing import TypedDict

from runner.codec import JsonObject


class MachineInfo(TypedDict, total=False):
    host: str
    system: str
    architecture: str
    cpu: str | None
    # arm64, avx2, avx512 or avx512_vnni.
    int8_instructions: str
    cpus: int | None
    allowed_cores: list[int]
    cpu_quota: float | None
    memory_bytes: int
    gpus: list[str]
    slurm: dict[str, str | None]
    # How a Slurm job ended that left no report of its own.
    slurm_state: str
    # The shares of time that the hypervisor and the CPU quota took, and the count of thermal events.
    while_timing: dict[str, float]
    used_gpus: list[JsonObject]
