"""Do the gates pass unchanged models, and catch planted slowdowns? Name `gate` or `compare` to run one of them."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

from common import MINILM, RUNNER, Targets, run, scratch, tags
from huggingface_hub import snapshot_download

from runner.results.collect import Collector
from runner.results.row import make_row
from runner.results.verdicts.gate import Thresholds
from runner.results.verdicts.paired import judge_jobs

JOBS = 20
# A backend that spins after each call. The variable SLOWDOWN holds the share of the call's time, by runtime and folder.
PLUGIN = """
import json, os, time
from pathlib import Path
from runner.backends.{runtime} import PLUGIN as Plain

class Planted(Plain):
    def load(self, model, *arguments):
        session = super().load(model, *arguments)
        forward = session.forward
        share = json.loads(os.environ["SLOWDOWN"]).get("{runtime} " + Path(model.source.location).name, 0)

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


def plant(folder):
    """The presets `pytorch` and `openvino` become the planted backends, and `old` and `new` are the same model."""
    files = {"planted-1.dist-info/METADATA": "Name: planted\nVersion: 1\n"}
    files["planted-1.dist-info/entry_points.txt"] = "[runner.backends]\n"
    for runtime in ("pytorch", "openvino"):
        files[f"planted_{runtime}.py"] = PLUGIN.format(runtime=runtime)
        files[f"conf/backend/{runtime}.yaml"] = f"runtime: planted_{runtime}\n"
        files["planted-1.dist-info/entry_points.txt"] += f"planted_{runtime} = planted_{runtime}\n"
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    model = Path(snapshot_download(MINILM, allow_patterns=["config.json", "model.safetensors"]))
    for name in ("old", "new"):
        Path(name).mkdir()
        for file in ("config.json", "model.safetensors"):
            Path(name, file).symlink_to(model / file)


def gate_verdicts(name, share):
    """One command gives all the jobs, and each is judged on its own."""
    os.environ["SLOWDOWN"] = json.dumps({"openvino new": share})
    command = ["model=./new", "baseline=self", "baseline_model=./old", "backend=openvino", "--fail-over", "5%"]
    command += [tags(JOBS), "-m", f"output_dir={name}", "cache_dir=cache"]
    subprocess.run([*RUNNER, *command], stdout=subprocess.DEVNULL, check=False)
    reports = Collector().collect([Path(name)]).reports
    return Counter(str(judge_jobs([make_row(report)], Thresholds(0.05)).status) for report in reports)


def measured(name, slowdowns):
    os.environ["SLOWDOWN"] = json.dumps(slowdowns)
    run("model=./new", "backend=openvino,pytorch", "-m", output=name)
    return name


def compare_verdicts(old, new):
    done = subprocess.run([*RUNNER, "compare", old, new, "--fail-over", "5%", "--json"], capture_output=True, text=True)
    return [job["verdict"] for job in json.loads(done.stdout)["jobs"]]


targets = Targets()
with scratch() as folder:
    plant(folder)
    if "compare" not in sys.argv:
        unchanged, planted = gate_verdicts("unchanged", 0), gate_verdicts("planted", 0.15)
        targets.judge(unchanged["failed"] <= 1, f"the gate on unchanged models: {dict(unchanged)}; at most 1 may fail")
        targets.judge(planted["failed"] >= JOBS - 1, f"the gate on slowdowns of 15%: {dict(planted)}; 19 must fail")
    if "gate" not in sys.argv:
        # The default job is timed alone, and OpenVINO's speed-up over it stays the same.
        runs = [measured(f"run-{number}", {}) for number in range(4)]
        slow = [measured(f"slow-{share}", {"pytorch new": share, "openvino new": share}) for share in (1, 2)]
        alarms = Counter(word for old in runs for new in runs if old != new for word in compare_verdicts(old, new))
        caught = Counter(word for old in runs for new in slow for word in compare_verdicts(old, new))
        targets.judge(alarms["failed"] <= 1, f"compare on unchanged jobs: {dict(alarms)}; at most 1 may fail")
        targets.judge(set(caught) == {"failed"}, f"compare on slowdowns of 2× and 3×: {dict(caught)}; all must fail")
targets.exit()
