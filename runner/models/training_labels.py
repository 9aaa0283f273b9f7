"""Seeded labels for each task, and the loss that follows from them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from runner.errors import JobError, Unsupported
from runner.models.model import Inputs, Model
from runner.pipeline.records import Arrays

# The label that transformers' losses ignore.
IGNORED = -100
_MASKED_SHARE = 0.15


def with_labels(model: Model, inputs: Inputs, seed: int) -> Arrays:
    """A FILE.py:FUNCTION model brings its labels among its inputs, if it needs any."""
    arrays, task = dict(inputs.arrays), model.task
    if model.inputs is not None:
        return arrays
    config, random = model.module.config, np.random.default_rng(seed)
    rows, ids = len(next(iter(arrays.values()))), arrays.get("input_ids", np.empty(0))
    real = arrays.get("attention_mask", np.ones_like(ids)) > 0
    if inputs.row_info and task not in ("text-generation", "fill-mask"):
        if "labels" not in inputs.row_info:
            raise Unsupported(
                f"Training {task} on `inputs` needs a label for each example. Add them, or drop `inputs`."
            )
        return arrays | {"labels": inputs.row_info["labels"]}
    if "decoder_input_ids" in arrays and task != "question-answering":
        # The model shifts these right, and makes its decoder's input of them.
        shape = arrays.pop("decoder_input_ids").shape
        return arrays | {"labels": random.integers(3, config.get_text_config(decoder=True).vocab_size, shape)}
    if task == "text-generation":
        return arrays | {"labels": np.where(real, ids, IGNORED)}
    if task == "fill-mask":
        masked = real & (random.random(ids.shape) < _MASKED_SHARE)
        masked[np.arange(rows), real.sum(1) // 2] = True
        hidden = getattr(config, "mask_token_id", None) or config.vocab_size - 1
        return arrays | {"input_ids": np.where(masked, hidden, ids), "labels": np.where(masked, ids, IGNORED)}
    if task == "question-answering":
        starts, ends = np.sort(random.integers(0, ids.shape[1], (2, rows)), 0)
        return arrays | {"start_positions": starts, "end_positions": ends}
    if task == "token-classification":
        return arrays | {"labels": random.integers(0, config.num_labels, ids.shape)}
    if task == "multiple-choice":
        return arrays | {"labels": random.integers(0, ids.shape[1], rows)}
    if model.classifies:
        return arrays | {"labels": _classes(config, rows, random)}
    raise Unsupported(f"No labels can be made up for {task}. Choose a `task` with a loss, such as text-classification.")


def _classes(config: Any, rows: int, random: np.random.Generator) -> np.ndarray:
    if config.problem_type == "multi_label_classification":
        return random.integers(0, 2, (rows, config.num_labels)).astype(np.float32)
    if config.num_labels == 1 or config.problem_type == "regression":
        return random.standard_normal((rows, config.num_labels), np.float32)
    return random.integers(0, config.num_labels, rows)


def loss_of(model: Model, output: Any) -> torch.Tensor:
    """For a module that computes no loss of its own, the mean square of its first output stands in."""
    if isinstance(output, Mapping) and output.get("loss") is not None:
        return output["loss"]
    if model.inputs is None:
        raise JobError(f"{type(model.module).__name__} returned no loss for its labels. Choose another `task`.")
    first = next(iter(model.answers(output).values()))
    return first if first.ndim == 0 else first.float().square().mean()


def first_step(model: Model, forward: Any, tensors: dict[str, torch.Tensor]) -> Arrays:
    """The loss and the gradient norm. Dropout is off, so that they can be compared between backends."""
    model.caller.eval()
    loss = loss_of(model, forward(**tensors, **model.constants))
    trained = [tensor for tensor in model.caller.parameters() if tensor.requires_grad]
    if not trained or not loss.requires_grad:
        raise Unsupported("The model has no parameter that its loss would train. Use scenario=inference.")
    gradients = [part for part in torch.autograd.grad(loss, trained, allow_unused=True) if part is not None]
    norm = sum(float(part.float().square().sum()) for part in gradients) ** 0.5
    return {"first loss": np.array([float(loss.detach())]), "gradient norm": np.array([norm])}
