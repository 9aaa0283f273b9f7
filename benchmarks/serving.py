"""Does serve.py keep the promise of `decide --rate`, at little cost, and under overload?

python -m runner decide model=sentence-transformers/all-MiniLM-L6-v2 inputs=examples/reviews.csv \\
  --rate 500 --max-p95-ms 50 --ship ship
python benchmarks/serving.py ship [lone] [soak] [replays] [infinity]

The client shares no code with the product. It needs Poisson arrivals and a check of each answer, and must be light,
since it runs on the server's cores. `infinity` needs infinity-emb in an environment of its own, with its program in the
variable INFINITY_EMB. Version 0.0.78 runs with these:

pip install 'infinity-emb[server,optimum,torch]' 'transformers<4.49' 'optimum<2' 'click<8.2' 'pyarrow<18' torch==2.8.0
"""

import argparse
import asyncio
import base64
import contextlib
import csv
import json
import os
import random
import re
import runpy
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import psutil
import uvloop
from common import MINILM, Targets, scratch
from huggingface_hub.constants import HF_HUB_CACHE

TEXTS = Path(__file__).parents[1] / "examples/reviews.csv"
ONNX = "--engine optimum --model-id Xenova/all-MiniLM-L6-v2 --pooling-method mean"
ENGINES = {
    "onnx": f"{ONNX} --onnx-do-not-prefer-quantized",
    "int8": ONNX,
    "torch": f"--engine torch --model-id {MINILM} --no-bettertransformer",
}
INFINITY = {f"{name}-{size}": f"{flags} --batch-size {size}" for name, flags in ENGINES.items() for size in (1, 8, 32)}
STEPS = (1.4, 1.4, 1.2, 1.2, *[1.08] * 8)


def request_for(text):
    body = json.dumps({"model": "m", "input": text, "encoding_format": "base64"}).encode()
    head = "POST /v1/embeddings HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def length_in(head):
    return int(re.search(rb"(?i)content-length: (\d+)", head)[1])


class Client:
    def __init__(self, port, texts):
        self.port, self.texts, self._idle = port, texts, []

    async def embed(self, text):
        """The status and the body."""
        # A server closes a connection that has been idle for long.
        self._idle = [pair for pair in self._idle if not pair[0].at_eof()]
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(request_for(text))
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(length_in(head))
        self._idle.append((reader, writer))
        return int(head[9:12]), body

    def hang_up(self):
        while self._idle:
            self._idle.pop()[1].close()

    def send(self, rate, seconds, seed=0, on_answer=None):
        """Each request's status, and its milliseconds from when it was due. It gives up at 500 open requests."""
        chance, results, open_requests = random.Random(seed), [], set()

        async def one(due, text):
            status, body = await self.embed(text)
            results.append((status, (time.perf_counter() - due) * 1e3))
            if on_answer and status == 200:
                on_answer(text, body)

        async def run():
            due = start = time.perf_counter()
            while (due := due + chance.expovariate(rate)) < start + seconds and len(open_requests) < 500:
                await asyncio.sleep(max(due - time.perf_counter(), 0))
                task = asyncio.create_task(one(min(due, time.perf_counter()), chance.choice(self.texts)))
                open_requests.add(task)
                task.add_done_callback(open_requests.discard)
            await asyncio.gather(*open_requests)
            self.hang_up()

        uvloop.run(run())
        return np.array(results).T

    def p95_ms(self, rate, seconds, seed=0):
        """A request that is refused misses any limit."""
        statuses, times = self.send(rate, seconds, seed)
        return np.quantile(np.where(statuses == 200, times, np.inf), 0.95, method="inverted_cdf")


class Folder:
    def __init__(self, path, texts):
        self.path = path.resolve()
        self.promised = json.loads((path / "decision.json").read_bytes())["capacity_low"]
        self.limit_ms = json.loads((path / "service.json").read_bytes())["max_p95_ms"]
        with texts.open(newline="") as file:
            is_table = texts.suffix == ".csv"
            self.texts = [row["text"] for row in csv.DictReader(file)] if is_table else file.read().splitlines()

    def predictor(self):
        return runpy.run_path(str(self.path / "predict.py"))["Predictor"]()

    @contextlib.contextmanager
    def serving(self, *command):
        """Its own serve.py, unless another server's command is given."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command = [*(command or (sys.executable, self.path / "serve.py")), "--host", "127.0.0.1", "--port", str(port)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"DO_NOT_TRACK": "1"}) as server:
            try:
                while not _is_healthy(port):
                    assert server.poll() is None
                    time.sleep(0.2)
                time.sleep(1)  # The other replicas.
                yield Client(port, self.texts), psutil.Process(server.pid)
            finally:
                server.terminate()


def _is_healthy(port):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success


def lone(targets, folder, given):
    """Each text goes to the server and to a Predictor in this process, in turns, after the same idle time.

    The client is a bare socket, so that next to none of the time is its own.
    """

    def directly(text):
        start = time.perf_counter()
        next(predictor([{"text": text}]))
        return (time.perf_counter() - start) * 1e3

    def over_http(text):
        request, start = request_for(text), time.perf_counter()
        connection.sendall(request)
        head, _, body = connection.recv(2**16).partition(b"\r\n\r\n")
        end = time.perf_counter()
        while len(body) < length_in(head):
            body += connection.recv(2**16)
            end = time.perf_counter()
        assert head.startswith(b"HTTP/1.1 200")
        return (end - start) * 1e3

    def after_a_pause(send, text):
        time.sleep(0.01)
        return send(text)

    predictor = folder.predictor()
    with folder.serving() as (client, _), socket.create_connection(("127.0.0.1", client.port)) as connection:
        pairs = [(after_a_pause(directly, text), after_a_pause(over_http, text)) for text in folder.texts[:300]]
    added, direct = statistics.median(b - a for a, b in pairs), statistics.median(a for a, _ in pairs)
    figure = f"the server adds {added:.2f} ms to a lone request's {direct:.2f}; at most 1"
    targets.judge(added <= 1, figure)


def soak(targets, folder, given):
    texts = folder.texts[:500]
    right = dict(
        zip(
            texts,
            (np.array(one["embedding"]) for one in folder.predictor()({"text": text} for text in texts)),
            strict=True,
        )
    )
    cosines, sizes, runs = [], [], []

    def check(text, body):
        found = np.frombuffer(base64.b64decode(json.loads(body)["data"][0]["embedding"]), "<f4")
        cosines.append(found @ right[text] / np.linalg.norm(found) / np.linalg.norm(right[text]))

    measured = json.loads((folder.path / "decision.json").read_bytes())["capacity_requests_s"]
    with folder.serving() as (client, server):
        client.texts = texts
        for part in range(10):
            runs.append(client.send(3 * measured, given.soak_seconds / 10, part, check))
            sizes.append(sum(one.memory_info().rss for one in (server, *server.children(True))) / 2**20)
    statuses, times = np.concatenate(runs, axis=1)
    answered, refused = (np.percentile(times[statuses == status], 95) for status in (200, 503))
    rates = f"{len(statuses) / given.soak_seconds:.0f} requests a second, of which {(statuses == 200).mean():.0%}"
    targets.judge(set(statuses) == {200, 503}, f"{rates} were answered; the p95 of a refusal is {refused:.1f} ms")
    figure = f"the p95 of the answers is {answered:.1f} ms; at most {folder.limit_ms:g}"
    targets.judge(answered <= folder.limit_ms, figure)
    figure = f"the least cosine of {len(cosines):,} answers with their own: {min(cosines):.4f}"
    targets.judge(min(cosines) > 0.98, figure)
    targets.judge(sizes[-1] < 1.02 * sizes[1], f"memory after each tenth: {np.round(sizes).tolist()} MiB; flat")


def replays(targets, folder, given):
    """Each has a fresh server, and they are spread evenly over the time."""
    start, at_promise, beyond = time.monotonic(), [], []
    for number in range(given.replays):
        time.sleep(max(start + number * given.minutes * 60 / given.replays - time.monotonic(), 0))
        with folder.serving() as (client, _):
            at_promise.append(client.p95_ms(folder.promised, given.seconds, given.seed + number))
            beyond.append(client.p95_ms(1.5 * folder.promised, given.seconds, given.seed + number))
        print(
            f"p95 at {folder.promised:.0f} a second: {at_promise[-1]:.1f} ms; at 1.5 times: {beyond[-1]:.1f}",
            flush=True,
        )
    met, also = (sum(p95 <= folder.limit_ms for p95 in found) for found in (at_promise, beyond))
    figure = f"the promised rate meets the limit in {met} of {given.replays}; 19 of 20"
    targets.judge(met >= 0.95 * given.replays, figure)
    targets.judge(also < given.replays / 2, f"1.5 times that rate meets it in {also}; in fewer than half")


def infinity(targets, folder, given):
    """Each server's rate goes up after a run that meets the limit, and down after one that misses it.

    Unlike a bisection, that recovers from a stall. They take turns and get the same arrivals, so drift favours none.
    """
    program = [os.environ["INFINITY_EMB"], "v2", "--log-level", "error", "--url-prefix", "/v1"]
    program += ["--device", "cpu", "--no-model-warmup"]
    commands = {"serve.py": []}
    for name in given.settings:
        # It keeps an optimised graph in the second folder, and would take one engine's for another's.
        caches = [f"HF_HUB_CACHE={HF_HUB_CACHE}", f"HUGGINGFACE_HUB_CACHE={name}"]
        commands[name] = ["env", *caches, *program, *INFINITY[name].split()]
    rates = {name: [folder.promised] for name in commands}
    with scratch(), contextlib.ExitStack() as servers:
        clients = {name: servers.enter_context(folder.serving(*command))[0] for name, command in commands.items()}
        for client in clients.values():
            client.send(folder.promised, 3)
        for seed, step in enumerate(STEPS):
            for name, client in clients.items():
                rate = rates[name][-1]
                p95_ms = client.p95_ms(rate, given.seconds, seed)
                rates[name].append(rate * step if p95_ms <= folder.limit_ms else rate / step)
                print(f"{name} at {rate:.0f} a second: p95 {p95_ms:.1f} ms", flush=True)
    ours, *theirs = (statistics.geometric_mean(tried[-len(STEPS) // 2 :]) for tried in rates.values())
    figure = f"serve.py takes {ours:.0f} a second, {ours / max(theirs):.2f} times infinity-emb's best; 1.5, goal 2"
    targets.judge(ours >= 1.5 * max(theirs), figure)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (lone, soak, replays, infinity)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--texts", type=Path, default=TEXTS, help="those that the folder was measured on")
    parser.add_argument("--seconds", type=float, default=20, help="of one run at one rate")
    parser.add_argument("--replays", type=int, default=20)
    parser.add_argument("--minutes", type=float, default=30, help="over which the replays are spread")
    parser.add_argument("--seed", type=int, default=0, help="of the first replay's arrivals")
    parser.add_argument("--soak-seconds", type=float, default=600)
    parser.add_argument("--settings", nargs="+", choices=INFINITY, default=list(INFINITY))
    arguments, all_targets = parser.parse_args(), Targets()
    for part in arguments.parts or parts:
        parts[part](all_targets, Folder(arguments.folder, arguments.texts), arguments)
    all_targets.exit()
