"""Small modules that each stress one feature of an exporter."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Shapes = dict[str, int]
Made = tuple[nn.Module, dict[str, Any]]
WIDTH = 32


class Applied(nn.Module):
    """`work` gets the layer and the input."""

    def __init__(self, layer: nn.Module, work: Callable[[nn.Module, Tensor], Any] | None = None) -> None:
        super().__init__()
        self.layer, self.work = layer, work

    def forward(self, x: Tensor) -> Any:
        return self.layer(x) if self.work is None else self.work(self.layer, x)


def _sequence(shapes: Shapes, width: int = WIDTH) -> dict[str, Tensor]:
    return {"x": torch.randn(shapes["batch_size"], shapes["sequence_length"], width)}


def _image(shapes: Shapes) -> dict[str, Tensor]:
    return {"x": torch.randn(shapes["batch_size"], 3, shapes.get("height", 32), shapes.get("width", 32))}


def _after_linear(shapes: Shapes, work: Callable[[Tensor], Any]) -> Made:
    return Applied(nn.Linear(WIDTH, WIDTH), lambda layer, x: work(layer(x))), _sequence(shapes)


def linear(shapes: Shapes) -> Made:
    return Applied(nn.Sequential(nn.Linear(WIDTH, 64), nn.GELU(), nn.Linear(64, 8))), _sequence(shapes)


def convolution(shapes: Shapes) -> Made:
    layers = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
    return Applied(layers), _image(shapes)


def embedding(shapes: Shapes) -> Made:
    return Applied(nn.Embedding(100, WIDTH)), {"x": torch.randint(100, _sequence(shapes)["x"].shape[:2])}


def normalisation(shapes: Shapes) -> Made:
    return Applied(nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.RMSNorm(WIDTH))), _sequence(shapes)


def attention(shapes: Shapes) -> Made:
    def attend(y: Tensor) -> Tensor:
        heads = y.unflatten(-1, (4, -1)).transpose(1, 2)
        return functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)

    return _after_linear(shapes, attend)


def recurrent(shapes: Shapes) -> Made:
    return Applied(nn.LSTM(WIDTH, 16, batch_first=True), lambda layer, x: layer(x)[0]), _sequence(shapes)


def einsum(shapes: Shapes) -> Made:
    return _after_linear(shapes, lambda y: torch.einsum("bik,bjk->bij", y, y))


def indexing(shapes: Shapes) -> Made:
    return _after_linear(shapes, lambda y: torch.cat([y[:, ::2, :4].sum(1), y[:, -1, [3, 1, 2]]], -1))


def reductions(shapes: Shapes) -> Made:
    return _after_linear(shapes, lambda y: y.cumsum(1).amax(1) + y.logsumexp(1) + y.var(1))


def several_outputs(shapes: Shapes) -> Made:
    return _after_linear(shapes, lambda y: {"mean": y.mean(1), "best": tuple(y.topk(3))})


def resizing(shapes: Shapes) -> Made:
    def enlarge(layer: nn.Module, x: Tensor) -> Tensor:
        return functional.interpolate(layer(x), scale_factor=2.0, mode="bilinear")

    return Applied(nn.ConvTranspose2d(3, 4, 2, 2), enlarge), _image(shapes)


def in_place(shapes: Shapes) -> Made:
    def overwrite(y: Tensor) -> Tensor:
        y[:, 0] = 0
        return y.mul_(2).relu_()

    return _after_linear(shapes, overwrite)


def condition(shapes: Shapes) -> Made:
    return _after_linear(shapes, lambda y: torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,)))
