"""Runs the matrix in a folder, and rewrites docs/support.md after each preset. Run it again to resume."""

import argparse
import contextlib
import gc
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from runner.cli.main import main
from runner.job import context
from runner.machine.processes.pool import Pool
from runner.privacy import switch_off_telemetry
from tests.matrix.cells import GRIDS, PRESETS, sweep_of
from tests.matrix.page import PAGE, entry_of, read_entries, render
from tests.support.lasting import LastingPool, share_built_in_presets, share_passed_checks
from tests.support.running import QUICK, read_rows


@contextlib.contextmanager
def sharing_imports():
    """As in the tests, each library is imported once for all presets, and the model families with it."""
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        pool = LastingPool(Path(scratch))
        patch.setattr(context, "Pool", lambda: pool)
        share_built_in_presets(patch)
        share_passed_checks(patch)
        try:
            yield
        finally:
            Pool.close(pool)


def run(cells):
    """Each cell's report.json. The presets share the current folder's models, and so their references and exports."""
    output = Path("out", cells[0].preset)
    # A sweep would keep a mismatch as its result, also after the fault has been mended.
    for report in list(output.glob("*/report.json")):
        if json.loads(report.read_text())["status"] == "mismatch":
            shutil.rmtree(report.parent)
    code = main([*QUICK, *sweep_of(cells), f"output_dir={output}", "cache_dir=cache"])
    if code not in (0, 1):
        sys.exit(code)
    # A job's later runs follow its earlier ones, and replace them here.
    jobs = {row["tag"]: row["job"] for row in read_rows(output)}
    return {cell: json.loads((output / jobs[str(cell)] / "report.json").read_text()) for cell in cells}


def run_preset(preset, tables, columns):
    """The entries whose cells all ended as `ok` or `unsupported`, and a line for each cell that did not."""
    places = {
        (grid.title, preset, heading): grid.cells(preset, heading)
        for grid in GRIDS
        for heading in grid.columns
        if preset in grid.presets and grid.title in tables and heading in columns
    }
    reports = run([cell for cells in places.values() for cell in cells]) if places else {}
    wrong = {cell: report for cell, report in reports.items() if report["status"] not in ("ok", "unsupported")}
    entries = {
        place: entry_of({cell.model: reports[cell] for cell in cells})
        for place, cells in places.items()
        if wrong.keys().isdisjoint(cells)
    }
    return entries, [f"{cell}: {report['status']}: {report['error']}" for cell, report in wrong.items()]


titles = [grid.title for grid in GRIDS]
headings = list(dict.fromkeys(heading for grid in GRIDS for heading in grid.columns))
parser = argparse.ArgumentParser("python -m tests.matrix", description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--presets", nargs="*", choices=PRESETS, default=PRESETS, help="the page keeps the other rows")
parser.add_argument("--tables", nargs="*", choices=titles, default=titles, help="the page keeps the other tables")
parser.add_argument("--columns", nargs="*", choices=headings, default=headings, help="the page keeps the others")
given = parser.parse_args()

switch_off_telemetry()
# Each export starts from an empty cache, where Inductor would spend ten seconds on trying out g++.
os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "1")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
gc.set_threshold(50_000)

faults = []
given.folder.mkdir(parents=True, exist_ok=True)
with sharing_imports(), contextlib.chdir(given.folder):
    for preset in given.presets:
        entries, wrong = run_preset(preset, given.tables, given.columns)
        faults += wrong
        PAGE.write_text(render(read_entries() | entries))
known = read_entries()
for grid in GRIDS:
    faults += [
        f"The table '{grid.title}' lacks {preset}, {heading}."
        for preset, heading in grid.places()
        if (grid.title, preset, heading) not in known
    ]
sys.exit("\n".join(faults) or None)
