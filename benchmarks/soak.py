"""Is anything lost? Workers, servers and the parent are killed at random, and the command is resumed each time.

`sweep` has 300 tiny jobs. `load` has replicas and llama-server, which must be on the PATH. `decide` ships a model.
"""

import argparse
import contextlib
import csv
import hashlib
import json
import os
import random
import statistics
import subprocess
import sys
import time
import uuid
from collections import Counter
from pathlib import Path

import psutil
from common import DISTILBERT, RUNNER, Targets, reports, reviews, scratch, tags

JOBS = 300
MARK = uuid.uuid4().hex
TINY = [
    "model=builtin:bert-tiny",
    "backend=openvino,onnxruntime",
    "baseline=none",
    "scenario.duration=0",
    "hardware.isolation=off",
    "-m",
]


def start(arguments, output):
    # With a temporary folder of its own, where a socket that is left shows.
    (temporary := Path("tmp").resolve()).mkdir(exist_ok=True)
    command = [*RUNNER, *arguments, f"output_dir={output}", "cache_dir=cache"]
    environment = {**os.environ, "SOAK": MARK, "TMPDIR": str(temporary)}
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)


def left_behind():
    marked = [item for item in psutil.process_iter(["environ"]) if (item.info["environ"] or {}).get("SOAK") == MARK]
    return Counter(processes=len(psutil.wait_procs(marked, timeout=5)[1]))


def finished(output):
    """The samples of each job that is ok. A race rewrites its reports as candidates drop out."""
    done = [report for report in reports(output) if report["status"] == "ok" and not report["disturbed"]]
    files = (
        Path(output, report["job"], name)
        for report in done
        for name in ("samples.json", "report.json")[: 2 - ("race" in report)]
    )
    return {file: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def wait_for_timing(parent, output):
    """Kills at any moment would nearly all meet the imports, and never a replica, a server or a race."""
    since = time.time()
    while parent.poll() is None and time.time() < since + 60:
        with contextlib.suppress(OSError):
            if any(
                stage.stat().st_mtime > since and stage.read_text() == "run" for stage in Path(output).glob("*/.stage")
            ):
                return
        time.sleep(0.05)


def kill_one(parent, chance):
    """Returns what it has killed. Most of the family only waits, so those without children count threefold."""
    with contextlib.suppress(psutil.Error, IndexError):
        family = psutil.Process(parent.pid).children(recursive=True)
        [victim] = chance.choices(family, [1 if process.children() else 3 for process in family])
        kind = "llama-server" if victim.name().startswith("llama") else "worker, replica or helper"
        victim.kill()
        return [kind]
    return []


def soak(arguments, output, rounds, *, while_timing):
    """Kills in each round, and lets the last run end. Returns the table's rows."""
    chance, kills, kept, left, changed = random.Random(0), Counter(), {}, Counter(), set()
    for number in range(rounds + 1):
        parent = start(arguments, output)
        for step in reversed(range(chance.randint(3, 6) if number < rounds else 0)):
            if while_timing:
                wait_for_timing(parent, output)
            time.sleep(chance.uniform(0, 1 if while_timing else 4))
            # The last wait is for the parent's own turn.
            kills.update(kill_one(parent, chance) if step else [])
        if number < rounds and parent.poll() is None:
            parent.kill()
            kills["parent"] += 1
        parent.communicate()
        left += left_behind()
        now = finished(output)
        changed |= {file for file, content in kept.items() if now.get(file) != content}
        kept = now
    left["sockets"] = sum(path.is_socket() for path in Path().rglob("*"))
    targets.judge(parent.returncode == 0, f"{output} ends with {parent.returncode}, after kills: {dict(kills)}")
    targets.judge(not changed, f"{len(changed)} finished files changed or went")
    targets.judge(not +left, f"{left['processes']} processes outlived their parent, and {left['sockets']} sockets")
    with Path(output, "summary.csv").open() as file:
        return list(csv.DictReader(file))


def each_once(rows, count, *keys):
    good = {tuple(row.get(key) for key in keys) for row in rows if row["status"] == "ok"}
    targets.judge(
        len(rows) == len(good) == count, f"{len(rows)} rows, of which {len(good)} differ and are ok; target {count}"
    )


def steady(jobs):
    """The median time between two jobs' ends, and the parent's memory at the last."""
    parent, ends = start([*TINY, tags(jobs // 2)], f"steady{jobs}"), []
    for line in parent.stdout:
        if line.startswith("["):
            ends.append(time.monotonic())
            memory = psutil.Process(parent.pid).memory_info().rss / 2**20
    assert parent.wait() == 0
    return statistics.median(later - earlier for earlier, later in zip(ends[-29:], ends[-28:], strict=False)), memory


def sweep():
    start(TINY, "fills-the-cache").communicate()
    each_once(soak([*TINY, tags(JOBS // 2)], "sweep", 15, while_timing=False), JOBS, "backend", "tag")


def growth():
    (long_s, long_mib), (short_s, short_mib) = steady(JOBS), steady(30)
    targets.judge(long_s / short_s <= 1.2, f"{short_s:.3f} s a job at 30 jobs, {long_s:.3f} s at 300; within 20%")
    targets.judge(long_mib / short_mib <= 1.2, f"the parent holds {short_mib:.0f} and {long_mib:.0f} MiB; within 20%")


def load():
    jobs = [
        {"model": "builtin:llama-tiny", "backend": "llamacpp", "scenario.rate": 20, "scenario.new_tokens": 4},
        {"model": "builtin:bert-tiny", "backend": "onnxruntime", "scenario.rate": 100},
    ]
    Path("sweeps").mkdir(exist_ok=True)
    Path("sweeps/load.yaml").write_text(json.dumps({"jobs": jobs}))
    arguments = ["sweep=load", "scenario=load", "scenario.replicas=2", "scenario.duration=4", "scenario.iterations=4"]
    arguments += ["baseline=none", "hardware.isolation=off"]
    start(arguments, "fills-the-cache").communicate()
    each_once(soak([*arguments, tags(6)], "load", 6, while_timing=True), 12, "backend", "tag")


def decide():
    arguments = ["decide", f"model={DISTILBERT}", f"inputs={reviews(64)}", "backend=onnxruntime", "--ship", "ship"]
    rows = soak([*arguments, "hardware.isolation=off"], "decide", 3, while_timing=True)
    each_once([row for row in rows if not row["outdated"]], 8, "quantization", "threads", "batch_size")
    tried = subprocess.run(
        [sys.executable, "ship/predict.py", "a fine film"], capture_output=True, text=True, check=False
    )
    targets.judge("POSITIVE" in tried.stdout, f"the shipped model answers {tried.stdout.strip()}")


PARTS = {part.__name__: part for part in (sweep, growth, load, decide)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
targets = Targets()
for name in parser.parse_args().parts or PARTS:
    with scratch():
        PARTS[name]()
targets.exit()
