"""What the engines share: backends that generate with a loop of their own, from a decoder's tokens."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from runner.backends.base import Backend, Session
from runner.errors import Unsupported

if TYPE_CHECKING:
    from runner.machine.cores import Placement
    from runner.models.decoding import Decoding
    from runner.models.source import ModelSpec

PROMPT_CACHE_HELP = (
    "Cache prompts. The timed prompts repeat, so the time to the first token is then that of a cache hit."
)


class Engine(Backend):
    imports: ClassVar[tuple[str, ...]] = ("numpy",)
    needs_tokenizer = True
    strategies: ClassVar[tuple[str, ...]] = ("greedy", "sample", "beam")

    def admit(self, *, generates: bool, dynamic: bool) -> None:
        super().admit(generates=generates, dynamic=dynamic)
        if not generates:
            raise Unsupported(f"backend={self.options.name} only generates. Use scenario=generation.")
        if not self.options.use_cache:
            raise Unsupported(f"backend={self.options.name} always has a KV cache. Drop backend.use_cache.")
        if self.options.quantization == "int8-static":
            raise Unsupported(f"backend={self.options.name} has no calibrated int8. Use backend.quantization=int8.")

    def admit_decoding(self, decoding: Decoding) -> None:
        if decoding.extra:
            raise Unsupported(f"scenario.generate_kwargs do not reach backend={self.options.name}. Drop them.")
        if decoding.num_beams > 1 and "beam" not in self.strategies:
            raise Unsupported(f"backend={self.options.name} has no beam search. Use scenario.strategy=greedy.")

    def load(self, model: ModelSpec, export: Path | None, placement: Placement) -> Session:
        raise Unsupported(f"backend={self.options.name} only generates. Use scenario=generation.")


def is_a_decoder(module: Any) -> bool:
    config = getattr(module, "config", None)
    return not (config is None or config.is_encoder_decoder or hasattr(config, "vision_config"))


def must_be_a_decoder(module: Any) -> None:
    if not is_a_decoder(module):
        raise Unsupported("This engine runs decoder-only language models here. Use backend=pytorch or openvino.")


def tokenizer_of(spec: ModelSpec) -> Any | None:
    """None for a model without one, or whose random weights make it meaningless."""
    from runner.models.tokenizer import has_tokenizer, load_tokenizer

    return load_tokenizer(spec) if has_tokenizer(spec) and not spec.no_weights else None
