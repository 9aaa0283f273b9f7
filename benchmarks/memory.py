"""Is a brief peak read right, does a forked worker read like a fresh one, and does the parent stay small?"""

import subprocess
import sys
from pathlib import Path

from common import MINILM, Targets, reports, run, scratch

MODEL = """
import torch

class Spike(torch.nn.Module):
    def forward(self, x):
        return x + torch.ones(300 * 2**18)[0]

def make(shapes):
    return Spike(), {"x": torch.ones(shapes["batch_size"], 4)}
"""
PARENT = """
import sys
from runner.cli.main import main
from runner.machine.memory import peak_bytes
main(sys.argv[1:])
print(peak_bytes())
"""

targets = Targets()
with scratch():
    Path("spike.py").write_text(MODEL)
    # Paired, so that the parent does all that it ever does.
    arguments = [
        "model=spike.py:make",
        "backend.dtype=float32",
        "scenario.max_duration=0",
        "output_dir=out",
        "cache_dir=cache",
    ]
    printed = subprocess.run([sys.executable, "-c", PARENT, *arguments], capture_output=True, text=True, check=True)
    peak = reports("out")[0]["metrics"]["peak_memory_mib"]
    parent = int(printed.stdout.split()[-1]) / 2**20
    targets.judge(abs(peak / 300 - 1) <= 0.05, f"300 MiB held briefly reads {peak:.1f} MiB; target within 5%")
    targets.judge(parent < 200, f"the parent peaks at {parent:.0f} MiB; target under 200")

    axes = ["backend=pytorch,onnxruntime,openvino", "launcher.start_method=fork,spawn"]
    totals = {
        (report["config"]["backend"]["name"], report["config"]["launcher"]["start_method"]): report["metrics"][
            "process_memory_mib"
        ]
        for report in run(f"model={MINILM}", *axes, "baseline=none", "scenario.duration=0", "-m", output="fresh")
    }
    for backend in ("pytorch", "onnxruntime", "openvino"):
        forked, fresh = totals[backend, "fork"], totals[backend, "spawn"]
        targets.judge(
            abs(forked / fresh - 1) <= 0.05, f"{backend}: {forked:.0f} MiB forked, {fresh:.0f} MiB in a fresh process"
        )
targets.exit()
