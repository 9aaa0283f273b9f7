"""Does the interval hold? A backend against a twin of itself, 20 jobs at the defaults: the true speed-up is 1."""

import argparse
import multiprocessing
import os
import random
import statistics
import time
from pathlib import Path

from common import MINILM, Targets, run, scratch

JOBS = 20


def bursts():
    """Busy and idle in turn on one core, for 0.05 to 1 s at a time."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    chance = random.Random(0)
    while True:
        end = time.monotonic() + chance.uniform(0.05, 1)
        while time.monotonic() < end:
            pass
        time.sleep(chance.uniform(0.05, 1))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--backend", default="pytorch")
parser.add_argument("--load", action="store_true", help="with a bursty load on one core")
given = parser.parse_args()

load = multiprocessing.get_context("fork").Process(target=bursts, daemon=True)
with scratch():
    Path("conf/backend").mkdir(parents=True)
    Path("conf/backend/twin.yaml").write_text(f"defaults: [{given.backend}]\n")
    if given.load:
        load.start()
    tags = ",".join(map(str, range(JOBS)))
    found = run(f"model={MINILM}", "backend=twin", f"baseline={given.backend}", f"tag={tags}", "-m")

metrics = [report["metrics"] for report in found]
error = statistics.mean(abs(row["speedup"] - 1) for row in metrics)
held = sum(row["speedup_low"] <= 1 <= row["speedup_high"] for row in metrics)
width = statistics.mean((row["speedup_high"] - row["speedup_low"]) / 2 for row in metrics)
warnings = [[item["message"] for item in report["warnings"] if item["kind"] == "other_load"] for report in found]

targets = Targets()
targets.judge(held >= 17, f"the interval holds 1 in {held} of {JOBS} jobs; target at least 17")
if given.load:
    named = sum(any(f"pid {load.pid})" in message for message in messages) for messages in warnings)
    targets.judge(named == JOBS, f"the load is reported, by its process id, in {named} of {JOBS} jobs")
    print(f"        mean error {error:.2%}, mean half-width {width:.2%}")
else:
    targets.judge(error <= 0.02, f"mean error {error:.2%}; target at most 2%")
    targets.judge(width <= 0.05, f"mean half-width {width:.2%}; target at most 5%")
    print(f"        other load was reported in {sum(map(bool, warnings))} jobs")
targets.exit()
