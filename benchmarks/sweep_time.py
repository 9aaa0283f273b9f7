"""How long does a short sweep take, beside optimum-benchmark's?

Give it an environment that has optimum-benchmark==0.6.0, optimum-intel[openvino]==1.27.0 and torch==2.14.1,
with their bytecode compiled.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path

from common import MINILM, Targets, run, scratch
from huggingface_hub import snapshot_download

# Its energy tracker stays off: that calls outside hosts.
THEIR_CONFIG = f"""
defaults: [benchmark, scenario: inference, launcher: process, backend: pytorch, _self_]
name: sweep
backend: {{device: cpu, model: {MINILM}, task: feature-extraction, library: transformers}}
scenario:
  {{iterations: 10, duration: 0, warmup_runs: 10, energy: false, input_shapes: {{batch_size: 1, sequence_length: 16}}}}
hydra: {{sweep: {{dir: theirs}}, job: {{chdir: true}}}}
"""
AXES = ["backend=pytorch,openvino", "scenario.input_shapes.batch_size=1,2,3,4,5,6"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("environment", type=Path)
program = parser.parse_args().environment.absolute() / "bin" / "optimum-benchmark"

# Neither side is timed downloading.
snapshot_download(MINILM, allow_patterns=["*.json", "*.txt", "model.safetensors"])
with scratch() as folder:
    Path("sweep.yaml").write_text(THEIR_CONFIG)
    # CI=true turns off the telemetry of OpenVINO releases that know no other switch.
    quiet = {**os.environ, "CI": "true"}
    start = time.monotonic()
    with Path("theirs.log").open("w") as log:
        command = [program, "--config-dir", folder, "--config-name", "sweep", "-m", *AXES]
        code = subprocess.run(command, stdout=log, stderr=log, env=quiet, check=False).returncode
    theirs = time.monotonic() - start
    if code or len(list(Path("theirs").rglob("benchmark_report.json"))) != 12:
        raise SystemExit(Path("theirs.log").read_text()[-3000:])

    start = time.monotonic()
    found = run(f"model={MINILM}", "task=feature-extraction", *AXES, "scenario.duration=0", "baseline=none", "-m")
    ours = time.monotonic() - start

assert len(found) == 12
assert all(report["metrics"]["samples"] == 10 and report["metrics"]["relative_error"] < 1e-3 for report in found)
targets = Targets()
targets.judge(theirs / ours >= 12, f"{theirs:.0f} s / {ours:.1f} s = {theirs / ours:.1f} times less; target 12")
targets.exit()
