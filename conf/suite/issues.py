"""Patterns that are known to break exporters. Each is a right PyTorch program."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

Shapes = dict[str, int]
Made = tuple[nn.Module, dict[str, Any]]


class AfterLinear(nn.Module):
    def __init__(self, work: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.linear, self.work = nn.Linear(16, 16), work

    def forward(self, x: Tensor) -> Tensor:
        return self.work(self.linear(x))


def _pattern(work: Callable[[Tensor], Tensor]) -> Callable[[Shapes], Made]:
    return lambda shapes: (AfterLinear(work), {"x": torch.randn(shapes["batch_size"], shapes["sequence_length"], 16)})


@_pattern
def baked_shape(y: Tensor) -> Tensor:
    return y.sum(1) / int(y.shape[1])


@_pattern
def branch_on_shape(y: Tensor) -> Tensor:
    return y.sin() if y.shape[0] % 2 else y.cos()


@_pattern
def loop_over_batch(y: Tensor) -> Tensor:
    return torch.stack([row.softmax(-1) for row in y])


@_pattern
def branch_on_data(y: Tensor) -> Tensor:
    return y.sin() if y.abs().sum() > 300 else y.cos()


@_pattern
def loop_on_data(y: Tensor) -> Tensor:
    while y.abs().sum() > 150:
        y = y / 2
    return y


@_pattern
def boolean_mask(y: Tensor) -> Tensor:
    return y[y > 0]


@_pattern
def nonzero(y: Tensor) -> Tensor:
    return (y > 0.5).nonzero()


@_pattern
def item(y: Tensor) -> Tensor:
    return y / y.max().item()


@_pattern
def slice_by_data(y: Tensor) -> Tensor:
    return y[:, : (y[0, :, 0] > 0).sum()]


@_pattern
def through_numpy(y: Tensor) -> Tensor:
    return y + torch.from_numpy(np.tanh(y.detach().cpu().numpy())).to(y.device)


@_pattern
def unique(y: Tensor) -> Tensor:
    return (y * 4).long().unique()


@_pattern
def complex_numbers(y: Tensor) -> Tensor:
    return torch.fft.irfft(torch.fft.rfft(y) * 1j)


class _Cubed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, y: Tensor) -> Tensor:
        context.save_for_backward(y)
        return y**3

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return 3 * context.saved_tensors[0] ** 2 * gradient


@_pattern
def own_gradient(y: Tensor) -> Tensor:
    return _Cubed.apply(y)
