"""Do we time the engines as their own tools do, and are our own loops as quick as the GenAI ones?

python benchmarks/engines.py [bare] [llama-bench] [guidellm] [loops]
llama.cpp's programs must be on the PATH. For guidellm, GUIDELLM names that program, in an environment of its own.
"""

import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

import httpx
import numpy as np
from common import SMOLLM, Targets, scratch
from turns import against_bare_loop, our_side, shown

from runner.job.context import SweepResources
from runner.job.model_process import ModelProcess
from runner.machine.clock import RoundPlan
from runner.results.stats.samples import Round, Samples
from runner.results.stats.speedup import noise_interval
from runner.results.stats.tokens import token_metrics

MODEL = SMOLLM
NEW_TOKENS = 48
WORK = [f"model={MODEL}", "scenario=generation", f"scenario.new_tokens={NEW_TOKENS}", "check=false"]
WORK += ["scenario.input_shapes.batch_size=1"]
INT8 = "backend.quantization=int8"
QUESTION = "Explain step by step, and at length, how a bicycle's gears change the force that a rider needs. " * 6


def timed(process, context, calls):
    """TTFT and TPOT in ms. The process is stopped afterwards, so that the other side has the cores."""
    found = token_metrics([process.run_round(RoundPlan(calls, 0, exact=True, lead_in_calls=1))])
    context.pause_last()
    return found["ttft_p50_ms"], found["tpot_p50_ms"]


def ratios(ours, theirs, turns):
    """Our TTFT over theirs and our TPOT over theirs, then the medians of both sides."""
    pairs = [[side() for side in (ours, theirs)[::order]][::order] for order in (1, -1) * (turns // 2)]
    sides = [[[Round([pair[side][figure]]) for pair in pairs] for side in (1, 0)] for figure in (0, 1)]
    return [noise_interval(Samples(*rounds)) for rounds in sides], np.median(pairs, axis=0).round(2).tolist()


def bare(targets, shared):
    for name in ("openvino-genai", "onnxruntime-genai"):
        ratio = against_bare_loop("bare_engine.py", [*WORK, INT8, f"backend={name}"], shared, pairs=4, turns=8)
        targets.judge(abs(ratio.value - 1) <= 0.03, f"{name}: our time / a bare loop's = {shown(ratio)}; within 3%")


def llama_bench(targets, shared):
    with our_side([*WORK, INT8, "backend=llamacpp"], shared) as (context, prepared, built):
        process = ModelProcess(context, prepared, built)
        context.pause_last()
        command = ["llama-bench", "-m", built.files.folder / "model.gguf", "-t", str(prepared.placement.threads)]
        command += ["-p", "0", "-d", "16", "-n", str(NEW_TOKENS), "-r", "3", "-fa", "1", "-o", "json"]

        def theirs():
            [result] = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
            return 1, 1e3 / statistics.median(result["samples_ts"])

        (_, ratio), medians = ratios(lambda: timed(process, context, 3), theirs, 12)
    figure = f"llama.cpp: our TPOT / llama-bench's = {shown(ratio)}, {medians[0][1]} and {medians[1][1]} ms; within 5%"
    targets.judge(abs(ratio.value - 1) <= 0.05, figure)


@contextlib.contextmanager
def llama_server(shared):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with our_side([*WORK, INT8, "backend=llamacpp"], shared) as (_, _, built):
        command = ["llama-server", "-m", built.files.folder / "model.gguf", "--port", str(port), "--alias", MODEL]
        # One thread leaves a core for either client.
        command += ["-t", "1", "-np", "1", "-c", "1024", "--no-cache-prompt", "--cache-ram", "0"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                for _ in range(300):
                    time.sleep(0.1)
                    with contextlib.suppress(httpx.TransportError):
                        if httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success:
                            break
                yield f"http://127.0.0.1:{port}"
            finally:
                server.kill()


def guidellm(targets, shared):
    calls = 6
    Path("chat.jsonl").write_text(json.dumps({"messages": [{"role": "user", "content": QUESTION}]}))
    Path("theirs.json").write_text(json.dumps([{"prompt": QUESTION, "output_tokens_count": NEW_TOKENS}] * calls))
    with llama_server(shared) as url:
        command = [os.environ.get("GUIDELLM", "guidellm"), "run", "--disable-console"]
        command += ["--backend", f"kind=openai_http,target={url},model={MODEL}", "--profile", "kind=synchronous"]
        command += ["--data", "kind=json_file,path=theirs.json", "--constraint", f"kind=max_requests,count={calls}"]
        command += ["--output", "kind=json,path=result.json"]

        def theirs():
            subprocess.run(command, check=True, capture_output=True)
            done = json.loads(Path("result.json").read_text())["benchmarks"][0]["requests"]["successful"]
            assert {request["output_tokens"] for request in done} == {NEW_TOKENS}
            # Its own TPOT includes the first token. Its ITL is our TPOT.
            names = ("time_to_first_token_ms", "inter_token_latency_ms")
            return [statistics.median(request[name] for request in done) for name in names]

        arguments = [*WORK, "inputs=chat.jsonl", "backend=endpoint", f"backend.url={url}/v1"]
        with our_side(arguments, shared) as (context, prepared, built):
            process = ModelProcess(context, prepared, built)
            found, medians = ratios(lambda: timed(process, context, calls), theirs, 10)
    for name, ratio, (ours, other) in zip(("TTFT", "TPOT"), found, zip(*medians, strict=True), strict=True):
        figure = f"endpoint: our {name} / guidellm's = {shown(ratio)}, {ours} and {other} ms; within 5%"
        targets.judge(abs(ratio.value - 1) <= 0.05, figure)


def loops(targets, shared):
    for name in ("openvino", "onnxruntime"):
        work = [*WORK, "scenario.input_shapes.sequence_length=256", INT8]
        with (
            our_side([*work, f"backend={name}"], shared) as plain,
            our_side([*work, f"backend={name}-genai"], shared) as genai,
        ):
            sides = []
            for steps in (plain, genai):
                process = ModelProcess(*steps)
                steps[0].pause_last()
                sides.append(lambda process=process, context=steps[0]: timed(process, context, 1))
            found, medians = ratios(*sides, 8)
        for figure, ratio, (ours, other) in zip(("TTFT", "TPOT"), found, zip(*medians, strict=True), strict=True):
            text = f"{name} / {name}-genai: {figure} {shown(ratio)}, {ours} and {other} ms; at most 1.1"
            targets.judge(ratio.value <= 1.1, text)


if __name__ == "__main__":
    parts = {"bare": bare, "llama-bench": llama_bench, "guidellm": guidellm, "loops": loops}
    all_targets = Targets()
    with scratch(), contextlib.closing(SweepResources()) as resources:
        for part in sys.argv[1:] or parts:
            parts[part](all_targets, resources)
    all_targets.exit()
