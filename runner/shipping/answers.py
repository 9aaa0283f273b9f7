"""From one example's inputs and outputs to its answer. One of these is copied into each predict.py."""

from typing import Any

import numpy as np


def raw_outputs(row: dict[str, Any], reader: Any, settings: dict[str, Any]) -> dict[str, Any]:
    return {name: np.asarray(row[name]).tolist() for name in settings["outputs"] if name in row}


def top_label(row: dict[str, Any], reader: Any, settings: dict[str, Any]) -> dict[str, Any]:
    logits = row["logits"].astype(np.float64)
    return {"label": settings["labels"][logits.argmax()], "score": 1 / np.exp(logits - logits.max()).sum()}


def label_set(row: dict[str, Any], reader: Any, settings: dict[str, Any]) -> dict[str, Any]:
    scores = (1 + np.tanh(row["logits"].astype(np.float64) / 2)) / 2
    chosen = {label: score for label, score in zip(settings["labels"], scores, strict=True) if score > 0.5}
    return {"label": settings["labels"][scores.argmax()], "score": scores.max(), "labels": chosen}


def one_score(row: dict[str, Any], reader: Any, settings: dict[str, Any]) -> dict[str, Any]:
    return {"score": float(row["logits"].ravel()[0])}


def embedding(row: dict[str, Any], reader: Any, settings: dict[str, Any]) -> dict[str, Any]:
    pooled = (row[name] for name in ("sentence_embedding", "text_embeds", "image_embeds") if name in row)
    vectors = next(pooled, row[settings["outputs"][0]])
    if vectors.ndim == 2:  # One for each token.
        vectors = vectors[row["attention_mask"] > 0 if "input_ids" in row else slice(None)].mean(0)
    return {"embedding": vectors.reshape(len(vectors), -1).mean(1).tolist()}


def token_labels(row: dict[str, Any], reader: Any, settings: dict[str, Any]) -> dict[str, Any]:
    found = []
    for place in np.flatnonzero(row.get("context", row["attention_mask"])):
        logits, token = row["logits"][place].astype(np.float64), reader.words([int(row["input_ids"][place])])
        score = 1 / np.exp(logits - logits.max()).sum()
        found.append({"text": token, "label": settings["labels"][logits.argmax()], "score": score})
    return {"tokens": found}


def masked_words(row: dict[str, Any], reader: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """The text, with the likeliest token in the place of each mask."""
    filled = np.where(row["input_ids"] == settings["mask_id"], row["logits"].argmax(-1), row["input_ids"])
    return {"text": reader.words(filled[row["attention_mask"] > 0].tolist())}


def answer_span(row: dict[str, Any], reader: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """The likeliest span of at most 15 tokens of the context."""
    inside = row.get("context", row["attention_mask"]) > 0
    starts, ends = (np.exp(row[name] - row[name].max()) * inside for name in ("start_logits", "end_logits"))
    spans = np.tril(np.triu(np.outer(starts, ends)), 14) / max(starts.sum() * ends.sum(), 1e-30)
    first, last = np.unravel_index(spans.argmax(), spans.shape)
    return {"text": reader.words(row["input_ids"][first : last + 1].tolist()), "score": float(spans.max())}


def heard_letters(row: dict[str, Any], reader: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """A CTC model names a letter for each frame. Repeats and blanks are no letters."""
    top = row["logits"].argmax(-1)[: round(len(row["logits"]) * row.get("heard_share", 1))]
    return {"text": reader.words(top[(np.diff(top, prepend=-1) != 0) & (top != settings["blank_id"])].tolist())}


def generated_text(row: dict[str, Any], reader: Any, settings: dict[str, Any]) -> dict[str, Any]:
    tokens = [int(token) for token in row["tokens"]]
    # Some decoders start from the token that ends a text.
    end = next((place for place, token in enumerate(tokens) if place and token in settings["ends"]), None)
    return {"text": reader.words(tokens[:end])}
