"""Is `decide` quicker than the full grid, does it choose as well, and does its folder run elsewhere?

python benchmarks/decide.py [distilbert] [minilm] [smollm] [choice] [shipped]
`choice` needs `distilbert` before it. `shipped` installs two environments with uv.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from common import DISTILBERT, MINILM, RUNNER, SMOLLM, Targets, reviews, scratch
from turns import our_side, shown

from runner.job.context import SweepResources
from runner.job.model_process import ModelProcess
from runner.machine.clock import RoundPlan
from runner.results.stats.samples import Round, Samples
from runner.results.stats.speedup import noise_interval

EXAMPLES = 400
QUESTIONS = ("Why is the sky blue?", "Name three fruits.", "How do I boil an egg?", "Who wrote Hamlet?")
LIMITS = {
    "distilbert": ["--max-p95-ms", "100", "--min-agreement", "0.98"],
    "minilm": ["--max-p95-ms", "100", "--min-agreement", "0.9"],
    "smollm": ["--min-agreement", "0.9"],
}
# Times the model's own call, on texts that are tokenised already. It answers each line that it is sent.
TIMER = """
import importlib.util, json, sys, time
sys.path.insert(0, sys.argv[1])
assert not importlib.util.find_spec("torch") and not importlib.util.find_spec("runner")
import numpy, predict
runtime = predict.Predictor().runtime
inputs = {key[2:]: own for key, own in numpy.load(sys.argv[2]).items() if key[:2] == "0/"}
for _ in sys.stdin:
    seconds = []
    for _ in range(12):
        start = time.perf_counter()
        runtime.run(inputs)
        seconds.append(time.perf_counter() - start)
    time.sleep(0.1)  # Until its threads have stopped spinning.
    print(json.dumps(seconds[2:]), flush=True)
"""


def work(name):
    if name != "smollm":
        labels = ["columns.label=none"] * (name == "minilm")
        return [f"model={MINILM if name == 'minilm' else DISTILBERT}", f"inputs={reviews(EXAMPLES)}", *labels]
    chats = (json.dumps({"messages": [{"role": "user", "content": question}]}) for question in QUESTIONS)
    Path("chats.jsonl").write_text("\n".join(chats))
    return [f"model={SMOLLM}", "inputs=chats.jsonl", "scenario.new_tokens=16"]


def chosen(*command):
    """The report of the job that it names."""
    printed = subprocess.run([*RUNNER, *command, "--json"], capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    [choice] = json.loads(printed.stdout)["choices"]
    print(choice["reason"], flush=True)
    return json.loads(Path(choice["path"] or "", "report.json").read_text())


def against_the_grid(targets, name):
    arguments, start = work(name), time.monotonic()
    chosen("decide", *arguments, *LIMITS[name], f"output_dir={name}", "cache_dir=cache")
    ours, start = time.monotonic() - start, time.monotonic()
    preset = "decide-generation" if name == "smollm" else "decide"
    grid = [*RUNNER, *arguments, f"sweep={preset}", f"output_dir={name}-grid", "cache_dir=grid-cache"]
    subprocess.run(grid, stdout=subprocess.DEVNULL, check=False)
    best = chosen("recommend", f"{name}-grid", *LIMITS[name])
    theirs = time.monotonic() - start
    shutil.rmtree("grid-cache")
    targets.judge(
        theirs / ours >= 4, f"{name}: {theirs:.0f} s / {ours:.0f} s = {theirs / ours:.1f}; at least 4, goal 6"
    )
    return best


def settings(report):
    """Held-out examples change which are judged, and not the model's speed."""
    return tuple(sorted(report["config"]["arguments"]))


def in_turns(one, other, shared):
    """How many times as fast `one` is. Each round is a pass over all timed batches."""
    samples = Samples()
    with our_side(one, shared) as first, our_side(other, shared) as second:
        for pair in range(4):
            sides = [
                (ModelProcess(*steps), steps[0], rounds)
                for steps, rounds in ((first, samples.job), (second, samples.baseline))
            ]
            for turn in range(4):
                for process, context, rounds in sides[:: -1 if turn % 2 else 1]:
                    for _, idle, _ in sides:
                        idle.pause_last()
                    seconds = process.run_round(
                        RoundPlan(process.loaded.batches, 0, exact=True, lead_in_calls=1)
                    ).seconds
                    rounds.append(Round([np.mean(seconds) / context.job.scenario.input_shapes.batch_size], pair))
            for process, _, _ in sides:
                process.stop()
    return noise_interval(samples)


def choice(targets, best, shared):
    """Its builds are cached by now. That changes no timing."""
    runs = [json.loads(path.read_text()) for path in Path("distilbert").glob("*/report.json")]
    found = [settings(report) for report in runs if "race" not in report]
    command = ["decide", *work("distilbert"), *LIMITS["distilbert"], "cache_dir=cache"]
    found += [settings(chosen(*command, f"output_dir=again{number}")) for number in range(9)]
    speeds = {}
    for candidate in set(found):
        same = {text for text in candidate if not text.startswith("scenario.") or "batch" in text} == set(
            settings(best)
        )
        speeds[candidate] = 1 if same else in_turns(candidate, settings(best), shared).value
        print(f"{found.count(candidate)} times, at {speeds[candidate]:.3f} of the grid's best: {' '.join(candidate)}")
    close = sum(speeds[candidate] >= 1 / 1.05 for candidate in found)
    targets.judge(close >= 9, f"the choice is within 5% of the grid's best in {close} of {len(found)} runs; at least 9")


def shipped(targets, shared):
    for backend in ("onnxruntime", "openvino"):
        job = [f"model={DISTILBERT}", f"backend={backend}", "backend.quantization=int8", "hardware.threads=2"]
        job.append("scenario.input_shapes.batch_size=8")
        chosen("decide", *job, "--ship", backend, f"output_dir={backend}-out", "cache_dir=cache")
        uv, python = [sys.executable, "-m", "uv", "-q"], f"{backend}-env/bin/python"
        subprocess.run([*uv, "venv", "--python", sys.executable, f"{backend}-env"], check=True)
        subprocess.run([*uv, "pip", "install", "--python", python, "-r", f"{backend}/requirements.txt"], check=True)
        subprocess.run([python, "-I", f"{backend}/predict.py", "a fine film"], check=True)
        samples = Samples()
        with our_side(job, shared) as (context, prepared, built):
            for pair in range(4):
                ours, timer = ModelProcess(context, prepared, built), [python, "-I", "-c", TIMER, backend]
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
                with subprocess.Popen([*timer, prepared.entry.folder / "inputs.npz"], **pipes) as theirs:
                    for _ in range(6):
                        context.pause_last()
                        print(file=theirs.stdin, flush=True)
                        samples.baseline.append(Round(json.loads(theirs.stdout.readline()), pair))
                        samples.job.append(
                            Round(ours.run_round(RoundPlan(10, 0, exact=True, lead_in_calls=2)).seconds, pair)
                        )
                ours.stop()
        ratio = noise_interval(samples)
        targets.judge(abs(ratio.value - 1) <= 0.1, f"{backend}: its latency there / ours = {shown(ratio)}; within 10%")


if __name__ == "__main__":
    all_targets, bests = Targets(), {}
    with scratch(), contextlib.closing(SweepResources()) as resources:
        for part in sys.argv[1:] or ["distilbert", "choice", "shipped", "minilm", "smollm"]:
            if part == "choice":
                choice(all_targets, bests["distilbert"], resources)
            elif part == "shipped":
                shipped(all_targets, resources)
            else:
                bests[part] = against_the_grid(all_targets, part)
    all_targets.exit()
