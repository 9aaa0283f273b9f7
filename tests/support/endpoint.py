"""A stand-in for an OpenAI-compatible server on loopback. A real model answers; its habits and faults can be set."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Endpoint(ThreadingHTTPServer):
    daemon_threads = True
    # An HTTP status, or one of: stall, cut, error, redirect.
    fault = None
    # Requests that are answered well before the fault.
    good_requests = 0
    refused_fields = ()
    takes_token_ids = True
    stops_after = None
    tokens_an_event = 1
    cached_tokens = None
    thinks_s = 0
    # Further requests get a 429.
    most_at_once = 1000
    request_queue_size = 64

    def __init__(self, folder):
        import transformers

        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.requests, self.open = [], []

    def prompt_of(self, body):
        if "messages" in body:
            return self.tokenizer.apply_chat_template(body["messages"], add_generation_prompt=True)["input_ids"]
        return self.tokenizer.encode(body["prompt"]) if isinstance(body["prompt"], str) else body["prompt"]

    def continued(self, prompt, count):
        import torch

        tokens = list(prompt)
        with torch.inference_mode():
            for _ in range(count):
                tokens.append(int(self.model(torch.tensor([tokens])).logits[0, -1].argmax()))
        return tokens[len(prompt) :]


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
        server.open.append(self)
        self._start(200, "text/event-stream")
        self._stream(body, fault)
        server.open.remove(self)

    def _stream(self, body, fault):
        server, limit = self.server, body.get("max_tokens") or body["max_completion_tokens"]
        prompt, size = server.prompt_of(body), server.tokens_an_event
        tokens = server.continued(prompt, min(limit, server.stops_after or limit))
        self._send({"choices": [{"delta": {"role": "assistant"}}]})
        time.sleep(server.thinks_s)
        for start in range(0, len(tokens), size):
            text = server.tokenizer.decode(tokens[start : start + size], skip_special_tokens=True)
            self._send({"choices": [{"delta": {"reasoning" if not start else "content": text}}]})
            if fault:
                time.sleep(3 if fault == "stall" else 0)
                return self._send({"error": {"message": "engine dead"}}) if fault == "error" else None
        self._send({"choices": [{"delta": {}, "finish_reason": "length"}]})
        usage = {"prompt_tokens": len(prompt), "completion_tokens": len(tokens)}
        self._send({"choices": [], "usage": usage | {"prompt_tokens_details": {"cached_tokens": server.cached_tokens}}})
        self.wfile.write(b"data: [DONE]\r\n\r\n")

    def _start(self, status, kind, text=""):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.end_headers()
        self.wfile.write(text.encode())

    def _send(self, event):
        self.wfile.write(f": keep-alive\r\ndata: {json.dumps(event)}\r\n\r\n".encode())
