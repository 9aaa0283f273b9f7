"""What a runtime that generates is asked for, and where its tokens go."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from runner.pipeline.records import DECODER_START, Answer, Arrays, InputError, ModelError
from runner.pipeline.settings import GenerationSettings, WhisperSettings

# For a model that is saved without a limit. Some never end a text by themselves.
USUAL_NEW_TOKENS = 2048
# transformers' own, where neither the caller nor the model sets them.
_SAMPLING = {"temperature": 1.0, "top_k": 50, "top_p": 1.0}
_NO_LOCK = nullcontext()


@dataclass(frozen=True)
class Sampling:
    """None takes the value that was saved with the model."""

    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        if self.temperature is not None and not self.temperature > 0:
            raise ValueError("temperature must be above 0. Leave it out for the likeliest text.")
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise ValueError("top_p must be above 0, and at most 1.")
        if (self.top_k or 0) < 0 or not 0 <= (self.seed or 0) < 2**31:
            raise ValueError(f"top_k must be 0 or more, and seed from 0 to {2**31 - 1}.")


@dataclass(frozen=True)
class Rules:
    """For one generation."""

    max_new_tokens: int
    # By transformers' names. When it samples, `do_sample`, `temperature`, `top_k` and `top_p` are all there.
    config: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None
    whisper: WhisperSettings | None = None

    @property
    def ends(self) -> list[int]:
        ends = self.config.get("eos_token_id", [])
        return ends if isinstance(ends, list) else [ends]

    @property
    def samples(self) -> bool:
        return bool(self.config.get("do_sample"))

    @property
    def beams(self) -> int:
        return int(self.config.get("num_beams", 1))


class Output:
    """Takes the tokens of one generation. It knows when the text is over, so every runtime ends alike."""

    def __init__(
        self, rules: Rules, spell: Callable[[Sequence[int]], str], watch: Callable[["Output"], bool] | None = None
    ) -> None:
        """`watch` is called after each token, and stops the generation by returning False."""
        self._rules, self._spell, self._watch = rules, spell, watch
        stops = rules.config.get("stop_strings", [])
        self._stops: list[str] = [stops] if isinstance(stops, str) else stops
        self.tokens: list[int] = []
        self.finish_reason: str | None = None

    @property
    def text(self) -> str:
        return self._spell(self.tokens)

    @property
    def is_watched(self) -> bool:
        """Whether it needs each token as soon as that is chosen."""
        return bool(self._watch or self._stops)

    def add(self, token: int) -> bool:
        """False once no more are wanted."""
        if self.finish_reason:
            return False
        is_last = len(self.tokens) + 1 >= self._rules.max_new_tokens
        if token in self._rules.ends:
            is_forced = is_last and "forced_eos_token_id" in self._rules.config
            self.finish_reason = "length" if is_forced else "stop"
            return False
        self.tokens.append(token)
        if any(stop in self.text for stop in self._stops) or (self._watch and not self._watch(self)):
            self.finish_reason = "stop"
        elif is_last:
            self.finish_reason = "length"
        return self.finish_reason is None

    def add_window(self, tokens: Iterable[int], *, was_cut: bool) -> bool:
        """For a recording, in which the limit on tokens holds for each window."""
        self.tokens += [token for token in tokens if token not in self._rules.ends]
        self.finish_reason = "length" if was_cut else self.finish_reason or "stop"
        return self._watch is None or self._watch(self)

    def answer(self) -> Answer:
        return {"text": self.text, "finish_reason": self.finish_reason or "length"}


@runtime_checkable
class Generates(Protocol):
    """A runtime for a model that generates. A prompt is a batch of one."""

    # The names of a generation config that it honours, beside those for the length and the end of a text.
    honours: Collection[str]

    def generate(self, prompt: Arrays, rules: Rules, output: Output) -> None:
        """Gives `output` each new token, until that wants no more."""

    def likeliest(self, prompt: Arrays) -> dict[int, float]:
        """The log-probabilities of one or more of the likeliest next tokens."""


@runtime_checkable
class GeneratesTogether(Protocol):
    """A runtime that gains by answering several prompts at once, if they are texts for an encoder-decoder."""

    def generate_together(self, prompts: Sequence[Arrays], rules: Rules, outputs: Sequence[Output]) -> None: ...


@runtime_checkable
class BatchesContinuously(Protocol):
    """A runtime that begins a language model's next prompt as soon as one of its batch has ended."""

    def generate_each(self, prompts: Sequence[Arrays], rules: Sequence[Rules], outputs: Sequence[Output]) -> None: ...


def generate_all(
    runtime: Generates,
    prompts: Sequence[Arrays],
    rules: Sequence[Rules],
    outputs: Sequence[Output],
    batch_size: int | None = None,
    lock: AbstractContextManager[Any] = _NO_LOCK,
) -> None:
    """The prompts come shortest first. A runtime whose attribute `callers` allows it gets several calls at a time."""
    if isinstance(runtime, BatchesContinuously):
        with lock:
            runtime.generate_each(prompts, rules, outputs)
        return
    callers = min(getattr(runtime, "callers", 1), len(prompts))
    if batch_size is None or len(prompts) <= batch_size:
        shares = [slice(first, None, callers) for first in range(callers)]
    else:  # The longest come first, so that no caller is left alone with them at the end.
        size = math.ceil(batch_size / callers)
        shares = [slice(max(end - size, 0), end) for end in range(len(prompts), 0, -size)]

    def answer(share: slice) -> None:
        with lock:
            _in_one_call(runtime, prompts[share], rules[share], outputs[share])

    if callers > 1:
        with ThreadPoolExecutor(callers) as pool:
            list(pool.map(answer, shares))
    else:
        for share in shares:
            answer(share)


def _in_one_call(
    runtime: Generates, prompts: Sequence[Arrays], rules: Sequence[Rules], outputs: Sequence[Output]
) -> None:
    go_together = len(prompts) > 1 and {"input_ids", DECODER_START} <= prompts[0].keys() and not rules[0].samples
    if go_together and isinstance(runtime, GeneratesTogether):
        runtime.generate_together(prompts, rules[0], outputs)
        return
    for prompt, its_rules, output in zip(prompts, rules, outputs, strict=True):
        runtime.generate(prompt, its_rules, output)


def refuse_unhonoured(settings: GenerationSettings, honours: Collection[str], *, samples: bool = False) -> None:
    """Raises ModelError."""
    needs = [*settings.needs, *settings.sampling_needs] if samples else settings.needs
    if missing := [name for name in needs if name not in honours]:
        named = ", ".join(f"{name}={str(settings.config[name])[:30]}" for name in missing)
        raise ModelError(f"This runtime cannot honour {named} of the model's generation config.")


def rules_for(
    settings: GenerationSettings,
    prompt: Arrays,
    max_new_tokens: int | None = None,
    sampling: Sampling | None = None,
    *,
    at_most: int | None = None,
) -> Rules:
    """`max_new_tokens` replaces the model's own limit, while `at_most` can only lower it."""
    config = {name: value for name, value in settings.config.items() if name not in ("do_sample", *_SAMPLING)}
    if sampling:
        config |= {"do_sample": True, "num_beams": 1}
        for name, usual in _SAMPLING.items():
            asked = getattr(sampling, name)
            config[name] = settings.config.get(name, usual) if asked is None else asked
    start = len(settings.whisper.start) if settings.whisper else start_of(prompt).shape[1]
    saved_new, saved_whole = config.pop("max_new_tokens", None), config.pop("max_length", None)
    most = max_new_tokens or saved_new or (saved_whole - start if saved_whole else USUAL_NEW_TOKENS)
    if settings.positions:
        most = min(most, settings.positions - start)
    if most < 1:
        raise InputError(f"its {start} tokens leave no room for an answer. Shorten it, or set max_new_tokens.")
    return Rules(min(most, at_most or most), config, sampling.seed if sampling else None, settings.whisper)


def start_of(prompt: Arrays) -> Any:
    """The tokens that the decoder goes on from."""
    return prompt[DECODER_START if DECODER_START in prompt else "input_ids"]
