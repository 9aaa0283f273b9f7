"""Reads the stream of a completion or a chat, in the forms that servers give it."""

from collections.abc import Iterable
from dataclasses import dataclass

from runner.backends._http import Stream
from runner.codec import JsonObject
from runner.models.checks.continuations import Piece


@dataclass
class Answer(Stream):
    finished: bool = False
    # What the server counted. Without `counted`, `new_tokens` is the number of pieces.
    counted: bool = False
    prompt_tokens: int | None = None
    cached_tokens: int | None = None


def read_answer(events: Iterable[tuple[float, JsonObject]]) -> Answer:
    answer = Answer()
    for arrived, event in events:
        # The first event may have only the role, and the last only the usage.
        for choice in (event.get("choices") or ())[:1]:
            delta = choice.get("delta") or {}
            thought = delta.get("reasoning_content") or delta.get("reasoning") or ""
            if text := thought + (choice.get("text") or delta.get("content") or ""):
                answer.marks.append(arrived)
                answer.pieces.append(_piece(text, choice.get("logprobs") or {}))
            answer.finished |= bool(choice.get("finish_reason"))
        if (usage := event.get("usage") or {}).get("completion_tokens") is not None:
            answer.counted, answer.new_tokens = True, usage["completion_tokens"]
            answer.prompt_tokens = usage.get("prompt_tokens")
            answer.cached_tokens = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        if answer.cached_tokens is None:
            answer.cached_tokens = (event.get("timings") or {}).get("cache_n")
    answer.new_tokens = answer.new_tokens or len(answer.pieces)
    return answer


def _piece(text: str, told: JsonObject) -> Piece:
    if len(listed := told.get("content") or []) == 1:
        own, others = listed[0]["logprob"], [item["logprob"] for item in listed[0].get("top_logprobs") or ()]
    elif len(listed := told.get("token_logprobs") or []) == 1:
        own, others = listed[0], list(((told.get("top_logprobs") or [{}])[0] or {}).values())
    else:
        return Piece(text)
    highest = sorted((value for value in others if value is not None), reverse=True)
    # Some servers tell the probabilities after greedy sampling has set all but one to zero.
    return (
        Piece(text)
        if own is None or (own == 0 and max(highest[1:], default=-1e3) < -100)
        else Piece(text, own, highest)
    )
