"""What a shipped folder's self-check costs, and how far its outputs move on other CPUs.

python benchmarks/folder.py FOLDER...
Each is a folder that `decide --ship` wrote. With qemu-x86_64 on the PATH, those that do not generate also run on a
Nehalem, which has neither AVX nor VNNI.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from common import Targets

TIMER = """
import importlib, runpy, sys, time
Predictor = runpy.run_path(sys.argv[1] + "/predict.py")["Predictor"]
check = importlib.import_module(Predictor.__module__).self_check
spent = []

def timed(step):
    def call(*arguments, **named):
        start = time.perf_counter()
        result = step(*arguments, **named)
        spent.append(time.perf_counter() - start)
        return result
    return call

check.check_files, check.check_outputs = timed(check.check_files), timed(check.check_outputs)
Predictor().close()
print(sum(spent))
"""


def main():
    targets = Targets()
    for folder in sys.argv[1:]:
        seconds = min(float(subprocess.check_output([sys.executable, "-c", TIMER, folder])) for _ in range(2))
        targets.judge(seconds < 1, f"{folder}: the self-check takes {seconds:.2f} s; under 1")
        if shutil.which("qemu-x86_64") and not json.loads(Path(folder, "settings.json").read_bytes())["generation"]:
            command = ["qemu-x86_64", "-cpu", "Nehalem", sys.executable, f"{folder}/predict.py", "--check"]
            done = subprocess.run(command, capture_output=True, text=True)
            said = (done.stdout or done.stderr).strip().rpartition("\n")[2]
            targets.judge(done.returncode == 0, f"{folder} on a Nehalem: {said}")
    targets.exit()


if __name__ == "__main__":
    main()
