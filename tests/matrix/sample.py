"""A seeded sample of the matrix, judged against docs/support.md. RUNNER_MATRIX_SCALE=5 makes it five times as large,
and draws from every preset.
"""

import os
import random

from tests.matrix.cells import CELLS, sweep_of
from tests.matrix.models import KINDS
from tests.matrix.page import documented

# Each of these takes a minute to compile, or needs a server. They have tests of their own.
_COSTLY = ("pytorch-compile", "pytorch-aoti", "neural_compressor", "llamacpp", "endpoint")


def _is_light(cell):
    """Once it has run, a new process can run it without importing PyTorch."""
    return cell.preset == "openvino" and cell.scenario in ("inference", "training") and cell.model in ("BERT", "ViT")


def sample(seed, size, *, any_launcher=False):
    """`size` cells that are ok, and as many that are not. Ranks take neither traffic nor an engine."""
    cells = [cell for cell in CELLS if not any_launcher or (cell.scenario != "load" and cell.model in KINDS)]
    if "RUNNER_MATRIX_SCALE" not in os.environ:
        cells = [cell for cell in cells if (_is_light(cell) if any_launcher else cell.preset not in _COSTLY)]
    size *= int(os.environ.get("RUNNER_MATRIX_SCALE", "1"))
    expected, chance = documented(), random.Random(seed)
    return [cell for ok in (True, False) for cell in chance.sample([c for c in cells if expected[c] == ok], size)]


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


def assert_as_documented_under(launcher, run, launch):
    """`run` fills the cache first, so `launch` is left with what depends on the launcher."""
    cells = sample(launcher, 1, any_launcher=True)
    run(*sweep_of(cells), "output_dir=prepared")
    assert_as_documented(cells, launch, f"launcher={launcher}")
