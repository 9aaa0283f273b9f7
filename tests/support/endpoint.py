"""A stand-in for an OpenAI-compatible server on loopback. A real model answers; its habits and faults can be set."""

import contextlib
import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import MappingProxyType

# What the source of each server says that it does. None of them has been run.
VLLM = {"ignored_fields": (), "defaults": {"repetition_penalty": 3.0, "top_k": 2}, "caches": True}
_PLAIN = {"ignored_fields": ("ignore_eos", "min_tokens", "top_k", "cache_salt"), "takes_token_ids": False}
TGI = _PLAIN | {"refuses_top_p_of_1": True}
OLLAMA = _PLAIN | {"wraps_prompts": True, "caches": True, "fingerprint": "fp_ollama"}


class Endpoint(ThreadingHTTPServer):
    daemon_threads = True
    # An HTTP status, or one of: stall, ping, cut, error, or a finish_reason after `finish `.
    fault = None
    # Requests that are answered well before the fault.
    good_requests = 0
    refused_fields = ()
    takes_token_ids = True
    stops_after = None
    tokens_an_event = 1
    cached_tokens = None
    # The fields that it drops in silence, and those that it fills in where a request has none.
    ignored_fields = ("ignore_eos", "min_tokens", "top_k")
    defaults = MappingProxyType({})
    refuses_top_p_of_1 = False
    # Whether it puts its chat template around a plain prompt, and whether it reuses the start of earlier prompts.
    wraps_prompts = False
    caches = False
    fingerprint = None
    thinks_s = 0
    # Further requests get a 429.
    most_at_once = 1000
    request_queue_size = 64

    def __init__(self, folder):
        import torch
        import transformers

        # Or the thread of each request would start threads of its own.
        torch.set_num_threads(1)
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.requests, self.open = [], []
        # Each prompt with its salt, and how many of its tokens were in the cache.
        self.seen, self.hits = [], []

    def prompt_of(self, body):
        if "messages" in body or self.wraps_prompts:
            chat = body.get("messages") or [{"role": "user", "content": body["prompt"]}]
            return self.tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        return self.tokenizer.encode(body["prompt"]) if isinstance(body["prompt"], str) else body["prompt"]

    def cached(self, prompt, salt):
        if not self.caches:
            return self.cached_tokens
        shared = (_shared_start(prompt, other) for other, its_salt in self.seen if its_salt == salt)
        self.hits.append(max(shared, default=0))
        self.seen.append((prompt, salt))
        return self.hits[-1]

    def continued(self, prompt, count, body):
        """It goes on after an end token, which `min_tokens` keeps it from choosing."""
        import torch

        tokens, chance = list(prompt), torch.Generator().manual_seed(body.get("seed", 0))
        penalty = body.get("repetition_penalty", 1)
        with torch.inference_mode():
            for made in range(count):
                logits = self.model(torch.tensor([tokens])).logits[0, -1]
                logits[tokens] = torch.minimum(logits[tokens] * penalty, logits[tokens] / penalty)
                if made < body.get("min_tokens", 0):
                    logits[self.tokenizer.eos_token_id] = -torch.inf
                if body.get("top_k", 0) > 0:
                    logits[logits < logits.topk(min(body["top_k"], len(logits))).values[-1]] = -torch.inf
                if body["temperature"]:
                    tokens.append(
                        int(torch.multinomial((logits / body["temperature"]).softmax(0), 1, generator=chance))
                    )
                else:
                    tokens.append(int(logits.argmax()))
                if tokens[-1] == self.tokenizer.eos_token_id and not body.get("ignore_eos"):
                    break
        return tokens[len(prompt) :]

    def embedded(self, prompt):
        import torch

        with torch.inference_mode():
            return self.model.model(torch.tensor([prompt])).last_hidden_state[0, -1].tolist()


def _shared_start(one, other):
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))


@contextlib.contextmanager
def stand_in(folder, **habits):
    with Endpoint(folder) as server:
        vars(server).update(habits)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self._start(200, "application/json", json.dumps({"data": [{"id": "theirs"}]}))

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append((self.path, self.headers.get("Authorization"), body))
        fault = server.fault if len(server.requests) > server.good_requests else None
        if isinstance(fault, int):
            return self._start(fault, "text/plain", f"No, {self.headers.get('Authorization')}.")
        if refused := body.keys() & server.refused_fields:
            return self._start(400, "text/plain", f"{refused} is unknown. Did you mean max_completion_tokens?")
        if isinstance(body.get("prompt"), list) and not server.takes_token_ids:
            return self._start(422, "text/plain", "prompt must be a string")
        if len(server.open) >= server.most_at_once:
            return self._start(429, "text/plain", "Busy.")
        body = {name: value for name, value in (server.defaults | body).items() if name not in server.ignored_fields}
        if "input" in body:
            for prompt in body["input"]:
                server.cached(prompt, body.get("cache_salt"))
            data = [{"index": row, "embedding": server.embedded(prompt)} for row, prompt in enumerate(body["input"])]
            return self._start(200, "application/json", json.dumps({"data": data}))
        self._start(200, "text/event-stream")
        if server.refuses_top_p_of_1 and body.get("top_p") == 1:
            return self._send({"error": {"message": "Input validation error: `top_p` must be > 0.0 and < 1.0"}})
        server.open.append(self)
        self._stream(body, fault)
        server.open.remove(self)

    def _stream(self, body, fault):
        server, limit = self.server, body.get("max_tokens") or body["max_completion_tokens"]
        prompt, size = server.prompt_of(body), server.tokens_an_event
        tokens = server.continued(prompt, min(limit, server.stops_after or limit), body)
        self._send({"choices": [{"delta": {"role": "assistant"}}]})
        time.sleep(server.thinks_s)
        for start in range(0, len(tokens), size):
            text = server.tokenizer.decode(tokens[start : start + size], skip_special_tokens=True)
            self._send({"choices": [{"delta": {"reasoning" if not start else "content": text}}]})
            if fault:
                return self._fail(fault)
        self._send({"choices": [{"delta": {}, "finish_reason": "length"}]})
        usage = {"prompt_tokens": len(prompt), "completion_tokens": len(tokens)}
        usage["prompt_tokens_details"] = {"cached_tokens": server.cached(prompt, body.get("cache_salt"))}
        self._send({"choices": [], "usage": usage, "system_fingerprint": server.fingerprint})
        self.wfile.write(b"data: [DONE]\r\n\r\n")

    def _fail(self, fault):
        if fault == "stall":
            time.sleep(3)
        elif fault == "error":
            self._send({"error": {"message": "engine dead"}})
        elif fault.startswith("finish "):
            self._send({"choices": [{"delta": {}, "finish_reason": fault.removeprefix("finish ")}]})
        elif fault == "ping":
            with contextlib.suppress(ConnectionError):
                for _ in range(300):
                    self.wfile.write(b": ping\n\n")
                    time.sleep(0.1)

    def _start(self, status, kind, text=""):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.end_headers()
        self.wfile.write(text.encode())

    def _send(self, event):
        self.wfile.write(f": keep-alive\r\ndata: {json.dumps(event)}\r\n\r\n".encode())
