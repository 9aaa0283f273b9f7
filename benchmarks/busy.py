"""Does other work on the machine lead to a wrong rank? The same sweep on a quiet machine, and beside three loads."""

import contextlib
import multiprocessing
import os
import random
import sys
import time

from common import MINILM, Targets, run, scratch

import runner

SWEEP = [f"model={MINILM}", "backend=openvino,onnxruntime,pytorch", "-m"]
# For each core's process: the longest stretch of work, and of rest, in seconds.
LOADS = {"busy": (1, 0), "bursts": (1, 3), "idle-browser": (0.004, 0.1)}


def work(core, busy_s, idle_s):
    os.sched_setaffinity(0, [core])
    chance = random.Random(core)
    while True:
        end = time.monotonic() + chance.uniform(0, busy_s)
        while time.monotonic() < end:
            pass
        time.sleep(chance.uniform(0, idle_s))


@contextlib.contextmanager
def beside(load):
    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=work, args=(core, *load), daemon=True) for core in os.sched_getaffinity(0)]
    for process in processes:
        process.start()
    yield
    for process in processes:
        process.kill()


def rows(name):
    run(*SWEEP, output=name)
    return runner.load(name).set_index("backend")


targets = Targets()
with scratch():
    quiet = rows("quiet")
    for name in sys.argv[1:] or LOADS:
        with beside(LOADS[name]):
            found = rows(name)
        gaps = (found["speedup"] / quiet["speedup"] - 1)[found["rank"].notna()].abs()
        disturbed = int(found["disturbed"].sum())
        said = f"{name}: {disturbed} of {len(found)} rows are disturbed, and {len(gaps)} are ranked"
        said += f", at most {gaps.max():.1%} from their quiet speed-up" if len(gaps) else ""
        targets.judge(not (gaps > 0.25).any() and not (name == "idle-browser" and disturbed), said)
targets.exit()
