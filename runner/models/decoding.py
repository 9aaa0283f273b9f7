"""What every backend's generation is told, and what it hands back. Nothing here imports an ML library."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from runner.codec import JsonObject

if TYPE_CHECKING:
    import numpy as np


@dataclass
class Decoding:
    """No token ends a generation: it always has `new_tokens`."""

    new_tokens: int
    num_beams: int = 1
    sample: bool = False
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    seed: int = 0
    # Further settings of transformers' generate.
    extra: JsonObject = field(default_factory=dict)


@dataclass
class Generation:
    """A generation from one batch of prompts, ready to be run any number of times."""

    run: Callable[[], object]
    # The new tokens of the last run, as batch × step.
    tokens: Callable[[], np.ndarray]
    # Off the clock, before each run.
    before: Callable[[], object] | None = None
    # The reading of time.perf_counter as each token of the last run was chosen.
    marks: list[float] = field(default_factory=list)
    # Where a compiled loop hides its tokens: the same generation, stopped after one.
    first_token: Callable[[], object] | None = None
