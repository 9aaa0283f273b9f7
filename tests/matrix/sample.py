"""A seeded sample of the matrix, judged against docs/support.md. RUNNER_MATRIX_SCALE=5 makes it five times as large."""

import os
import random

from tests.matrix.cells import CELLS, sweep_of
from tests.matrix.page import documented


def sample(seed, size):
    """`size` cells that are ok, and as many that are not."""
    size *= int(os.environ.get("RUNNER_MATRIX_SCALE", "1"))
    expected, chance = documented(), random.Random(seed)
    return [cell for ok in (True, False) for cell in chance.sample([c for c in CELLS if expected[c] == ok], size)]


def assert_as_documented(cells, run, *arguments):
    result, expected = run(*sweep_of(cells), *arguments), documented()
    rows = {row["tag"]: row for row in result.rows}
    wrong = []
    for cell in cells:
        row = rows[str(cell)]
        allowed = {"ok" if expected[cell] else "unsupported"}
        if cell.preset == "openvino" and cell.precision in ("bfloat16", "float16"):
            # That depends on the CPU.
            allowed |= {"ok", *(["unsupported"] if "on this CPU" in row["error"] else [])}
        if row["status"] not in allowed or (row["status"] == "ok" and row["checked"].lower() != "true"):
            wrong.append(f"{cell}: {row['status']}: {row['error']}")
    assert not wrong, "\n".join(wrong)
