"""The options of scenario=training."""

from dataclasses import asdict, dataclass
from typing import Any

from runner.codec import JsonObject
from runner.errors import UsageError, suggest
from runner.schema.groups import MAX_SECONDS, ScenarioOptions
from runner.schema.option import option


@dataclass(frozen=True)
class TrainingArguments:
    """The arguments of transformers' Trainer that affect a step, with its defaults.

    Only the schedule differs: Trainer's decays until the end of a run, and a benchmark has no set end.
    """

    optim: str = "adamw_torch_fused"
    learning_rate: float = 5e-5
    weight_decay: float = 0.0
    adam_beta1: float = 0.9
    adam_beta2: float = 0.999
    adam_epsilon: float = 1e-8
    max_grad_norm: float = 1.0
    lr_scheduler_type: str = "constant_with_warmup"
    warmup_steps: int = 0
    max_steps: int = 0
    gradient_accumulation_steps: int = 1
    gradient_checkpointing: bool = False
    ddp_find_unused_parameters: bool = False
    ddp_bucket_cap_mb: int = 25


TRAINING_ARGUMENTS = asdict(TrainingArguments())
_CHOICES = {
    "optim": ("adamw_torch_fused", "adamw_torch", "adafactor", "sgd", "adagrad", "rmsprop"),
    "lr_scheduler_type": ("constant_with_warmup", "constant", "linear", "cosine"),
}
_BATCH = "per_device_train_batch_size"
_OUR_OPTIONS = {
    "bf16": "backend.amp_autocast=true backend.amp_dtype=bfloat16",
    "fp16": "backend.amp_autocast=true backend.amp_dtype=float16",
    "torch_compile": "backend=pytorch-compile",
    "num_train_epochs": "scenario.iterations",
    "seed": "seed",
    "use_cpu": "hardware=cpu",
}


@dataclass
class TrainingOptions(ScenarioOptions):
    warmup_runs: int = option(40, "Untimed steps after the first one.", low=0, high=1_000_000)
    iterations: int = option(100, "Time at least this many steps.", low=1, high=10_000_000)
    max_duration: float = option(
        60.0, "Stop narrowing the speed-up's interval after this many seconds.", low=0, high=MAX_SECONDS
    )
    dataset_size: int = option(500, "How many made-up examples the steps cycle through.", low=1, high=1_000_000)
    training_arguments: JsonObject = option(
        {}, f"As in transformers' TrainingArguments: {', '.join([_BATCH, *TRAINING_ARGUMENTS])}."
    )

    @property
    def arguments(self) -> JsonObject:
        return TRAINING_ARGUMENTS | self.training_arguments

    def validate(self) -> None:
        given, shapes = self.training_arguments, self.input_shapes
        for name, value in given.items():
            given[name] = _checked(name, value)
        if _BATCH in given:
            if shapes.batch_size not in (type(shapes).batch_size, given[_BATCH]):
                raise UsageError(f"{_BATCH} and scenario.input_shapes.batch_size are one thing. Set one of them.")
            shapes.batch_size = given.pop(_BATCH)
        if self.dataset_size < shapes.batch_size:
            raise UsageError(f"scenario.dataset_size={self.dataset_size} is less than one batch. Raise it.")
        schedule = self.arguments["lr_scheduler_type"]
        if (schedule in ("linear", "cosine")) != bool(given.get("max_steps")):
            raise UsageError(
                "training_arguments: max_steps is the length of a linear or cosine lr_scheduler_type, so give both or "
                "neither. scenario.iterations says how many steps are timed."
            )
        if schedule == "constant" and given.get("warmup_steps"):
            raise UsageError("training_arguments.warmup_steps has no effect on a constant schedule. Drop one of them.")
        if not self.arguments["optim"].startswith("adamw") and any(name.startswith("adam_") for name in given):
            raise UsageError(f"training_arguments.adam_* have no effect on {self.arguments['optim']}. Drop them.")


def _checked(name: str, value: Any) -> Any:
    key, defaults = f"scenario.training_arguments.{name}", {**TRAINING_ARGUMENTS, _BATCH: 1}
    if name in _OUR_OPTIONS:
        raise UsageError(f"{key} has an option of its own. Use {_OUR_OPTIONS[name]}.")
    if name not in defaults:
        raise UsageError(f"{key} does not affect a training step. {suggest(name, defaults)}")
    if name in _CHOICES:
        if value not in _CHOICES[name]:
            raise UsageError(f"{key}={value} is not a choice. {suggest(str(value), _CHOICES[name])}")
        return value
    kind = type(defaults[name])
    least = 1 if name in (_BATCH, "gradient_accumulation_steps", "ddp_bucket_cap_mb") else 0
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind or not least <= value <= 1_000_000_000:
        forms = {bool: "true or false", int: f"a whole number from {least}", float: "a number from 0"}
        raise UsageError(f"{key}={value}: give {forms[kind]}.")
    return value
