"""Reads the stream of a completion or a chat, in the forms that servers give it."""

from collections.abc import Iterable
from dataclasses import dataclass

from runner.backends._http import Stream
from runner.codec import JsonObject
from runner.models.checks.continuations import Piece


@dataclass
class Answer(Stream):
    # Empty if the stream ended without one.
    finish_reason: str = ""
    # What the server counted. Without `counted`, `new_tokens` is the number of events that held a token.
    counted: bool = False
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    fingerprint: str | None = None

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)


def read_answer(events: Iterable[tuple[float, JsonObject]]) -> Answer:
    answer, calls_a_tool, finished_at = Answer(), False, 0.0
    for arrived, event in events:
        # The first event may have only the role, and the last only the usage.
        for choice in (event.get("choices") or ())[:1]:
            delta, reason = choice.get("delta") or {}, choice.get("finish_reason")
            thought = delta.get("reasoning_content") or delta.get("reasoning") or ""
            text = thought + (choice.get("text") or delta.get("content") or "")
            # A special token comes as an empty text.
            is_hidden = bool(answer.marks) and not reason and "" in (choice.get("text"), delta.get("content"))
            if text or is_hidden or delta.get("tool_calls"):
                answer.marks.append(arrived)
            # A server rewrites a call of a tool, so the model's own text is known only up to there.
            calls_a_tool |= bool(delta.get("tool_calls"))
            if text and not calls_a_tool:
                answer.pieces.append(_piece(text, choice.get("logprobs") or {}))
            if reason:
                answer.finish_reason, finished_at = reason, arrived
        if (usage := event.get("usage") or {}).get("completion_tokens") is not None:
            answer.counted, answer.new_tokens = True, usage["completion_tokens"]
            answer.prompt_tokens = usage.get("prompt_tokens")
            answer.cached_tokens = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        if answer.cached_tokens is None:
            answer.cached_tokens = (event.get("timings") or {}).get("cache_n")
        answer.fingerprint = event.get("system_fingerprint") or answer.fingerprint
    # The tokens that had no event of their own may be the last ones.
    if 0 < len(answer.marks) < answer.new_tokens and finished_at > answer.marks[-1]:
        answer.marks.append(finished_at)
    answer.new_tokens = answer.new_tokens or len(answer.marks)
    return answer


def _piece(text: str, logprobs: JsonObject) -> Piece:
    of_a_chat = logprobs.get("content") or []
    of_a_completion = logprobs.get("token_logprobs") or []
    if len(of_a_chat) == 1:
        chosen = of_a_chat[0]["logprob"]
        likeliest = [item["logprob"] for item in of_a_chat[0].get("top_logprobs") or ()]
    elif len(of_a_completion) == 1:
        chosen = of_a_completion[0]
        by_token = (logprobs.get("top_logprobs") or [{}])[0] or {}
        likeliest = list(by_token.values())
    else:
        return Piece(text)
    highest = sorted((value for value in likeliest if value is not None), reverse=True)
    # Some servers tell the probabilities after greedy sampling has set all but one to zero.
    is_after_sampling = chosen == 0 and all(value < -100 for value in highest[1:])
    if chosen is None or is_after_sampling:
        return Piece(text)
    return Piece(text, chosen, highest)
