"""Generation on a server: one streamed request for each row, to /completions or /chat/completions."""

import secrets
from collections.abc import Callable

from runner.backends._http import Refused, Rows
from runner.backends.base import BY_NEXT_TOKENS, BY_OWN_LOG_PROBABILITIES, RunContext, RuntimeInfo
from runner.backends.endpoint import EndpointOptions
from runner.backends.endpoint.connection import BAD_REQUEST, Connection, salted
from runner.backends.endpoint.events import Answer, read_answer
from runner.codec import JsonObject
from runner.errors import JobError, Unsupported
from runner.machine.cores import Placement
from runner.models.checks.continuations import Continuation
from runner.models.decoding import Decoding, Generation
from runner.models.prompts import Prompt, read_chats, unpadded
from runner.models.source import ModelSpec
from runner.pipeline.records import DECODER_START
from runner.schema.groups import UNKNOWN

_LIKELIEST = 5
# What keeps a server from ending a text. With `ignore_eos` alone, vLLM and SGLang choose the end token, and hide it.
_NEVER_ENDING = ("ignore_eos", "min_tokens")
# Ollama caches every prompt, and its older versions do not say so.
_OLLAMA = "fp_ollama"
# A text may come back from our tokens with this many more.
_SLACK_TOKENS = 2


class Completions(Connection):
    def __init__(self, options: EndpointOptions, spec: ModelSpec, placement: Placement, context: RunContext) -> None:
        assert context.prepared is not None
        self._chats = {} if options.api == "completions" else read_chats(context.prepared)
        if options.api == "chat" and not self._chats:
            raise Unsupported("backend.api=chat needs chats. Give `inputs` with messages, or add chat_template=true.")
        super().__init__(options, spec, placement, context)
        self._rows = Rows(context.prompts.rows)
        self._path = "chat/completions" if self._chats else "completions"
        # Found with the first prompt: the form of request that this server takes, and the optional fields.
        self._limit, self._sends_text = "max_tokens", False
        self._optional: JsonObject | None = None
        self._sampling: JsonObject | None = None
        self._last, self._tells_probabilities = Answer(), False
        # Whether each timed prompt starts with a random number, since the server caches whatever we ask.
        self._varies_prompts = False

    def generation(self, prompt: Prompt, decoding: Decoding) -> Generation:
        if DECODER_START in prompt or "pixel_values" in prompt:
            raise Unsupported("An endpoint gets the text of a decoder-only model here. Use backend=pytorch.")
        rows = unpadded(prompt)
        if self._optional is None:
            self._optional = self._negotiate(rows[0])
        settings = dict(self._optional)
        if "min_tokens" in settings:
            settings["min_tokens"] = decoding.new_tokens
        if decoding.sample:
            self._sampling = self._sampling or self._negotiate_sampling(rows[0], decoding)
            settings |= self._sampling
        bodies = [self._body(row, decoding.new_tokens) | settings | self.options.extra_body for row in rows]
        return self._rows.generation(self._timed, bodies, self._tokens_of, as_text=True)

    def continuations(self, prompt: Prompt, new_tokens: int) -> list[Continuation]:
        rows = unpadded(prompt)
        answers = self._rows.map(lambda row: self._ask(self._greedy_body(row, new_tokens)), rows)
        return [
            Continuation(row, answer.pieces, answer.prompt_tokens, answer.new_tokens if answer.counted else None)
            for row, answer in zip(rows, answers, strict=True)
        ]

    def read_back(self) -> RuntimeInfo:
        info, last = super().read_back(), self._last
        plain_prompts = "text" if self._sends_text else "tokens"
        info.details |= {
            "api": self._path,
            "prompts_sent_as": "messages" if self._chats else plain_prompts,
            "kv_cache": UNKNOWN,
            "prompt_cache": UNKNOWN if last.cached_tokens is None else last.cached_tokens > 0,
            "checked_by": BY_OWN_LOG_PROBABILITIES if self._tells_probabilities else BY_NEXT_TOKENS,
        }
        if self._varies_prompts:
            info.details["prompt_cache"] = False
            message = "The server caches every prompt, so each timed one began with a random number."
            info.cautions.append((message, "Only the start of its chat template came from that cache."))
        elif last.cached_tokens is None and not self.options.prompt_cache:
            message = "The server does not say whether it reuses prompts, which would shorten its TTFT."
            info.cautions.append((message, "Start it without a prefix cache."))
        if not last.counted:
            message = "The server does not count its tokens, so each event of its stream was taken for one."
            info.cautions.append((message, "Its rates are too low if an event holds several."))
        return info

    def _negotiate(self, row: list[int]) -> JsonObject:
        """Servers refuse fields that they do not know, so each is tried on a request for one token."""
        try:
            self._find_form(row)
        except Refused as error:
            if error.code in (404, 405) and not self._chats and self.client.status("chat/completions") == 405:
                raise Unsupported("The server takes only chats. Give `inputs`, and add chat_template=true.") from error
            raise
        wanted: JsonObject = {"stream_options": {"include_usage": True}, "ignore_eos": True, "min_tokens": 1}
        # vLLM and SGLang would take it from the model's generation config.
        wanted["repetition_penalty"] = 1.0
        # llama.cpp's way to switch the prompt cache, and that of vLLM and SGLang.
        wanted["cache_prompt"] = self.options.prompt_cache
        if not self.options.prompt_cache:
            wanted["cache_salt"] = ""
        body = self._body(row, 1)
        wanted = self._taken(body, wanted)
        self._tells_probabilities = self._takes(
            body | wanted | self._for_probabilities(),
            lambda answer: not answer.pieces or answer.pieces[0].log_probability is not None,
        )
        again = self._ask(body | wanted)
        if self._sends_text and (again.prompt_tokens or 0) > len(row) + _SLACK_TOKENS:
            raise Unsupported(
                f"The server made {again.prompt_tokens} tokens of a plain prompt that has {len(row)}. It puts its chat "
                "template around the prompt, as Ollama does, or has another tokenizer. Send it chats: give `inputs`, "
                "add chat_template=true, and leave backend.api out."
            )
        always_caches = bool(again.cached_tokens) or again.fingerprint == _OLLAMA
        self._varies_prompts = always_caches and not self.options.prompt_cache and bool(self._chats or self._sends_text)
        return wanted

    def _negotiate_sampling(self, row: list[int], decoding: Decoding) -> JsonObject:
        """What a request leaves out, a server may take from the model's generation config or from its own defaults."""
        body = self._body(row, 1) | {"temperature": decoding.temperature, "seed": decoding.seed}
        # TGI refuses top_p=1, which is its default.
        taken = self._taken(body, {"top_p": decoding.top_p, "top_k": decoding.top_k or -1, "min_p": 0})
        if decoding.top_p < 1 and "top_p" not in taken:
            raise Unsupported("The server does not take top_p. Add scenario.top_p=1.")
        if decoding.top_k and not ("top_k" in taken and self._obeys_top_k(row)):
            raise Unsupported("The server refuses or ignores top_k. Add scenario.top_k=0.")
        return {"temperature": decoding.temperature, "seed": decoding.seed} | taken

    def _obeys_top_k(self, row: list[int]) -> bool:
        """TGI and Ollama drop it in silence. With top_k=1, even a hot draw gives the greedy text, unless logits tie."""
        body = self._body(row, 6) | (self._optional or {})
        greedy = self._ask(body).text
        return any(self._ask(body | {"temperature": 2, "top_k": 1, "seed": seed}).text == greedy for seed in range(4))

    def _taken(self, body: JsonObject, fields: JsonObject) -> JsonObject:
        if self._takes(body | fields):
            return fields
        return {name: value for name, value in fields.items() if self._takes(body | {name: value})}

    def _find_form(self, row: list[int]) -> None:
        try:
            self._ask(self._body(row, 1))
        except Refused as error:
            if error.code in BAD_REQUEST and "max_completion_tokens" in str(error) and self._limit == "max_tokens":
                self._limit = "max_completion_tokens"
            elif error.code in BAD_REQUEST and not (self._chats or self._sends_text):
                self._sends_text = True
            else:
                raise
            try:
                self._find_form(row)
            except Unsupported as limit:
                raise Unsupported(f"{error} {limit}") from error

    def _takes(self, body: JsonObject, is_right: Callable[[Answer], bool] = lambda answer: True) -> bool:
        try:
            return is_right(self._ask(body))
        except Refused as error:
            if error.code not in BAD_REQUEST:
                raise
            return False

    def _for_probabilities(self) -> JsonObject:
        return {"logprobs": True, "top_logprobs": _LIKELIEST} if self._chats else {"logprobs": _LIKELIEST}

    def _greedy_body(self, row: list[int], new_tokens: int) -> JsonObject:
        """It may end by itself: a server that is kept from ending chooses other tokens than its model would."""
        settings = {name: value for name, value in (self._optional or {}).items() if name not in _NEVER_ENDING}
        if self._tells_probabilities:
            settings |= self._for_probabilities()
        return self._body(row, new_tokens) | settings | self.options.extra_body | {"temperature": 0}

    def _body(self, row: list[int], new_tokens: int) -> JsonObject:
        body = {"model": self.served_model, "stream": True, "temperature": 0, self._limit: new_tokens}
        if not self._chats:
            return body | {"prompt": self.text_of(row) if self._sends_text else row}
        if (chat := self._chats.get(tuple(row))) is None:
            raise Unsupported(
                "An example is not a chat, or was cut to fit, so it cannot be sent as one. Use backend.api=completions."
            )
        return body | {"messages": chat}

    def _ask(self, body: JsonObject) -> Answer:
        try:
            answer = read_answer(self.client.events(self._path, salted(body)))
        except (AttributeError, LookupError, TypeError) as error:
            raise JobError(f"The server's stream is not OpenAI's ({error!r}). Check backend.url.") from None
        if not answer.finish_reason:
            raise self.client.cut_short()
        if answer.finish_reason in ("error", "abort"):
            raise self.client.cut_short(f"its finish_reason is {answer.finish_reason}")
        if answer.new_tokens > body[self._limit]:
            raise JobError(
                f"Asked for {body[self._limit]} tokens, but the server made {answer.new_tokens}. "
                f"It ignores {self._limit}: upgrade it."
            )
        return answer

    def _timed(self, body: JsonObject) -> Answer:
        answer = self._last = self._ask(_after_a_number(body) if self._varies_prompts else body)
        if not answer.marks:
            raise JobError("The server's answer to a prompt had no text. Give prompts that it answers, with `inputs`.")
        if self._varies_prompts:
            # They answer another prompt than the example's, so they cannot be checked against it.
            answer.pieces.clear()
        elif answer.cached_tokens and not self.options.prompt_cache:
            raise JobError(
                f"The server reused {answer.cached_tokens} tokens of a prompt, so its TTFT would be a cache hit's. "
                "Start it without a prefix cache, or accept that with backend.prompt_cache=true."
            )
        return answer

    def _tokens_of(self, answer: Answer) -> list[int]:
        return self.tokenizer.encode(answer.text, add_special_tokens=False)


def _after_a_number(body: JsonObject) -> JsonObject:
    number = f"{secrets.randbelow(10**6)}\n"
    if "prompt" in body:
        return body | {"prompt": number + body["prompt"]}
    first, *others = body["messages"]
    return body | {"messages": [first | {"content": number + first["content"]}, *others]}
