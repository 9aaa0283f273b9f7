"""A classifier reads its answer from the first token, so its last layers need not compute the others."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from runner.models.model import Inputs, Model

# After its attention, a transformer's layer has an output projection and up to three products more.
_MOST_LAYERS = 4


@contextlib.contextmanager
def first_token_only(model: Model, example: Inputs) -> Iterator[int]:
    """Meanwhile, as many of the last linear layers as can get only the first token do. Gives their number.

    The sums that follow them spread that token's result over all positions, of which the model reads no other.
    """
    tensors = {name: tensor.clone() for name, tensor in example.tensors().items()}
    # Some models read the first token that a mask leaves, which need not be the first.
    for name, tensor in tensors.items():
        if name.endswith("_mask") and tensor.ndim == 2:
            tensor[-1, 0] = 0
    layers = _last_layers(model, tensors)
    while layers and not _can_be_cut(model, tensors, layers):
        layers = layers[1:]
    with _hooked(layers, _keep_the_first):
        yield len(layers)


def _last_layers(model: Model, tensors: dict[str, torch.Tensor]) -> list[torch.nn.Module]:
    called = []

    def note(layer: torch.nn.Module, inputs: Any) -> None:
        if inputs[0].ndim == 3 and inputs[0].shape[1] > 1:
            called.append(layer)

    with _hooked([layer for layer in model.module.modules() if isinstance(layer, torch.nn.Linear)], note):
        _run(model, tensors)
    return called[-_MOST_LAYERS:]


def _can_be_cut(model: Model, tensors: dict[str, torch.Tensor], layers: Sequence[torch.nn.Module]) -> bool:
    """A NaN spreads to whatever depends on it, however little."""
    with _hooked(layers, _spoil_the_others):
        expected = _run(model, tensors)
    if any(output.isnan().any() for output in expected):
        return False
    try:
        with _hooked(layers, _keep_the_first):
            torch.testing.assert_close(_run(model, tensors), expected, rtol=1e-4, atol=1e-4)
    except (RuntimeError, ValueError, IndexError, AssertionError):  # Its code needs all positions.
        return False
    return True


def _keep_the_first(layer: torch.nn.Module, inputs: Any) -> torch.Tensor:
    return inputs[0][:, :1]


def _spoil_the_others(layer: torch.nn.Module, inputs: Any) -> torch.Tensor:
    spoilt = inputs[0].clone()
    spoilt[:, 1:] = torch.nan
    return spoilt


@contextlib.contextmanager
def _hooked(layers: Sequence[torch.nn.Module], hook: Callable[[torch.nn.Module, Any], Any]) -> Iterator[None]:
    with contextlib.ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(hook))
        yield


def _run(model: Model, tensors: dict[str, torch.Tensor]) -> list[torch.Tensor]:
    with torch.no_grad():
        return list(model(tensors).values())
