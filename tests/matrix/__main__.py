"""Runs the matrix in a folder, and writes docs/support.md. Run it again to resume. All of it takes hours."""

import argparse
import contextlib
import json
import subprocess
import sys
from pathlib import Path

from tests.matrix.cells import GRIDS, PRESETS, sweep_of
from tests.matrix.page import PAGE, entry_of, read_entries, render
from tests.support.running import QUICK, read_rows


def run(cells, folder):
    """Each cell's report.json."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(folder):
        subprocess.run(
            [sys.executable, "-m", "runner", *QUICK, *sweep_of(cells), "output_dir=out", "cache_dir=../cache"]
        )
    # A job's later runs follow its earlier ones, and replace them here.
    jobs = {row["tag"]: row["job"] for row in read_rows(folder / "out")}
    return {cell: json.loads((folder / "out" / jobs[str(cell)] / "report.json").read_text()) for cell in cells}


titles = [grid.title for grid in GRIDS]
parser = argparse.ArgumentParser("python -m tests.matrix", description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--presets", nargs="*", choices=PRESETS, default=PRESETS, help="the page keeps the other rows")
parser.add_argument("--tables", nargs="*", choices=titles, default=titles, help="the page keeps the other tables")
given = parser.parse_args()

entries, faults = read_entries(), []
for preset in given.presets:
    places = [(grid, heading) for grid in GRIDS for name, heading in grid.places() if name == preset]
    places = [(grid, heading) for grid, heading in places if grid.title in given.tables]
    cells = [cell for grid, heading in places for cell in grid.cells(preset, heading)]
    reports = run(cells, given.folder / preset) if cells else {}
    wrong = {cell: report for cell, report in reports.items() if report["status"] not in ("ok", "unsupported")}
    faults += [f"{cell}: {report['status']}: {report['error']}" for cell, report in wrong.items()]
    for grid, heading in places:
        entries[grid.title, preset, heading] = entry_of(
            {cell.model: reports[cell] for cell in grid.cells(preset, heading)}
        )
lacking = {grid.title for grid in GRIDS for place in grid.places() if (grid.title, *place) not in entries}
if faults or lacking:
    sys.exit("\n".join([*faults, *(f"The table '{title}' lacks rows." for title in lacking)]))
PAGE.write_text(render(entries))
