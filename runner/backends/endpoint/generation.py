"""Generation on a server: one streamed request for each row, to /completions or /chat/completions."""

import uuid
from collections.abc import Callable

from runner.backends._http import Refused, Rows
from runner.backends.base import BY_NEXT_TOKENS, BY_OWN_LOG_PROBABILITIES, RunContext, RuntimeInfo
from runner.backends.endpoint import EndpointOptions
from runner.backends.endpoint.connection import BAD_REQUEST, Connection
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
        self._last, self._tells_probabilities = Answer(), False

    def generation(self, prompt: Prompt, decoding: Decoding) -> Generation:
        if DECODER_START in prompt or "pixel_values" in prompt:
            raise Unsupported("An endpoint gets the text of a decoder-only model here. Use backend=pytorch.")
        rows = unpadded(prompt)
        if self._optional is None:
            self._optional = self._negotiate(rows[0])
        settings = {"temperature": 0} | self._optional
        if decoding.sample:
            settings |= {"temperature": decoding.temperature, "top_p": decoding.top_p, "seed": decoding.seed}
        if decoding.sample and decoding.top_k:
            settings["top_k"] = decoding.top_k
            if not self._takes(self._body(rows[0], 1) | settings):
                raise Unsupported("The server does not take top_k. Add scenario.top_k=0.")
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
        if last.cached_tokens is None and not self.options.prompt_cache:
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
        wanted: JsonObject = {"stream_options": {"include_usage": True}, "ignore_eos": True}
        # llama.cpp's way to switch the prompt cache, and that of vLLM and SGLang.
        wanted["cache_prompt"] = self.options.prompt_cache
        if not self.options.prompt_cache:
            wanted["cache_salt"] = ""
        body = self._body(row, 1)
        if not self._takes(body | wanted):
            wanted = {name: value for name, value in wanted.items() if self._takes(body | {name: value})}
        self._tells_probabilities = self._takes(
            body | wanted | self._for_probabilities(),
            lambda answer: not answer.pieces or answer.pieces[0].log_probability is not None,
        )
        return wanted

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
        settings = {name: value for name, value in (self._optional or {}).items() if name != "ignore_eos"}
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
        if "cache_salt" in body:
            body = body | {"cache_salt": uuid.uuid4().hex}
        try:
            answer = read_answer(self.client.events(self._path, body))
        except (AttributeError, LookupError, TypeError) as error:
            raise JobError(f"The server's stream is not OpenAI's ({error!r}). Check backend.url.") from None
        if not answer.finished:
            raise self.client.cut_short()
        if answer.new_tokens > body[self._limit]:
            raise JobError(
                f"Asked for {body[self._limit]} tokens, but the server made {answer.new_tokens}. "
                f"It ignores {self._limit}: upgrade it."
            )
        return answer

    def _timed(self, body: JsonObject) -> Answer:
        answer = self._last = self._ask(body)
        if not answer.marks:
            raise JobError("The server's answer to a prompt had no text. Give prompts that it answers, with `inputs`.")
        if answer.cached_tokens and not self.options.prompt_cache:
            raise JobError(
                f"The server reused {answer.cached_tokens} tokens of a prompt, so its TTFT would be a cache hit's. "
                "Start it without a prefix cache, or accept that with backend.prompt_cache=true."
            )
        return answer

    def _tokens_of(self, answer: Answer) -> list[int]:
        return self.tokenizer.encode("".join(piece.text for piece in answer.pieces), add_special_tokens=False)
