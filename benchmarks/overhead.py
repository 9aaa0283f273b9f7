"""Does the harness add to a timing? Our worker takes turns with a bare loop, and with OpenVINO's benchmark_app."""

import contextlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import MINILM, Targets, scratch
from turns import against_bare_loop, our_side, shown

from runner.job.context import SweepResources
from runner.job.methods.turns import TURN
from runner.job.model_process import ModelProcess
from runner.job.worker.files import INPUTS, Batches
from runner.results.stats.samples import Round, Samples
from runner.results.stats.speedup import noise_interval

# The bare loops run the plain encoder.
ENCODER = [f"model={MINILM}", "task=feature-extraction"]


def against_benchmark_app(shared, turns=40):
    samples = Samples()
    with our_side([*ENCODER, "backend=openvino"], shared) as (context, prepared, built):
        ours = ModelProcess(context, prepared, built)
        arrays = Batches(prepared.entry.folder / INPUTS)[0]
        for name, array in arrays.items():
            np.save(f"{name}.npy", array)
        command = [
            Path(sys.executable).with_name("benchmark_app"),
            *("-m", built.files.folder / "model.xml", "-hint", "latency", "-infer_precision", "f32", "-api", "sync"),
            *("-niter", "60"),
            *("-data_shape", ",".join(f"{name}[{','.join(map(str, array.shape))}]" for name, array in arrays.items())),
            *("-i", ",".join(f"{name}:{name}.npy" for name in arrays)),
        ]
        for _ in range(turns):
            context.pause_last()
            # It times at the end of its run, so our round follows it at once.
            printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            # With a hint it takes no thread count, but it tells the one that it chose.
            assert f"INFERENCE_NUM_THREADS: {prepared.placement.threads}\n" in printed
            samples.job.append(Round([float(re.search(r"Median:\s+([0-9.]+) ms", printed)[1]) / 1e3]))
            samples.baseline.append(Round([time for _ in range(4) for time in ours.run_round(TURN).seconds]))
    return noise_interval(samples)


targets = Targets()
with scratch(), contextlib.closing(SweepResources()) as shared:
    for name in sys.argv[1:] or ("pytorch", "onnxruntime", "openvino", "benchmark_app"):
        if name == "benchmark_app":
            ratio, label, target = against_benchmark_app(shared), "openvino: ours / benchmark_app", 0.05
        else:
            ratio = against_bare_loop("bare_loop.py", [*ENCODER, f"backend={name}"], shared)
            label, target = f"{name}: ours / bare loop", 0.02
        targets.judge(abs(ratio.value - 1) <= target, f"{label} = {shown(ratio)}; target within {target:.0%}")
targets.exit()
