"""Generation on a runtime that can run one step of a decoder. It gives the tokens of transformers' `generate`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from runner.pipeline.generation import Rules
from runner.pipeline.next_token import adjusted, draw, log_softmax

# From the scores of the next token, and the sequence so far, to the scores to choose by.
Adjust = Callable[[np.ndarray, list[int]], np.ndarray]


class Steps(ABC):
    # Without a KV cache, each step is given the whole sequence.
    has_cache = True

    @abstractmethod
    def begin(self, source: dict[str, np.ndarray], beams: int) -> None:
        """Forgets the last generation. `source` is the encoder's input, or empty; each of its rows gets `beams`."""

    @abstractmethod
    def step(self, ids: np.ndarray, mask: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """The logits, as row × position × vocabulary, of which only the last position is read."""

    @abstractmethod
    def reorder(self, rows: np.ndarray) -> None:
        """The next step continues these rows of the cache."""

    def next_logits(self, sequences: list[list[int]], *, is_first: bool) -> np.ndarray:
        mask = np.ones((len(sequences), len(sequences[0])), np.int64)
        new = slice(-1, None) if self.has_cache and not is_first else slice(None)
        ids = np.array([sequence[new] for sequence in sequences], np.int64)
        return self.step(ids, mask, np.ascontiguousarray(mask.cumsum(1)[:, new] - 1))[:, -1]


def search(
    steps: Steps, source: dict[str, np.ndarray], start: list[int], rules: Rules, more: Adjust | None = None
) -> Iterator[int]:
    """The new tokens, with the one that ends the text. `more` changes the scores after the rules have."""
    read = source["input_ids"][0].tolist() if "input_ids" in source else start

    def adjust(scores: np.ndarray, tokens: list[int]) -> np.ndarray:
        scores = adjusted(scores, tokens, len(start), read, rules)
        return more(scores, tokens) if more else scores

    steps.begin(source, rules.beams)
    if rules.beams > 1:
        return iter(_with_beams(steps, start, rules, adjust))
    return _one_by_one(steps, start, rules, adjust)


def _one_by_one(steps: Steps, start: list[int], rules: Rules, adjust: Adjust) -> Iterator[int]:
    tokens, random = list(start), np.random.default_rng(rules.seed)
    for made in range(rules.max_new_tokens):
        scores = adjust(steps.next_logits([tokens], is_first=made == 0)[0], tokens)
        tokens.append(draw(scores, rules, random) if rules.samples else int(scores.argmax()))
        yield tokens[-1]
        if tokens[-1] in rules.ends:
            return


def _with_beams(steps: Steps, start: list[int], rules: Rules, adjust: Adjust) -> list[int]:
    width, penalty = rules.beams, rules.config.get("length_penalty", 1.0)
    stopping = rules.config.get("early_stopping", False)
    # The beams are alike at first, so only one of them counts.
    beams, totals = [start] * width, np.array([0] + [-1e9] * (width - 1), np.float32)
    finished: list[tuple[float, list[int]]] = []
    for made in range(1, rules.max_new_tokens + 1):
        likelihoods = log_softmax(steps.next_logits(beams, is_first=made == 1).astype(np.float32))
        scores = np.stack(list(map(adjust, likelihoods, beams))) + totals[:, None]
        # Enough that `width` of them go on, even if every beam can end here.
        count = min(width * max(2, 1 + len(rules.ends)), scores.size)
        best = np.argpartition(-scores.ravel(), count - 1)[:count]
        going_on = []
        for rank, place in enumerate(best[np.argsort(-scores.ravel()[best], kind="stable")]):
            row, token = divmod(int(place), scores.shape[1])
            if token not in rules.ends and made < rules.max_new_tokens:
                going_on.append((row, token))
            elif rank < width:
                finished.append((float(scores[row, token]) / made**penalty, [*beams[row], token]))
        finished = sorted(finished, key=lambda entry: -entry[0])[:width]
        if not going_on:
            break
        rows, tokens = map(list, zip(*going_on[:width], strict=True))
        beams, totals = [[*beams[row], token] for row, token in going_on[:width]], scores[rows, tokens]
        length = rules.max_new_tokens if stopping == "never" and penalty > 0 else made
        if len(finished) == width and (stopping is True or totals[0] / length**penalty <= finished[-1][0]):
            break
        steps.reorder(np.array(rows))
    return finished[0][1][len(start) :]
