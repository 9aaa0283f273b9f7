"""How a generation config changes the scores of the next token, and how one is drawn. Names are transformers' own."""

import numpy as np

from runner.pipeline.generation import Rules

HONOURED = (
    "sequence_bias",
    "repetition_penalty",
    "no_repeat_ngram_size",
    "encoder_no_repeat_ngram_size",
    "bad_words_ids",
    "min_length",
    "min_new_tokens",
    "forced_bos_token_id",
    "forced_eos_token_id",
    "suppress_tokens",
    "begin_suppress_tokens",
    "renormalize_logits",
    "min_p",
)
_LIKELIEST = 20


def adjusted(scores: np.ndarray, tokens: list[int], start: int, source: list[int], rules: Rules) -> np.ndarray:
    """`tokens` is the sequence so far, which had `start` tokens at first. `source` is what an encoder read."""
    config, scores, made = rules.config, scores.astype(np.float32), len(tokens) - start
    for words, bias in config.get("sequence_bias", ()):
        scores[words[-1]] += bias * _leads_to(tokens, words)
    if penalty := config.get("repetition_penalty"):
        seen = scores[tokens]
        scores[tokens] = np.where(seen < 0, seen * penalty, seen / penalty)
    banned = _repeats(tokens, tokens, config.get("no_repeat_ngram_size", 0))
    banned += _repeats(source, tokens, config.get("encoder_no_repeat_ngram_size", 0))
    for words in config.get("bad_words_ids", ()):
        if _leads_to(tokens, words) and not (len(words) == 1 and words[0] in rules.ends):
            banned.append(words[-1])
    if made < config.get("min_new_tokens", config.get("min_length", 0) - start):
        banned += rules.ends
    scores[[token for token in banned if token < len(scores)]] = -np.inf
    if len(tokens) == 1 and "forced_bos_token_id" in config:
        scores = _only(scores, config["forced_bos_token_id"])
    if made == rules.max_new_tokens - 1 and "forced_eos_token_id" in config:
        scores = _only(scores, config["forced_eos_token_id"])
    suppressed = config.get("suppress_tokens", [])
    # A forced first token does not count as the beginning.
    if made == int(start == 1 and "forced_bos_token_id" in config):
        suppressed = suppressed + config.get("begin_suppress_tokens", [])
    scores[[token for token in suppressed if 0 <= token < len(scores)]] = -np.inf
    return log_softmax(scores) if config.get("renormalize_logits") else scores


def draw(scores: np.ndarray, rules: Rules, random: np.random.Generator) -> int:
    config = rules.config
    count = min(config["top_k"] or len(scores), len(scores))
    best = np.argpartition(-scores, count - 1)[:count]
    best = best[np.argsort(-scores[best], kind="stable")]
    shares = np.exp(log_softmax(scores[best].astype(np.float64) / config["temperature"]))
    kept = (shares.cumsum() - shares < config["top_p"]) & (shares >= config.get("min_p", 0) * shares[0])
    return int(random.choice(best[kept], p=shares[kept] / shares[kept].sum()))


def log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = scores - scores.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def likeliest_of(logits: np.ndarray) -> dict[int, float]:
    scores = log_softmax(logits.astype(np.float64))
    return {int(token): float(scores[token]) for token in np.argsort(-scores)[:_LIKELIEST]}


def _leads_to(tokens: list[int], words: list[int]) -> bool:
    """Whether all of `words` but the last have just been written."""
    return len(words) <= len(tokens) and tokens[len(tokens) - len(words) + 1 :] == words[:-1]


def _repeats(earlier: list[int], tokens: list[int], size: int) -> list[int]:
    """The tokens that would complete a run of `size` that stands in `earlier`."""
    if not size or len(tokens) < size - 1:
        return []
    tail = tokens[len(tokens) - size + 1 :]
    return [earlier[end] for end in range(size - 1, len(earlier)) if earlier[end - size + 1 : end] == tail]


def _only(scores: np.ndarray, token: int | list[int]) -> np.ndarray:
    forced = np.full_like(scores, -np.inf)
    forced[token] = 0
    return forced
