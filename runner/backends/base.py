"""What a backend is. It declares what it can do by the protocols that it and its sessions satisfy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, runtime_checkable

from runner.schema.groups import BackendOptions

if TYPE_CHECKING:
    import numpy as np

    from runner.measure.cores import Placement
    from runner.models.model import Inputs, Model
    from runner.models.source import ModelSpec

# What a process imports in order to build a model.
TORCH_IMPORTS = (
    "torch",
    "transformers.modeling_utils",
    "transformers.modeling_layers",
    "transformers.models.auto.modeling_auto",
    "transformers.generation.utils",
    "runner.models.load",
    "runner.models.inputs",
)


@dataclass
class Ran:
    """What really ran, as the runtime tells it. A job that asked for something else is unsupported."""

    device: str
    dtype: str
    threads: int
    inter_op_threads: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    # Message and remedy of each thing that the user should know.
    cautions: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class Call:
    # One call, complete when it returns. This alone is timed.
    run: Callable[[], object]
    # One more call, with its outputs in the model's order.
    answers: Callable[[], list[np.ndarray]]


@dataclass
class Export:
    """What a conversion wrote, read back from its files."""

    exporter: str
    weights_dtype: str | None
    # None where the graph takes any size.
    input_shapes: dict[str, list[int | None]]


class Session(Protocol):
    """A loaded model."""

    def read_back(self) -> Ran:
        """Called after the first call, so that compilation has happened."""


@runtime_checkable
class RunsForward(Protocol):
    """A session that can do a forward pass."""

    def forward(self, inputs: dict[str, np.ndarray]) -> Call:
        """Puts `inputs` in the runtime's own form and on its device."""


@runtime_checkable
class Converts(Protocol):
    """A backend that runs a converted file. Conversion has a process of its own, and its result is cached."""

    export_imports: ClassVar[tuple[str, ...]]

    def export_options(self) -> dict[str, Any]:
        """The options that change the file."""

    def export(self, model: Model, example: Inputs, folder: Path) -> Export: ...


class Backend(ABC):
    Options: ClassVar[type[BackendOptions]] = BackendOptions
    # Imported once a sweep, in a process from which the timed ones are forked.
    imports: ClassVar[tuple[str, ...]] = ()
    # False if a process hangs or misbehaves when it is forked after those imports.
    forkable: ClassVar[bool] = True
    # Distributions whose versions are reported, and key the cache.
    packages: ClassVar[tuple[str, ...]] = ()

    def __init__(self, options: Any) -> None:
        self.options = options

    @abstractmethod
    def check(self, placement: Placement) -> None:
        """Raises Unsupported for what cannot work here, whatever the model. Runs in a worker, before any loading."""

    @abstractmethod
    def load(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        """`export` is the folder that `export()` filled, for a backend that converts."""


def dominant_type(sizes: Iterable[tuple[str, int]]) -> str | None:
    """The type that holds the most values, from pairs of type and count."""
    totals: Counter[str] = Counter()
    for name, count in sizes:
        totals[name] += count
    return totals.most_common(1)[0][0] if totals else None
