"""Do --help, a typo and a dry run answer within half a second?"""

import statistics
import subprocess
import sys
import time

from common import RUNNER, Targets, scratch

COMMANDS = {
    "bare Python": [sys.executable, "-c", "pass"],
    "--help": [*RUNNER, "--help"],
    "--help backend=openvino": [*RUNNER, "--help", "backend=openvino"],
    "a typo in a preset": [*RUNNER, "backend=openvion"],
    "a typo in a key": [*RUNNER, "backend=openvino", "scenario.duraton=5"],
    "a dry run": [*RUNNER, "backend=openvino,pytorch", "dry_run=true", "-m"],
}


def seconds(command):
    start = time.perf_counter()
    subprocess.run(command, capture_output=True, check=False)
    return time.perf_counter() - start


targets = Targets()
with scratch():
    rounds = [{name: seconds(command) for name, command in COMMANDS.items()} for _ in range(11)]
for name in COMMANDS:
    took = statistics.median(times[name] for times in rounds)
    targets.judge(took <= 0.5, f"{name}: {took:.2f} s; at most 0.5")
targets.exit()
