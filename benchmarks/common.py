"""What the benchmarks share. Each prints its figures beside their targets, and exits with 1 if one is missed."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from runner.privacy import switch_off_telemetry

switch_off_telemetry()

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
RUNNER = [sys.executable, "-m", "runner"]


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield Path(folder)


def run(*arguments, output="out"):
    subprocess.run(
        [*RUNNER, *arguments, f"output_dir={output}", "cache_dir=cache"], check=True, stdout=subprocess.DEVNULL
    )
    return reports(output)


def tags(count):
    """The argument that makes a sweep repeat its job."""
    return f"tag={','.join(map(str, range(count)))}"


def reports(output):
    return [json.loads(path.read_text()) for path in sorted(Path(output).glob("*/report.json"))]


@contextlib.contextmanager
def chromium_page():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()


class Targets:
    def __init__(self):
        self.missed = 0

    def judge(self, met, figure):
        self.missed += not met
        print(f"{'met   ' if met else 'MISSED'}  {figure}", flush=True)

    def exit(self):
        sys.exit(1 if self.missed else 0)
