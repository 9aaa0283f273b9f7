"""The options of scenario=generation."""

from dataclasses import dataclass
from typing import Any

from runner.codec import JsonObject
from runner.errors import UsageError, suggest
from runner.schema.groups import MAX_SECONDS, ScenarioOptions
from runner.schema.option import option

# The settings of transformers' generate that leave one token a step, and as many steps as were asked for.
_GENERATE_KWARGS: dict[str, type | tuple[type, ...]] = {
    "repetition_penalty": (int, float),
    "no_repeat_ngram_size": int,
    "bad_words_ids": list,
    "suppress_tokens": list,
    "begin_suppress_tokens": list,
    "sequence_bias": list,
    "renormalize_logits": bool,
    "min_p": (int, float),
    "typical_p": (int, float),
    "epsilon_cutoff": (int, float),
    "eta_cutoff": (int, float),
    "cache_implementation": str,
}
_FOR_SAMPLING = ("min_p", "typical_p", "epsilon_cutoff", "eta_cutoff")
_OUR_OPTIONS = {
    **dict.fromkeys(("max_new_tokens", "min_new_tokens", "max_length", "min_length"), "scenario.new_tokens"),
    **{name: f"scenario.{name}" for name in ("num_beams", "temperature", "top_k", "top_p")},
    "do_sample": "scenario.strategy=sample",
    "use_cache": "backend.use_cache",
}
_OF_A_STRATEGY = {"num_beams": "beam", "temperature": "sample", "top_k": "sample", "top_p": "sample"}


@dataclass
class GenerationOptions(ScenarioOptions):
    warmup_runs: int = option(1, "Untimed generations after the first one.", low=0, high=1_000_000)
    iterations: int = option(5, "Time at least this many generations.", low=1, high=10_000_000)
    max_duration: float = option(
        30.0,
        "Stop narrowing the speed-up's interval, and repeating disturbed rounds, after this many seconds.",
        low=0,
        high=MAX_SECONDS,
    )
    new_tokens: int = option(64, "Generate exactly this many tokens for each prompt.", low=1, high=131_072)
    whole_answers: bool | None = option(
        None,
        "Time and judge each example's whole answer in place of new_tokens; null does so for T5, Whisper and the like.",
    )
    strategy: str = option("greedy", "How each token is chosen.", choices=("greedy", "sample", "beam"))
    num_beams: int = option(4, "Beams, for strategy=beam.", low=2, high=256)
    temperature: float = option(1.0, "Divides the logits, for strategy=sample.", low=0.001, high=100)
    top_k: int = option(50, "Sample from this many likeliest tokens; 0 means all.", low=0, high=10_000_000)
    top_p: float = option(1.0, "Sample from the likeliest tokens that add up to this share.", low=0.001, high=1)
    generate_kwargs: JsonObject = option({}, f"More settings of generate: {', '.join(_GENERATE_KWARGS)}.")
    min_sequence_length: int | None = option(
        None, "Prompts range from this length to input_shapes.sequence_length; null gives one length.", low=1
    )
    num_lengths: int = option(8, "How many prompt lengths to use, from min_sequence_length up.", low=2, high=32)
    pad_to_multiple_of: int | None = option(None, "Pad prompts to a multiple of this length.", low=1, high=1_048_576)

    def validate(self) -> None:
        longest = self.input_shapes.sequence_length
        if (self.min_sequence_length or 0) > longest:
            raise UsageError(
                f"scenario.min_sequence_length={self.min_sequence_length} is beyond "
                f"scenario.input_shapes.sequence_length={longest}, which is the longest prompt. Raise that."
            )
        for name, value in self.generate_kwargs.items():
            self._validate_kwarg(name, value)
        if self.whole_answers and (given := self.exact_settings()):
            raise UsageError(f"scenario.{given[0]} is for an exact number of tokens. Drop it, or whole_answers.")

    def exact_settings(self) -> list[str]:
        """Those that are set, of the options that ask for an exact number of tokens in place of whole answers."""
        is_set = {
            "new_tokens": self.new_tokens != GenerationOptions.new_tokens,
            "strategy=sample": self.strategy == "sample",
            "pad_to_multiple_of": self.pad_to_multiple_of is not None,
            "generate_kwargs.cache_implementation": "cache_implementation" in self.generate_kwargs,
        }
        return [name for name, found in is_set.items() if found]

    def idle_options(self) -> dict[str, str]:
        idle = {}
        for name, strategy in _OF_A_STRATEGY.items():
            if strategy != self.strategy:
                idle[name] = f"scenario.strategy={strategy}"
        if not self.min_sequence_length:
            idle["num_lengths"] = "scenario.min_sequence_length"
        return idle

    def _validate_kwarg(self, name: str, value: Any) -> None:
        key = f"scenario.generate_kwargs.{name}"
        if name in _OUR_OPTIONS:
            raise UsageError(f"{key} has an option of its own. Use {_OUR_OPTIONS[name]}.")
        if name not in _GENERATE_KWARGS:
            raise UsageError(f"{key} cannot be timed token by token. {suggest(name, _GENERATE_KWARGS)}")
        kind = _GENERATE_KWARGS[name]
        if not isinstance(value, kind):
            raise UsageError(f"{key}={value}: give {'a number' if isinstance(kind, tuple) else 'a ' + kind.__name__}.")
        if name in _FOR_SAMPLING and self.strategy != "sample":
            raise UsageError(f"{key} needs scenario.strategy=sample.")
        if isinstance(kind, tuple):
            self.generate_kwargs[name] = float(self.generate_kwargs[name])
