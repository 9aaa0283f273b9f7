"""The settings and the result of a generation, on any backend. Nothing here imports an ML library."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from runner.codec import JsonObject

if TYPE_CHECKING:
    import numpy as np

    from runner.models.checks.continuations import Piece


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
    # Called before each run, and not timed.
    before: Callable[[], object] | None = None
    # The reading of time.perf_counter as each token of the last run was chosen.
    marks: list[float] = field(default_factory=list)
    # The same generation, stopped after one token. It gives the TTFT where a compiled loop cannot fill `marks`.
    first_token: Callable[[], object] | None = None
    # For an engine whose `marks` need not be one a token: the new tokens of each row. A server may stop a row early.
    lengths: Callable[[], list[int]] | None = None
    # For a server that sends text and no tokens: each row's text, as it came.
    pieces: Callable[[], list[list[Piece]]] | None = None
