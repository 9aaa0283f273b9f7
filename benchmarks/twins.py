"""Does the interval hold? OpenVINO against itself, job after job: the true speed-up is 1."""

import argparse
import statistics

from common import MINILM, SMOLLM, Targets, run, scratch, tags

GENERATING = ["scenario=generation", "backend.quantization=int8", "scenario.new_tokens=16"]
# The number of jobs, and their arguments.
WORK = {"minilm": (40, [f"model={MINILM}"]), "smollm": (20, [f"model={SMOLLM}", *GENERATING])}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", choices=WORK)
parser.add_argument("--jobs", type=int, help="fewer than the target asks for")
options = parser.parse_args()
name = options.model
jobs, arguments = options.jobs or WORK[name][0], WORK[name][1]
with scratch():
    found = run(*arguments, "backend=openvino", "baseline=self", "check=false", tags(jobs), "-m")

metrics = [report["metrics"] for report in found]
errors = [row["speedup"] - 1 for row in metrics]
held = sum(row["speedup_low"] <= 1 <= row["speedup_high"] for row in metrics)
width = statistics.mean((row["speedup_high"] - row["speedup_low"]) / 2 for row in metrics)

targets = Targets()
targets.judge(held >= 0.9 * jobs, f"the interval holds 1 in {held} of {len(metrics)} jobs; target at least 90%")
mean, spread = statistics.mean(errors), statistics.stdev(errors)
targets.judge(abs(mean) <= 0.005, f"mean error {mean:+.2%}, standard deviation {spread:.2%}; target within 0.5%")
targets.judge(width < 0.03 or name != "minilm", f"mean half-width {width:.2%}; target under 3% for MiniLM")
pairs = sorted(report["baseline"]["pairs"] for report in found)
print(f"        {pairs[0]} to {pairs[-1]} pairs; {sum(report['disturbed'] for report in found)} jobs were disturbed")
latencies = [row["latency_p50_ms"] for row in metrics]
print(f"        the highest job's latency is {max(latencies) / min(latencies) - 1:.1%} over the lowest")
targets.exit()
