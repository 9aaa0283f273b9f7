"""Does the harness add to a timing? Our worker takes turns with a bare loop, and with OpenVINO's benchmark_app."""

import contextlib
import dataclasses
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import MINILM, Targets, scratch

from runner.config.expand import expand
from runner.config.presets import Presets
from runner.jobs import identify
from runner.jobs.contender import Contender
from runner.jobs.context import Context, Shared
from runner.jobs.preparation import prepare
from runner.jobs.rounds import TURN
from runner.measure.cores import place
from runner.results.samples import Round, Samples
from runner.results.speedup import estimate_speedup
from runner.worker.files import INPUTS, load_arrays


@contextlib.contextmanager
def our_side(backend, shared):
    """The same worker, started and driven the same way as in a job."""
    [config] = expand([f"model={MINILM}", f"backend={backend}", "cache_dir=cache"], Presets(), sweeping=False)
    context = Context(config, shared, Path("job.log"))
    with context.held:
        prepared = prepare(context, identify.fingerprint(context), place(config.hardware))
        yield Contender(context, prepared, dataclasses.asdict(config.backend)), prepared, context


def against_bare_loop(backend, shared, pairs=6, turns=48):
    samples = Samples()
    for pair in range(pairs):
        with our_side(backend, shared) as (ours, prepared, context):
            model = ours.export.folder if ours.export else prepared.spec["source"]["location"]
            script = Path(__file__).with_name("bare_loop.py")
            command = [
                sys.executable,
                script,
                backend,
                model,
                prepared.entry.folder / INPUTS,
                str(prepared.placement.threads),
            ]
            with subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            ) as bare:
                bare_round(bare, prepared.placement.cores[0])
                for turn in range(turns):
                    core = context.last_core = prepared.placement.cores[turn // 2 % len(prepared.placement.cores)]
                    for side in ("ours", "bare") if turn % 2 else ("bare", "ours"):
                        if side == "ours":
                            samples.baseline.append(ours.run_round(TURN))
                        else:
                            samples.job.append(Round(bare_round(bare, core), pair))
                bare.kill()
    return estimate_speedup(samples)


def bare_round(bare, core):
    bare.send_signal(signal.SIGCONT)
    bare.stdin.write(b"%d\n" % core)
    bare.stdin.flush()
    times = json.loads(bare.stdout.readline())
    bare.send_signal(signal.SIGSTOP)
    return times


def against_benchmark_app(shared, turns=40):
    samples = Samples()
    with our_side("openvino", shared) as (ours, prepared, _):
        arrays = load_arrays(prepared.entry.folder / INPUTS)
        for name, array in arrays.items():
            np.save(f"{name}.npy", array)
        command = [
            Path(sys.executable).with_name("benchmark_app"),
            *("-m", ours.export.folder / "model.xml", "-hint", "latency", "-infer_precision", "f32", "-api", "sync"),
            *("-niter", "60"),
            *("-data_shape", ",".join(f"{name}[{','.join(map(str, array.shape))}]" for name, array in arrays.items())),
            *("-i", ",".join(f"{name}:{name}.npy" for name in arrays)),
        ]
        for _ in range(turns):
            # It times at the end of its run, so our round follows it at once.
            printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            # With a hint it takes no thread count, but it tells the one that it chose.
            assert f"INFERENCE_NUM_THREADS: {prepared.placement.threads}\n" in printed
            samples.job.append(Round([float(re.search(r"Median:\s+([0-9.]+) ms", printed)[1]) / 1e3]))
            samples.baseline.append(Round([time for _ in range(4) for time in ours.run_round(TURN).seconds]))
    return estimate_speedup(samples)


def shown(ratio):
    return f"{ratio.value:.3f} (95%: {ratio.low:.3f} to {ratio.high:.3f})"


targets = Targets()
with scratch(), contextlib.closing(Shared()) as shared:
    for name in sys.argv[1:] or ("pytorch", "onnxruntime", "openvino", "benchmark_app"):
        if name == "benchmark_app":
            ratio, label, target = against_benchmark_app(shared), "openvino: ours / benchmark_app", 0.05
        else:
            ratio, label, target = against_bare_loop(name, shared), f"{name}: ours / bare loop", 0.02
        targets.judge(abs(ratio.value - 1) <= target, f"{label} = {shown(ratio)}; target within {target:.0%}")
targets.exit()
