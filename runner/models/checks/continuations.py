"""Checks a server that cannot be fed the reference's tokens: the reference reads the server's own text instead."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from runner.models.checks.answers import Comparison
from runner.models.checks.predictions import Prediction, PredictionTally

_REMEDY = (
    "The server has another model, chat template or repetition penalty. If it only runs coarser weights, such as "
    "4-bit ones, raise `tolerance`."
)


@dataclass(frozen=True)
class Piece:
    """The text of one event of a stream. If that was one token, the server may have told how likely it was."""

    text: str
    log_probability: float | None = None
    highest: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Continuation:
    prompt: list[int]
    pieces: list[Piece]
    # As the server counted them, if it says.
    prompt_tokens: int | None
    new_tokens: int | None


@dataclass(slots=True)
class Generated:
    """One answer under load. A server may give `pieces` in place of `tokens`."""

    example: int
    tokens: list[int]
    pieces: list[Piece] = field(default_factory=list)
    new_tokens: int = 0

    @property
    def is_unknown(self) -> bool:
        """As for a call of a tool, which a server rewrites."""
        return not (self.tokens or self.pieces)

    @property
    def size_bytes(self) -> int:
        return 500 + 40 * len(self.tokens) + 200 * len(self.pieces)


def judge_continuations(
    continuations: Iterable[Continuation],
    tokenizer: Any,
    logits_of: Callable[[list[int], int], np.ndarray],
    tolerance: float,
    ends: Collection[int] = (),
) -> Comparison:
    """`logits_of` gives the reference's logits at so many last positions of some tokens.

    A server that is kept from ending does not choose the tokens in `ends`, so those are not held against it.
    """
    tally, reader = PredictionTally(), _PieceTokenizer(tokenizer)
    miscount = None
    for continuation in continuations:
        if continuation.prompt_tokens not in (None, len(continuation.prompt)):
            miscount = continuation
        if not (predicted := reader.tokens(continuation.pieces)):
            continue
        hidden = (continuation.new_tokens or 0) - len(predicted)
        while True:
            logits = logits_of(continuation.prompt + [token for token, _ in predicted[:-1]], len(predicted))
            # A server leaves special tokens such as <think> out of its text, but counts them.
            tops = logits.argmax(-1).tolist()
            place = next((place for place, top in enumerate(tops) if top not in (predicted[place][0], *ends)), None)
            if hidden <= 0 or place is None or not reader.may_be_hidden(tops[place]):
                break
            predicted.insert(place, (tops[place], Prediction(None, {})))
            hidden -= 1
        for expected, (_, prediction) in zip(logits, predicted, strict=True):
            if expected.argmax() not in ends:
                tally.add(expected, prediction)
            elif hidden > 0:  # It may have chosen the end or another special token here, and gone on from that.
                break
    result = tally.result(tolerance, _REMEDY)
    if miscount:
        result.mismatch = (
            f"The server made {miscount.prompt_tokens} tokens of a prompt that has {len(miscount.prompt)}, so it has "
            "another chat template or tokenizer than the model."
        )
        result.remedy = "Check which model and template it was started with."
    return result


class _PieceTokenizer:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer, self._added = tokenizer, set(tokenizer.added_tokens_decoder)
        # After another token, since some tokenizers drop a space at the start of a text.
        anchor = tokenizer.encode("a", add_special_tokens=False)[-1]
        pairs = [[anchor], *([anchor, token] for token in range(len(tokenizer)))]
        start, *texts = tokenizer.batch_decode(pairs, clean_up_tokenization_spaces=False)
        self._texts = [text.removeprefix(start) for text in texts]
        self._tokens = {text: token for token, text in enumerate(self._texts) if "\ufffd" not in text}

    def may_be_hidden(self, token: int) -> bool:
        return token in self._added or (token < len(self._texts) and self._texts[token].isspace())

    def tokens(self, pieces: list[Piece]) -> list[tuple[int, Prediction]]:
        if 2 * sum(piece.text in self._tokens for piece in pieces) < len(pieces):
            # The server sends several tokens at a time.
            return [(token, Prediction(token, {})) for token in self._encode("".join(piece.text for piece in pieces))]
        predicted: list[tuple[int, Prediction]] = []
        for piece in pieces:
            if (token := self._tokens.get(piece.text)) is None:
                # How the server split this text is a guess, so it is not judged.
                predicted += [(token, Prediction(None, {})) for token in self._encode(piece.text)]
            else:
                known = {} if piece.log_probability is None else {token: piece.log_probability}
                predicted.append((token, Prediction(token, known, piece.highest)))
        return predicted

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False)
