"""Runs the whole matrix in a folder, and writes docs/support.md. Run it again to resume."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from tests.matrix.cells import CELLS, PRESETS, sweep_of
from tests.matrix.page import PAGE, render
from tests.support.running import QUICK, read_rows

parser = argparse.ArgumentParser("python -m tests.matrix", description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--presets", nargs="*", choices=PRESETS, default=PRESETS, help="run only these now")
given = parser.parse_args()
given.folder.mkdir(parents=True, exist_ok=True)
os.chdir(given.folder)

for preset in given.presets:
    arguments = sweep_of(cell for cell in CELLS if cell.preset == preset)
    subprocess.run([sys.executable, "-m", "runner", *QUICK, *arguments, f"output_dir={preset}", "cache_dir=cache"])

folders = [folder for folder in map(Path, PRESETS) if folder.exists()]
# A job's later runs follow its earlier ones, and replace them here.
found = {row["tag"]: folder / row["job"] / "report.json" for folder in folders for row in read_rows(folder)}
reports = {cell: json.loads(found[str(cell)].read_text()) for cell in CELLS if str(cell) in found}
faults = [
    f"{cell}: {report['status']}: {report['error']}"
    for cell, report in reports.items()
    if report["status"] not in ("ok", "unsupported")
]
if faults or len(reports) < len(CELLS):
    sys.exit("\n".join([*faults, f"{len(reports) - len(faults)} of {len(CELLS)} cells are ok or unsupported."]))
PAGE.write_text(render(reports))
