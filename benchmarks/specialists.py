"""Is the folder of `decide` faster than the fastest published recipe that keeps 99% of the answers?

python benchmarks/specialists.py MODEL EXAMPLES [MODEL EXAMPLES]...
For models that do not generate. Each `decide` starts from an empty cache. The folder, and the recipes for ONNX, run in
environments that uv installs. A recipe need only measure 99% on the examples, where the folder must prove it.
"""

import contextlib
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from common import DISTILBERT, Targets, decide, scratch

from runner.models.checks.cases import Cases
from runner.models.checks.quality import make_judge
from runner.schema.examples import Grading

RECIPES = ("torch", "onnx-O3", "onnx-int8", "openvino", "openvino-weights", "openvino-static")
SIZES = (4, 8, 16, 32, 64)
SCRIPT = Path(__file__).resolve().with_name("recipes.py")
TURNS = 5


class Side:
    def __init__(self, python, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with Path("recipes.log").open("a") as log:
            self.process = subprocess.Popen([python, SCRIPT, *arguments, "calibration.json"], stderr=log, **pipes)
        self.size = SIZES[0]

    def answer(self, records):
        """The seconds, and the answers."""
        print(json.dumps([records, self.size], default=str), file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline()
        assert reply, Path("recipes.log").read_text()[-3000:]
        return json.loads(reply)

    def tune(self, records):
        """Returns the records a second at its best batch size."""
        self.answer(records[:8])
        rates = {}
        for self.size in SIZES:
            rates[self.size] = len(records) / self.answer(records)[0]
            if rates[self.size] < 0.9 * max(rates.values()):
                break
        self.size = max(rates, key=rates.get)
        return rates[self.size]

    def close(self):
        self.process.communicate()


def environment(name, *requirements):
    uv = [sys.executable, "-m", "uv", "-q"]
    subprocess.run([*uv, "venv", "--python", sys.executable, name], check=True)
    subprocess.run([*uv, "pip", "install", "--python", f"{name}/bin/python", *requirements], check=True)
    return Path(name, "bin/python").absolute()


def agreement(side, cases, records):
    judge = make_judge(Grading("", decoder=cases.settings.decoder), cases)
    for made, case, right in zip(side.answer(records)[1], cases, cases.right_answers(), strict=False):
        judge.add(case, right, made)
    return judge.scores()["agreement"]


def compare(model, examples, onnx_python, targets):
    start = time.monotonic()
    decide(f"model={model}", f"inputs={examples}", "--ship", "ship")
    minutes, most = (time.monotonic() - start) / 60, 3 if model == DISTILBERT else 8
    targets.judge(minutes <= most, f"{model}: decide takes {minutes:.1f} minutes; at most {most}")

    cases = Cases(max(Path("cache").rglob("answers.jsonl"), key=lambda file: file.stat().st_size).parent)
    records = list(cases.records())
    has_images = "image" in records[0]
    kind, sample = ("image", records[:64]) if has_images else (cases.settings.decoder.kind, records[:512])
    Path("calibration.json").write_text(json.dumps(records[-128:], default=str))
    with contextlib.ExitStack() as stack:
        sides, rates = {}, {}
        for recipe in RECIPES:
            side = Side(onnx_python if recipe.startswith("onnx") else sys.executable, recipe, kind, model)
            sides[recipe] = stack.enter_context(contextlib.closing(side))
            rates[recipe] = side.tune(sample[: len(sample) // 4])
            print(f"{recipe}: {rates[recipe]:.0f} a second in batches of {side.size}", flush=True)
        # Those brief timings are rough, so each recipe that is near the fastest good one takes part in the turns.
        good = {}
        for recipe in sorted(rates, key=rates.get, reverse=True):
            if rates[recipe] > 0.8 * max((rates[name] for name in good), default=0):
                print(f"{recipe} keeps {(kept := agreement(sides[recipe], cases, records)):.2%}", flush=True)
                if kept >= 0.99:
                    good[recipe] = sides[recipe]
        folder = Side(environment("folder", "-r", "ship/requirements.txt"), "folder", kind, "ship")
        good["folder"] = stack.enter_context(contextlib.closing(folder))
        folder.answer(sample)
        seconds = {name: [] for name in good}
        for turn in range(TURNS):
            for name in list(good)[:: -1 if turn % 2 else 1]:
                seconds[name].append(good[name].answer(sample)[0])
    ours = seconds.pop("folder")
    leads = {name: sorted(a / b for a, b in zip(theirs, ours, strict=True)) for name, theirs in seconds.items()}
    best = min(leads, key=lambda name: statistics.median(leads[name]))
    lead = statistics.median(leads[best])
    spread = f"{leads[best][0]:.2f} to {leads[best][-1]:.2f}"
    rate = len(sample) / statistics.median(ours)
    targets.judge(lead >= 0.97, f"{model}: {rate:.0f} a second, {lead:.2f} ({spread}) times {best}; at least 0.97")
    return lead


def main():
    jobs = [(model, Path(file).resolve()) for model, file in zip(sys.argv[1::2], sys.argv[2::2], strict=True)]
    targets, leads = Targets(), []
    with scratch():
        # optimum-onnx cannot be installed beside optimum-intel 2.
        onnx_python = environment("onnx", "sentence-transformers[onnx]", "pillow")
        for model, examples in jobs:
            with scratch():
                leads.append(compare(model, examples, onnx_python, targets))
    mean = statistics.geometric_mean(leads)
    targets.judge(mean >= 1.3, f"the geometric mean is {mean:.2f}; at least 1.3, with a goal of 1.5")
    targets.exit()


if __name__ == "__main__":
    main()
