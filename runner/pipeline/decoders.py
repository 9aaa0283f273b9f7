"""From the outputs for one record to its answer, as the model's own library gives it."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from runner.pipeline.records import Answer, Arrays, Layout, Window
from runner.pipeline.settings import DecoderSettings
from runner.pipeline.tokens import Tokenizer

# As in the question-answering pipeline of transformers 4.
LONGEST_SPAN = 15
_POOLED = ("sentence_embedding", "text_embeds", "image_embeds")


class Decoder:
    def __init__(self, settings: DecoderSettings, tokenizer: Tokenizer | None = None) -> None:
        self._settings, self._tokenizer = settings, tokenizer

    def decode(self, layout: Layout, outputs: Sequence[Arrays]) -> Answer:
        """`outputs` has those of each of the record's rows."""
        # Each DecoderKind has a method of its name.
        answer: Answer = getattr(self, f"_{self._settings.kind}")(layout, outputs)
        return answer | {"truncated": True} if layout.truncated else answer

    def _outputs(self, layout: Layout, outputs: Sequence[Arrays]) -> Answer:
        window = layout.windows[0]
        return {
            name: (unpadded(array, window) if array.ndim == 2 else array).tolist() for name, array in outputs[0].items()
        }

    def _label(self, layout: Layout, outputs: Sequence[Arrays]) -> Answer:
        scores = self._scores(outputs[0]["logits"])
        return {"label": self._settings.labels[scores.argmax()], "score": float(scores.max())}

    def _labels(self, layout: Layout, outputs: Sequence[Arrays]) -> Answer:
        chosen = {label: score for label, score in self._by_name(outputs[0]).items() if score > 0.5}
        return self._label(layout, outputs) | {"labels": chosen}

    def _regression(self, layout: Layout, outputs: Sequence[Arrays]) -> Answer:
        return self._label(layout, outputs) | {"scores": self._by_name(outputs[0])}

    def _score(self, layout: Layout, outputs: Sequence[Arrays]) -> Answer:
        scores = self._scores(outputs[0]["logits"]).ravel().tolist()
        return {"score": scores[0]} if len(scores) == 1 else {"scores": {str(n): v for n, v in enumerate(scores)}}

    def _embedding(self, layout: Layout, outputs: Sequence[Arrays]) -> Answer:
        found = outputs[0]
        vector = next((found[name] for name in _POOLED if name in found), next(iter(found.values())))
        if vector.ndim == 2:  # One for each token.
            vector = unpadded(vector, layout.windows[0]).mean(0)
        elif vector.ndim > 2:  # A map for each channel.
            vector = vector.reshape(len(vector), -1).mean(1)
        return {"embedding": vector.ravel().tolist()}

    def _entities(self, layout: Layout, outputs: Sequence[Arrays]) -> Answer:
        """As transformers' pipeline with aggregation_strategy="simple"."""
        each = [self._tagged(window, found, layout.text) for window, found in zip(layout.windows, outputs, strict=True)]
        entities = [entity for tokens in each for entity in _grouped(tokens, layout.text) if entity["label"] != "O"]
        if len(each) == 1:
            return {"tokens": each[0], "entities": entities}
        return {"tokens": _without_repeats(each), "entities": _without_overlaps(entities)}

    def _span(self, layout: Layout, outputs: Sequence[Arrays]) -> Answer:
        spans = (_best_span(window, found) for window, found in zip(layout.windows, outputs, strict=True))
        score, start, end = max(spans, key=lambda span: span[0])
        return {"text": layout.text[start:end], "score": score, "start": start, "end": end}

    def _masks(self, layout: Layout, outputs: Sequence[Arrays]) -> Answer:
        """The text, with the likeliest token in the place of each mask."""
        assert self._tokenizer is not None
        ids, likeliest = np.array(layout.windows[0].ids), unpadded(outputs[0]["logits"], layout.windows[0]).argmax(-1)
        return {"text": self._tokenizer.decode(np.where(ids == self._settings.mask_id, likeliest, ids).tolist())}

    def _letters(self, layout: Layout, outputs: Sequence[Arrays]) -> Answer:
        """A CTC model names a letter for each frame. Its tokenizer drops the repeats and the blanks."""
        assert self._tokenizer is not None
        letters = []
        for window, found in zip(layout.windows, outputs, strict=True):
            top = unpadded(found["logits"], window).argmax(-1)
            before, after = (round(share * len(top)) for share in window.margins)
            letters += top[before : len(top) - after].tolist()
        return {"text": self._tokenizer.decode(letters, special=True)}

    def _scores(self, logits: np.ndarray) -> np.ndarray:
        values = logits.astype(np.float64)
        match self._settings.activation:
            case "softmax":
                return _softmax(values)
            case "sigmoid":
                return np.exp(-np.logaddexp(0, -values))
            case "tanh":
                return np.tanh(values)
        return values

    def _by_name(self, outputs: Arrays) -> dict[str, float]:
        return dict(zip(self._settings.labels, self._scores(outputs["logits"]).tolist(), strict=True))

    def _tagged(self, window: Window, outputs: Arrays, text: str) -> list[Answer]:
        scores = _softmax(unpadded(outputs["logits"], window).astype(np.float64))
        return [
            _piece(text, self._settings.labels[row.argmax()], float(row.max()), *offset)
            for offset, row in zip(window.offsets, scores, strict=True)
            if offset
        ]


def unpadded(array: np.ndarray, window: Window) -> np.ndarray:
    if window.length is None:
        return array
    return array[-window.length :] if window.padded_left else array[: window.length]


def _softmax(values: np.ndarray) -> np.ndarray:
    raised = np.exp(values - values.max(-1, keepdims=True))
    return raised / raised.sum(-1, keepdims=True)


def _piece(text: str, label: str, score: float, start: int, end: int) -> Answer:
    return {"text": text[start:end], "label": label, "score": score, "start": start, "end": end}


def _grouped(tokens: list[Answer], text: str) -> list[Answer]:
    """A token joins the one before it if both name the same kind, unless its label starts with B-."""
    groups: list[list[Answer]] = []
    last_kind = None
    for token in tokens:
        label = token["label"]
        kind = label[2:] if label.startswith(("B-", "I-")) else label
        if kind != last_kind or label.startswith("B-"):
            groups.append([])
        groups[-1].append(token)
        last_kind = kind
    entities = []
    for group in groups:
        score = float(np.mean([token["score"] for token in group]))
        entities.append(_piece(text, group[0]["label"].split("-", 1)[-1], score, group[0]["start"], group[-1]["end"]))
    return entities


def _without_overlaps(entities: list[Answer]) -> list[Answer]:
    """Of two that windows found in the same place, the longer stays, or else the surer."""

    def strength(entity: Answer) -> tuple[Any, Any]:
        return entity["end"] - entity["start"], entity["score"]

    kept: list[Answer] = []
    for entity in sorted(entities, key=lambda entity: entity["start"]):
        if kept and entity["start"] < kept[-1]["end"]:
            kept[-1] = max(kept[-1], entity, key=strength)
        else:
            kept.append(entity)
    return kept


def _without_repeats(windows: list[list[Answer]]) -> list[Answer]:
    """Two windows part in the middle of what they share, so that each token has context on both sides."""
    windows = sorted(windows, key=lambda tokens: tokens[0]["start"])
    middles = [(one[-1]["end"] + other[0]["start"]) / 2 for one, other in itertools.pairwise(windows)]
    bounds = itertools.pairwise([0, *middles, np.inf])
    return [
        token
        for tokens, (low, high) in zip(windows, bounds, strict=True)
        for token in tokens
        if low <= token["start"] < high
    ]


def _best_span(window: Window, outputs: Arrays) -> tuple[float, int, int]:
    """Its probability and its offsets. A model points at the first token where a window holds no answer."""
    inside = np.array([offset is not None for offset in window.offsets])
    counted = inside | (np.arange(len(inside)) == 0)
    starts, ends = (
        _softmax(np.where(counted, unpadded(outputs[name], window).astype(np.float64), -np.inf))
        for name in ("start_logits", "end_logits")
    )
    starts, ends = np.where(inside, starts, np.nan), np.where(inside, ends, np.nan)
    following = np.lib.stride_tricks.sliding_window_view(
        np.pad(ends, (0, LONGEST_SPAN - 1), constant_values=np.nan), LONGEST_SPAN
    )
    scores = np.nan_to_num(starts[:, None] * following, nan=-1)
    first, more = divmod(int(scores.argmax()), LONGEST_SPAN)
    start, end = window.offsets[first] or (0, 0), window.offsets[first + more] or (0, 0)
    return float(scores.max()), start[0], end[1]
