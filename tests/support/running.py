"""Running the product as users do, and reading what it leaves."""

import csv
import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.support.left_out import skip_if_an_extra_is_asked_for

REPOSITORY = Path(__file__).parents[2]
# A few calls, alone, and blind to whatever else the test machine does.
QUICK = (
    "baseline=none",
    "scenario.duration=0",
    "scenario.max_duration=0",
    "scenario.warmup_runs=1",
    "hardware.isolation=off",
)
BACKENDS = "backend=pytorch,onnxruntime,openvino"


@dataclass
class Result:
    code: int
    out: str
    err: str
    folder: Path

    def __post_init__(self):
        skip_if_an_extra_is_asked_for(self.out + self.err)

    @property
    def rows(self):
        return read_rows(self.folder)

    @property
    def statuses(self):
        return [row["status"] for row in self.rows]

    def row(self, **wanted):
        [row] = [row for row in self.rows if all(row[key] == str(value) for key, value in wanted.items())]
        return row

    def file(self, name, **wanted):
        return self.folder / self.row(**wanted)["job"] / name

    def report(self, **wanted):
        return json.loads(self.file("report.json", **wanted).read_text())

    def warnings(self, **wanted):
        return {item["kind"]: item["message"] for item in self.report(**wanted)["warnings"]}

    def assert_ok(self, jobs):
        assert self.statuses == ["ok"] * jobs, self.out
        assert self.code == 0


def read_rows(folder):
    with (folder / "summary.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


class Command:
    """The product in a process of its own. Everything that it starts carries a mark, to be found by."""

    def __init__(self, arguments, env=None, python=sys.executable, **options):
        self.mark = uuid.uuid4().hex
        environment = {**os.environ, "RUNNER_TEST_MARK": self.mark, **(env or {})}
        self.process = subprocess.Popen(
            [python, "-m", "runner", *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env={key: value for key, value in environment.items() if value is not None},
            **options,
        )

    def finish(self, timeout=600):
        out, err = self.process.communicate(timeout=timeout)
        assert "Traceback" not in err, err
        return Result(self.process.returncode, out, err, Path("out").resolve())

    def processes(self):
        marked = psutil.process_iter(["environ", "status"])
        return [item for item in marked if (item.info["environ"] or {}).get("RUNNER_TEST_MARK") == self.mark]

    def assert_nothing_left(self):
        wait_for(lambda: not self.processes(), seconds=10)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.05)
    return value


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


HAS_GPU = bool(shutil.which("nvidia-smi")) and subprocess.run(["nvidia-smi"], capture_output=True).returncode == 0


def needs_gpu(test):
    return pytest.mark.gpu(pytest.mark.skipif(not HAS_GPU, reason="needs a CUDA device")(test))
