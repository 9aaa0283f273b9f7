"""A PyTorch model together with what is needed to call it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from runner.codec import JsonObject
from runner.errors import JobError
from runner.models.tasks import find_task
from runner.pipeline.settings import DecoderKind, DecoderSettings
from runner.schema.examples import Decision, Grading

OPTIONAL_OUTPUTS = ("hidden_states", "attentions")
_DECODERS: dict[Decision, DecoderKind] = {Decision.NEIGHBOURS: "embedding", Decision.SPAN: "span"}


@dataclass
class Inputs:
    arrays: dict[str, np.ndarray]
    # For each input, the axes whose size may change from job to job, by the name of their shape.
    dynamic_axes: dict[str, dict[int, str]]
    # The sizes that the model really gets.
    shapes: dict[str, int]
    # For the user's own examples: which rows are `counted`, as a batch is filled up with repeats, and their `labels`.
    row_info: dict[str, np.ndarray] = field(default_factory=dict)

    def tensors(self) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(array) for name, array in self.arrays.items()}


@dataclass
class Model:
    module: torch.nn.Module
    task: str
    # Arguments of forward that are not tensors.
    constants: dict[str, object]
    # Set for a FILE.py:FUNCTION model, which brings its own.
    inputs: Inputs | None = None
    # Parameters that the checkpoint lacks, such as a new head.
    random_parameters: list[str] = field(default_factory=list)
    # The checkpoint's own precision, and its quantization_config if it is quantised.
    saved_dtype: str = "float32"
    saved_quantization: JsonObject | None = None
    # PEFT's wrapper around `module`, if there is an adapter.
    adapted: torch.nn.Module | None = None
    # The kind of the folder's own adapter, such as lora, which has been merged into `module`.
    merged_adapter: str | None = None
    # The parts of its folder that do not run, in words.
    left_out: list[str] = field(default_factory=list)

    @property
    def caller(self) -> torch.nn.Module:
        return self.module if self.adapted is None else self.adapted

    @property
    def generates(self) -> bool:
        return hasattr(self.module, "can_generate") and bool(self.module.can_generate())

    @property
    def has_pooling(self) -> bool:
        """Whether `module` is a `SentenceModel`: an `encoder`, followed by sentence-transformers' layers."""
        return type(self.module).__module__ == "runner.models.sentence_model"

    @property
    def classifies(self) -> bool:
        """Whether it gives each example one row of logits, which labels can be compared with."""
        tasks = ("text-classification", "text-ranking", "image-classification", "audio-classification")
        return self.task in tasks and self.inputs is None

    def grading(self, *, has_examples: bool) -> Grading:
        decision, config = find_task(self.task).decision, getattr(self.module, "config", None)
        decoder = DecoderSettings(_DECODERS.get(decision, "outputs"))
        if self.inputs is not None or config is None:
            return Grading(self.task, decision, decoder)
        if self.task == "text-ranking":
            return Grading(self.task, Decision.ORDER, DecoderSettings("score"))
        if self.task == "automatic-speech-recognition" and has_examples and not self.generates:
            return Grading(self.task, Decision.TRANSCRIPT, DecoderSettings("letters"))
        if not (self.classifies or self.task == "token-classification"):
            return Grading(self.task, decision, decoder)
        labels = [str(config.id2label.get(index, index)) for index in range(config.num_labels)]
        if not self.classifies:
            return Grading(self.task, decision, DecoderSettings("entities", "softmax", labels))
        if config.problem_type == "regression":
            return Grading(self.task, Decision.ORDER, DecoderSettings("regression", "identity", labels))
        if len(labels) == 1:
            return Grading(self.task, Decision.ORDER, DecoderSettings("label", "sigmoid", labels))
        if config.problem_type == "multi_label_classification":
            return Grading(self.task, Decision.LABEL_SET, DecoderSettings("labels", "sigmoid", labels))
        return Grading(self.task, decision, DecoderSettings("label", "softmax", labels))

    def __call__(self, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        return self.answers(self.caller(**tensors, **self.constants))

    def answers(self, result: Any) -> dict[str, torch.Tensor]:
        """The tensors of `result` that every backend must return, flat and in the model's order."""
        answers = _answers(result, find_task(self.task).outputs)
        if not answers:
            raise JobError(f"forward returned {type(result).__name__}. Return a tensor, or a tuple or dict of them.")
        return answers


class Positional(torch.nn.Module):
    """Tensors in, a tuple of tensors out: the form that exporters want."""

    def __init__(self, model: Model, names: list[str]) -> None:
        super().__init__()
        self.module = model.module
        # Plain values alone, since a strict export analyses this code too.
        self._constants, self._wanted, self._names = model.constants, find_task(model.task).outputs, names
        self.eval()

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.module(**dict(zip(self._names, tensors, strict=True)), **self._constants)
        return tuple(_answers(result, self._wanted).values())


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy()


def _answers(result: Any, wanted: tuple[str, ...]) -> dict[str, torch.Tensor]:
    if not isinstance(result, Mapping):
        return _tensors(result, "output")
    given = dict(result.items())
    if any(name in given for name in wanted):
        given = {name: value for name, value in given.items() if name in wanted or name.endswith(OPTIONAL_OUTPUTS)}
    return _tensors(given, "")


def _tensors(value: Any, name: str) -> dict[str, torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return {name: value}
    found: dict[str, torch.Tensor] = {}
    if isinstance(value, (Mapping, tuple, list)):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            found.update(_tensors(item, f"{name}.{key}" if name else str(key)))
    elif hasattr(value, "__dataclass_fields__"):
        found = _tensors(vars(value), name)
    return found
