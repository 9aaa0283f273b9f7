"""Does a sweep lose anything? 300 tiny jobs, while workers and the parent are killed at random, resumed each time."""

import contextlib
import csv
import hashlib
import os
import random
import statistics
import subprocess
import time
import uuid
from collections import Counter
from pathlib import Path

import psutil
from common import RUNNER, Targets, reports, scratch, tags

JOBS = 300
MARK = uuid.uuid4().hex


def start(jobs, output):
    arguments = ["model=builtin:bert-tiny", "backend=openvino,onnxruntime", tags(jobs // 2), "baseline=none", "-m"]
    arguments += ["scenario.duration=0", f"output_dir={output}", "cache_dir=cache"]
    return subprocess.Popen([*RUNNER, *arguments], stdout=subprocess.PIPE, text=True, env={**os.environ, "SOAK": MARK})


def survivors():
    return [item for item in psutil.process_iter(["environ"]) if (item.info["environ"] or {}).get("SOAK") == MARK]


def steady(jobs):
    """The median time between two jobs' ends, and the parent's memory at the last."""
    parent, ends = start(jobs, f"steady{jobs}"), []
    for line in parent.stdout:
        if line.startswith("["):
            ends.append(time.monotonic())
            memory = psutil.Process(parent.pid).memory_info().rss / 2**20
    assert parent.wait() == 0
    return statistics.median(later - earlier for earlier, later in zip(ends[-29:], ends[-28:], strict=False)), memory


def finished():
    paths = (Path("soak", report["job"], "report.json") for report in reports("soak") if report["status"] == "ok")
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def soak(chance):
    kills, kept, left = Counter(), {}, 0
    for _ in range(200):
        parent = start(JOBS, "soak")
        for _ in range(chance.randint(2, 6)):
            time.sleep(chance.uniform(0.5, 3))
            with contextlib.suppress(psutil.Error, IndexError):
                chance.choice(psutil.Process(parent.pid).children(recursive=True)).kill()
                kills["worker, keeper or server"] += 1
        if parent.poll() is None:
            parent.kill()
            kills["parent"] += 1
        parent.communicate()
        left += len(psutil.wait_procs(survivors(), timeout=5)[1])
        now = finished()
        assert kept.items() <= now.items(), "a finished report changed"
        kept = now
        if parent.returncode == 0:
            return kills, left
    raise SystemExit("The sweep never finished.")


targets = Targets()
with scratch():
    start(2, "fills-the-cache").communicate()
    kills, left = soak(random.Random(0))
    with Path("soak/summary.csv").open() as file:
        rows = list(csv.DictReader(file))
    once = len(rows) == len({(row["backend"], row["tag"]) for row in rows if row["status"] == "ok"}) == JOBS
    targets.judge(
        once and len(finished()) == JOBS, f"{len(rows)} rows, each job once and ok, after kills: {dict(kills)}"
    )
    targets.judge(left == 0, f"{left} processes outlived their parent")

    (long_s, long_mib), (short_s, short_mib) = steady(JOBS), steady(30)
    targets.judge(
        long_s / short_s <= 1.2,
        f"{short_s:.3f} s a job at 30 jobs, {long_s:.3f} s at the end of 300; target within 20%",
    )
    targets.judge(
        long_mib / short_mib <= 1.2,
        f"the parent holds {short_mib:.0f} MiB at 30, {long_mib:.0f} MiB at 300; target within 20%",
    )
targets.exit()
