"""Does `compare --fail-over 5%` pass unchanged jobs, and catch a slowdown of 15% in the job's backend?"""

import os
import subprocess
from pathlib import Path

from common import MINILM, RUNNER, Targets, run, scratch

COMPARISONS = 20
PLANTED = 3
# OpenVINO, which spins after each call for a share of that call's time.
PLUGIN = """
import os, time
from runner.backends.openvino import OpenVINOBackend

class Planted(OpenVINOBackend):
    def load(self, *arguments):
        session = super().load(*arguments)
        forward, share = session.forward, float(os.environ["SLOWDOWN"])

        def slowed(inputs):
            call = forward(inputs)
            plain = call.run

            def run():
                start = time.perf_counter()
                plain()
                end = start + (time.perf_counter() - start) * (1 + share)
                while time.perf_counter() < end:
                    pass

            call.run = run
            return call

        session.forward = slowed
        return session

PLUGIN = Planted
"""


def measure(name, slowdown):
    os.environ["SLOWDOWN"] = str(slowdown)
    run(f"model={MINILM}", "backend=planted", output=name)
    return name


def fails(old, new):
    done = subprocess.run([*RUNNER, "compare", old, new, "--fail-over", "5%"], capture_output=True, text=True)
    [line] = [line for line in done.stdout.splitlines() if line.startswith("planted")]
    print("        " + line, flush=True)
    return done.returncode


targets = Targets()
with scratch() as folder:
    files = {
        "planted.py": PLUGIN,
        "planted-1.dist-info/METADATA": "Name: planted\nVersion: 1\n",
        "planted-1.dist-info/entry_points.txt": "[runner.backends]\nplanted = planted\n",
        "conf/backend/planted.yaml": "runtime: planted\n",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    # Each run is compared with the one before it, as in CI.
    last, alarms = measure("run-0", 0), 0
    for number in range(1, COMPARISONS + 1):
        alarms += fails(last, last := measure(f"run-{number}", 0))
    targets.judge(alarms <= 1, f"{alarms} of {COMPARISONS} comparisons of unchanged jobs fail; at most 1")
    caught = sum(fails(f"run-{number}", measure(f"slow-{number}", 0.15)) for number in range(PLANTED))
    targets.judge(caught == PLANTED, f"{caught} of {PLANTED} slowdowns of 15% are caught")
targets.exit()
