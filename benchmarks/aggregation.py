"""Does `aggregate` scale to 10,000 jobs, and does their page stay usable? Needs Chromium and the dev extra."""

import json
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

from common import RUNNER, Targets, chromium_page, run, scratch

PARSE = """
import json, pathlib, sys
for file in pathlib.Path(sys.argv[1]).glob("*/report.json"):
    json.loads(file.read_bytes())
"""


def multiply(reports, count):
    """Real reports, as if from a sweep over many models and batch sizes."""
    chance = random.Random(0)
    for number in range(count):
        report = json.loads(json.dumps(reports[number % len(reports)]))
        model, batch = f"org/model-{number // 20}", 2 ** (number // 2 % 10)
        report["job"] = f"model-{number}-{number:010x}"
        report["config"]["model"] = report["model"]["fingerprint"] = model
        report["config"]["scenario"]["input_shapes"]["batch_size"] = batch
        report["config"]["arguments"][0] = f"model={model}"
        scale = chance.uniform(0.5, 2)
        report["metrics"] = {
            key: value * scale if key.endswith(("_ms", "_s", "_mib")) and value else value
            for key, value in report["metrics"].items()
        }
        (folder := Path(str(count), report["job"])).mkdir(parents=True)
        (folder / "report.json").write_text(json.dumps(report, indent=1))


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command_seconds(*command):
    return seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))


def page_seconds(file):
    with chromium_page() as page:
        steps = {
            "open": lambda: page.goto(file.resolve().as_uri()),
            "search": lambda: page.get_by_label("Search").fill("model-1"),
            "sort": lambda: page.get_by_role("button", name="Memory").first.click(),
            "charts": lambda: (page.get_by_role("tab", name="Charts").click(), page.wait_for_selector(".main-svg")),
        }
        return {name: seconds(step) for name, step in steps.items()}


targets = Targets()
with scratch():
    real = run("model=builtin:bert-tiny", "backend=pytorch,openvino", "scenario.max_duration=3", "-m")
    for count in (1000, 10_000):
        multiply(real, count)
    commands = {
        "parse": (sys.executable, "-c", PARSE, "10000"),
        "small": (*RUNNER, "aggregate", "1000", "--no-workbook"),
        "large": (*RUNNER, "aggregate", "10000", "--no-workbook"),
    }
    rounds = [{name: command_seconds(*command) for name, command in commands.items()} for _ in range(5)]
    large = statistics.median(times["large"] for times in rounds)
    for other, words, most in (("small", "that of 1,000", 12), ("parse", "parsing their reports", 3)):
        ratio = statistics.median(times["large"] / times[other] for times in rounds)
        targets.judge(ratio <= most, f"10,000 jobs take {large:.1f} s: {ratio:.1f} times {words}; at most {most}")
    print(f"        with the workbook, {command_seconds(*RUNNER, 'aggregate', '10000'):.1f} s")
    for step, took in page_seconds(Path("10000/report.html")).items():
        most = 5 if step in ("open", "charts") else 1
        targets.judge(took <= most, f"the page's {step}: {took:.2f} s; at most {most}")
targets.exit()
