"""Names that people bring from optimum-benchmark and Hydra, and ours for them."""

_OURS = {
    "backend.model": "model",
    "model_name": "model",
    "backend.task": "task",
    "backend.no_weights": "no_weights",
    "backend.seed": "seed",
    "backend.device": "hardware.device",
    "device": "hardware.device",
    "backend.device_ids": "hardware.device_ids",
    "backend.model_kwargs": "revision or trust_remote_code",
    "backend.hub_kwargs": "revision or trust_remote_code",
    "backend.name": "backend=PRESET",
    "scenario.name": "scenario=PRESET",
    "launcher.name": "launcher=PRESET",
    "scenario.forward_kwargs": "forward_kwargs",
    "launcher.device_isolation": "hardware.isolation",
    "launcher.device_isolation_action": "hardware.isolation",
    "launcher.numactl": "hardware.numa_node",
    "launcher.numactl_kwargs": "hardware.numa_node",
    "launcher.submitit": "launcher=slurm, which hydra.launcher.* needs",
    "backend.reshape": "backend.static_shapes",
    "backend.half": "backend.dtype=float16",
    "backend.autocast_enabled": "backend.amp_autocast",
    "backend.autocast_dtype": "backend.amp_dtype",
    "backend.auto_optimization_config": "backend.optimization_config",
    "backend.auto_quantization_config": "backend.quantization_config",
    "backend.auto_calibration": "backend.calibration_config",
    "backend.calibration": "backend.quantization=int8-static",
    "benchmark": "scenario",
    "name": "tag",
    "experiment_name": "tag",
    **{f"launcher.{key}": f"hardware.slurm.{key}" for key in ("partition", "account", "qos", "time", "exclusive")},
}
# These match any part of a dotted key.
_PARTS = {
    "torch_dtype": "backend.dtype",
    "intra_op_num_threads": "hardware.threads",
    "num_threads": "hardware.threads",
    "inter_op_num_threads": "hardware.inter_op_threads",
    **dict.fromkeys(
        ("bettertransformer", "to_bettertransformer"), "backend.attn_implementation=sdpa, which has replaced it"
    ),
    "warmup_steps": "scenario.warmup_runs",
    "dataset_shapes": "scenario.input_shapes",
}


def our_name(key: str) -> str | None:
    parts = key.split(".")
    for length in range(len(parts), 0, -1):
        if ours := _OURS.get(".".join(parts[:length])) or _PARTS.get(parts[length - 1]):
            return ours
    return None
