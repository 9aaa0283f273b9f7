"""Which rows did like work, so that their figures may be compared."""

from dataclasses import dataclass, replace

from runner.schema.load import CONSTANT

_SHAPES = "scenario.input_shapes."
TRAFFIC = tuple(
    f"scenario.{name}" for name in ("rate", "arrivals", "concurrency", "max_p95_ms", "max_ttft_ms", "max_tpot_ms")
)
# Options that change what one call computes, beside the shapes.
_WORK = (
    "inputs",
    "max_examples",
    "columns.",
    "chat_template",
    "forward_kwargs.",
    "scenario.generate_kwargs.",
    "scenario.training_arguments.",
    "scenario.num_beams",
    "scenario.min_sequence_length",
    "scenario.pad_to_multiple_of",
    "backend.peft_",
    *TRAFFIC,
    _SHAPES,
)
_WITH_A_COLUMN = (f"{_SHAPES}batch_size", f"{_SHAPES}sequence_length")


@dataclass(frozen=True)
class Workload:
    """What each example in a batch is put through."""

    scenario: str | None
    length: int | None
    new_tokens: int | None
    strategy: str | None
    others: tuple[tuple[str, object], ...]

    def at_any_rate(self) -> "Workload":
        """Without the settings that say how many requests arrive, and how soon they must be answered."""
        others = tuple((key, value) for key, value in self.others if key not in TRAFFIC or value == CONSTANT)
        return replace(self, others=others)

    def describe(self, batch_size: int | None = None, *, strategy: bool = True) -> str:
        parts = [
            self.scenario,
            batch_size and f"batch {batch_size}",
            self.length and f"length {self.length}",
            self.new_tokens and f"{self.new_tokens} new tokens",
            strategy and self.strategy,
        ]
        for key, value in self.others:
            if strategy or "beams" not in key:
                shown = str(value).removesuffix(".0") if key in TRAFFIC else value
                parts.append(f"{key.rpartition('.')[2]} {shown}")
        return ", ".join(str(part) for part in parts if part) or "workload not stated"


def is_work(key: str) -> bool:
    return key.startswith(_WORK) and key not in _WITH_A_COLUMN
