"""Whisper hears 30 s at a time. It says where its last whole sentence ends, and the next window starts there."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from runner.pipeline.generation import Output, Rules
from runner.pipeline.search import Steps, search

# The frames of a spectrogram from one timestamp token to the next.
_FRAMES_A_TIMESTAMP = 2


# The tokens that a window starts from, where None stands for the language that is to be detected.
Start = Sequence[int | None]


class Heard(NamedTuple):
    start: list[int]
    # With the one that ends the text, unless the limit on tokens came first.
    tokens: list[int]


def transcribe(
    hear: Callable[[np.ndarray, Start, bool], Heard], features: np.ndarray, rules: Rules, output: Output
) -> None:
    """`hear` gets one window, what it starts from, and whether it has timestamps."""
    assert rules.whisper is not None
    size, whole = rules.whisper.frames, features.shape[-1]
    with_timestamps = whole > size or bool(rules.config.get("return_timestamps"))
    start: Start = rules.whisper.start_with_timestamps if with_timestamps else rules.whisper.start
    first_timestamp = rules.config.get("no_timestamps_token_id", np.inf) + 1
    heard = 0
    while heard < whole:
        window = features[..., heard : heard + size]
        start, tokens = hear(np.pad(window, ((0, 0), (0, 0), (0, size - window.shape[-1]))), start, with_timestamps)
        was_cut = tokens[-1] not in rules.ends
        if not was_cut:
            tokens.pop()
        kept, timestamp = _whole_sentences(tokens, first_timestamp)
        heard += timestamp * _FRAMES_A_TIMESTAMP if timestamp else size
        if not output.add_window(kept, was_cut=was_cut and not timestamp):
            return


def hear_stepwise(steps: Steps, rules: Rules, window: np.ndarray, template: Start, with_timestamps: bool) -> Heard:
    source = {"input_features": window}
    start = [_language(steps, source, rules) if token is None else token for token in template]
    keep_order = functools.partial(_keep_timestamps_in_order, len(start), rules) if with_timestamps else None
    return Heard(start, list(search(steps, source, start, rules, keep_order)))


def sounding_frames(features: np.ndarray) -> int:
    """The frames of a spectrogram up to the first of the equal ones that pad it."""
    different = np.flatnonzero((features[0] != features[0, :, -1:]).any(0))
    return int(different[-1]) + 2 if len(different) else 1


@contextlib.contextmanager
def encoding_once(encoder: Any) -> Iterator[None]:
    """transformers runs Whisper's encoder to detect the language, and again on the same window to transcribe it."""
    forward = encoder.forward
    last: list[Any] = []

    @functools.wraps(forward)
    def remembering(input_features: Any, *more: Any, **named: Any) -> Any:
        if not (last and last[0].equal(input_features)):
            last[:] = input_features, forward(input_features, *more, **named)
        return copy.copy(last[1])  # A search with beams changes it.

    encoder.forward = remembering
    try:
        yield
    finally:
        encoder.forward = forward


def _language(steps: Steps, source: dict[str, np.ndarray], rules: Rules) -> int:
    steps.begin(source, 1)
    logits = steps.next_logits([[rules.config["decoder_start_token_id"]]], is_first=True)[0]
    return int(max(rules.config["lang_to_id"].values(), key=lambda token: logits[token]))


def _whole_sentences(tokens: list[int], first_timestamp: int) -> tuple[list[int], int]:
    """Also returns the timestamp at which they end, or 0 if they fill the window. Two timestamps part sentences."""
    is_timestamp = [token >= first_timestamp for token in tokens]
    parts = [place for place in range(1, len(tokens)) if is_timestamp[place - 1] and is_timestamp[place]]
    if not parts or is_timestamp[-2:] == [False, True]:
        return tokens, 0
    return tokens[: parts[-1] + 1], tokens[parts[-1] - 1] - first_timestamp


def _keep_timestamps_in_order(start: int, rules: Rules, scores: np.ndarray, tokens: list[int]) -> np.ndarray:
    """A timestamp stands before and after each sentence, and time does not run backwards."""
    first, said = rules.config["no_timestamps_token_id"] + 1, tokens[start:]
    scores[first - 1] = -np.inf
    after_timestamp = bool(said) and said[-1] >= first
    ends_a_sentence = after_timestamp and len(said) > 1 and said[-2] < first
    if ends_a_sentence:
        scores[: rules.ends[0]] = -np.inf
    elif after_timestamp:
        scores[first:] = -np.inf
    if timestamps := [token for token in said if token >= first]:
        scores[first : timestamps[-1] + (0 if ends_a_sentence else 1)] = -np.inf
    if not said:
        scores[:first] = -np.inf
        scores[first + rules.config.get("max_initial_timestamp_index", len(scores)) + 1 :] = -np.inf
    # All timestamps together may be likelier than the likeliest word.
    if np.logaddexp.reduce(scores[first:]) > scores[:first].max():
        scores[:first] = -np.inf
    return scores
