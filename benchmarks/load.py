"""Is scenario=load right, sure and quick?

python benchmarks/load.py [worked] [stall] [sender] [loadgen] [guidellm] [replay]
`loadgen` needs the package mlcommons-loadgen. `guidellm` needs what engines.py says.
"""

import contextlib
import json
import os
import queue
import re
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import engines
import numpy as np
from common import DISTILBERT, RUNNER, Targets, reports, reviews, run, scratch
from turns import our_side

from runner.job.context import SweepResources
from runner.job.methods.load import LoadTrial, under_load
from runner.job.model_process import ModelProcess
from runner.job.traffic import ReplicaLoadGenerator
from runner.job.worker.files import INPUTS, Batches
from runner.results.stats.queueing import Replicas
from runner.results.stats.traffic import arrival_times, percentile, times_of

LOAD = ["scenario=load", "baseline=none"]
MODEL = """
import time, torch

class Net(torch.nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        end = time.perf_counter() + {seconds}
        while time.perf_counter() < end:
            pass
        return x

def make(shapes):
    return Net(), {{"x": torch.ones(shapes["batch_size"], 4)}}
"""


def spinning(name, seconds):
    Path(f"{name}.py").write_text(MODEL.format(seconds=seconds))
    return [*LOAD, f"model={name}.py:make", "hardware.threads=1"]


def worked(targets, shared):
    job = [*spinning("ten", 0.01), "scenario.max_p95_ms=50"]
    [fixed], [search] = run(*job, "scenario.rate=50", "scenario.duration=120"), run(*job, output="search")
    found = fixed["metrics"] | {"capacity_requests_s": search["metrics"]["capacity_requests_s"]}
    wanted = {"response_mean_ms": 15.0, "response_p95_ms": 30.6, "response_p99_ms": 43.4, "capacity_requests_s": 69}
    [sent] = [
        run for run in json.loads(Path("out", fixed["job"], "samples.json").read_text())["load"] if run["reported"]
    ]
    call_s = float(np.mean(np.subtract(sent["end_s"], sent["start_s"]) + sent["lag_s"]))
    ideal = Replicas(np.ones(1), np.nan, np.nan, np.array([call_s])).answer(np.array(sent["due_s"])).response * 1e3
    figures = np.round([ideal.mean(), *np.percentile(ideal, (95, 99))], 1)
    print(f"with PyTorch's conversions a request takes {call_s * 1e3:.2f} ms, for which an ideal queue gives {figures}")
    for name, theory in wanted.items():
        targets.judge(abs(found[name] / theory - 1) <= 0.1, f"{name}: {found[name]:.1f}; within 10% of {theory}")


def stall(targets, shared):
    job = spinning("stall", "(1.0 if self.calls == 700 else 0.01)")
    [report] = run(*job, "scenario.rate=50", "scenario.duration=20", output="stall")
    p99 = report["metrics"]["response_p99_ms"]
    targets.judge(p99 > 500, f"with one stall of a second in 20 s, the p99 is {p99:.0f} ms; over 500")


def sender(targets, shared):
    sizes = []
    for seconds in (10, 40):
        job = [*spinning("nothing", 0), "scenario.rate=2000", f"scenario.duration={seconds}", "cache_dir=cache"]
        parent = subprocess.Popen([*RUNNER, *job, f"output_dir=sender{seconds}"], stdout=subprocess.DEVNULL)
        peak_kib = os.wait4(parent.pid, 0)[2].ru_maxrss
        found = reports(f"sender{seconds}")[0]["metrics"]
        sizes.append(np.array([peak_kib * 1024, found["process_memory_mib"] * 2**20]))
    lag, rate = found["send_lag_p99_ms"], found["requests_s"]
    targets.judge(lag < 2 and rate > 1990, f"{rate:.0f} requests a second with a p99 lag of {lag:.2f} ms; under 2")
    ours, worker = (sizes[1] - sizes[0]) / 60_000
    figure = f"each further request takes {ours:.0f} bytes in the parent and {worker:.0f} in the worker; under 2,000"
    targets.judge(max(ours, worker) < 2000, figure)


@contextlib.contextmanager
def rig_of(arguments, shared):
    with our_side([*LOAD, *arguments], shared) as (context, prepared, built):
        model = ModelProcess(context, prepared, built)
        yield ReplicaLoadGenerator(context, model, context.job.traffic), context, prepared, built


def p95_ms(run):
    return percentile(times_of([run]).response, 0.95) * 1e3


def against(targets, name, theirs, rig, context, turns):
    """Each of their runs is followed by ours on the same arrivals, which takes the luck of the draw out."""
    pairs = []
    for seed in range(turns):
        context.pause_last()
        times, their_ms = theirs(seed)
        pairs.append((p95_ms(rig.open_loop([moment - min(times) for moment in sorted(times)], 30)), their_ms))
    each = sorted(ours / other for ours, other in pairs)
    ours, other = np.median(pairs, axis=0)
    figure = f"our p95 / {name}'s = {statistics.median(each):.3f} ({each[0]:.2f} to {each[-1]:.2f} in {turns} turns)"
    targets.judge(abs(statistics.median(each) - 1) <= 0.1, f"{figure}, {ours:.1f} and {other:.1f} ms; within 10%")


def loadgen(targets, shared):
    import mlperf_loadgen as lg
    import onnxruntime

    # One thread leaves a core for LoadGen's own.
    job = [f"model={DISTILBERT}", "backend=onnxruntime", "hardware.threads=1", "scenario.request=inference"]
    with rig_of(job, shared) as (rig, context, prepared, built):
        rate = 0.5 / statistics.median(times_of([rig.closed_loop(1, 1, range(5, 1000))]).response)
        options, feeds = onnxruntime.SessionOptions(), Batches(prepared.entry.folder / INPUTS)[0]
        options.intra_op_num_threads = 1
        session, waiting = onnxruntime.InferenceSession(built.files.folder / "model.onnx", options), queue.SimpleQueue()

        def serve():
            while True:
                sample = waiting.get()
                session.run(None, feeds)
                lg.QuerySamplesComplete([lg.QuerySampleResponse(sample, 0, 0)])

        def theirs(seed):
            times, settings = [], lg.TestSettings()
            settings.scenario, settings.mode = lg.TestScenario.Server, lg.TestMode.PerformanceOnly
            settings.server_target_qps, settings.schedule_rng_seed = rate, seed
            settings.min_duration_ms, settings.min_query_count = 8000, 1

            def issue(samples):
                times.append(time.perf_counter())
                waiting.put(samples[0].id)

            sut, library = lg.ConstructSUT(issue, lambda: None), lg.ConstructQSL(8, 8, lambda _: None, lambda _: None)
            logging = lg.LogSettings()
            logging.enable_trace = False
            lg.StartTestWithLogSettings(sut, library, settings, logging)
            lg.DestroyQSL(library)
            lg.DestroySUT(sut)
            nanoseconds = re.search(
                r"95.00 percentile latency \(ns\) *: (\d+)", Path("mlperf_log_summary.txt").read_text()
            )
            return times, int(nanoseconds[1]) / 1e6

        session.run(None, feeds)
        threading.Thread(target=serve, daemon=True).start()
        against(targets, "LoadGen", theirs, rig, context, 7)


def guidellm(targets, shared):
    question, tokens, count = "Why is the sky blue?", 4, 30
    Path("chat.jsonl").write_text(json.dumps({"messages": [{"role": "user", "content": question}]}))
    Path("theirs.json").write_text(json.dumps([{"prompt": question, "output_tokens_count": tokens}] * count))
    with engines.llama_server(shared) as url:
        job = [f"model={engines.MODEL}", "inputs=chat.jsonl", "backend=endpoint", f"backend.url={url}/v1"]
        job += ["scenario.request=generation", f"scenario.new_tokens={tokens}", "check=false"]
        with rig_of(job, shared) as (rig, context, _, _):
            rate = 0.6 / statistics.median(times_of([rig.closed_loop(1, 1, range(3, 1000))]).response)
            command = [os.environ.get("GUIDELLM", "guidellm"), "run", "--disable-console"]
            command += ["--backend", f"kind=openai_http,target={url},model={engines.MODEL}"]
            command += ["--profile", f"kind=poisson,rate={rate}", "--data", "kind=json_file,path=theirs.json"]
            command += ["--constraint", f"kind=max_requests,count={count}", "--output", "kind=json,path=result.json"]

            def theirs(seed):
                subprocess.run(command, check=True, capture_output=True)
                done = json.loads(Path("result.json").read_text())["benchmarks"][0]["requests"]["successful"]
                assert [request["output_tokens"] for request in done] == [tokens] * count
                seconds = np.array([request["request_latency"] for request in done])
                return [request["request_start_time"] for request in done], percentile(seconds, 0.95) * 1e3

            against(targets, "guidellm", theirs, rig, context, 3)


def replay(targets, shared):
    limit_ms, at_low, beyond, seconds = 50, [], [], []
    job = [f"model={DISTILBERT}", f"inputs={reviews(300)}", "backend=onnxruntime", "scenario.request=inference"]

    job.append(engines.INT8)

    def meets(rig, rate, duration, seed):
        if not rate:
            return False
        sent = rig.open_loop(arrival_times("poisson", rate, round(rate * duration), seed).tolist(), 3)
        return p95_ms(sent) <= limit_ms and not sent.overloaded

    for number in range(5):
        with rig_of([*job, f"scenario.max_p95_ms={limit_ms}"], shared) as (rig, context, _, _):
            found = under_load(LoadTrial(rig, options := context.job.traffic, False, number))
            capacity = found.capacity
            seconds.append(found.seconds)
            if number == 0:
                # From 0 to the rate of back-to-back calls, until the gap is as narrow as our interval.
                start, low, high = time.monotonic(), 0, 1 / statistics.fmean(times_of(found.runs[:1]).response)
                while high - low > capacity.high - capacity.low:
                    middle = (low + high) / 2
                    low, high = (middle, high) if meets(rig, middle, options.duration, 50) else (low, middle)
                bisection_s = time.monotonic() - start
                print(f"bisection: {low:.1f} to {high:.1f} in {bisection_s:.0f} s", flush=True)
        # In new processes, as a service would be.
        with rig_of(job, shared) as (rig, *_):
            at_low += [meets(rig, capacity.low, 60, 100 + 2 * number + again) for again in range(2)]
            beyond += [meets(rig, 1.3 * capacity.value, 60, 200 + number)] if number % 4 == 0 else []
        print(f"{capacity} in {found.seconds:.0f} s; met at its low end: {at_low[-2:]}", flush=True)
    targets.judge(sum(at_low) >= 9, f"the low end meets the limit in {sum(at_low)} of 10 replays; at least 9")
    targets.judge(not any(beyond), f"1.3 times the capacity meets it in {sum(beyond)} of {len(beyond)}; in none")
    targets.judge(max(seconds) <= 60, f"the search takes {min(seconds):.0f} to {max(seconds):.0f} s; at most 60")
    targets.judge(3 * seconds[0] <= bisection_s, f"that is {seconds[0] / bisection_s:.2f} of bisection's; at most 0.33")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (worked, stall, sender, loadgen, guidellm, replay)}
    all_targets = Targets()
    with scratch(), contextlib.closing(SweepResources()) as resources:
        for part in sys.argv[1:] or parts:
            parts[part](all_targets, resources)
    all_targets.exit()
