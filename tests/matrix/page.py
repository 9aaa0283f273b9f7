"""docs/support.md, which is also what the tests expect of each cell."""

import re

from tests.matrix.cells import CELLS, MODELS, PRECISIONS, PRESETS, SCENARIOS, Cell
from tests.support.running import REPOSITORY

PAGE = REPOSITORY / "docs/support.md"
_HEAD = """# What runs where

Written by `python -m tests.matrix FOLDER`, from a run of all {cells:,} cells: each backend preset, scenario and
precision on `builtin:bert-tiny`, `llama-tiny`, `t5-tiny` and `vit-tiny`. {ok} were `ok`, with their answers checked,
and the rest `unsupported`. The CPU was an {cpu}, with{bf16} bfloat16.
Nothing ran on a GPU.

A cell names the models that are `ok`, and the numbers of the [reasons](#reasons) for the others. `export` ran with
`scenario.dynamic=true`. The tests run a seeded sample again, under each launcher."""


def render(reports):
    """`reports` has the report.json of every cell."""
    reasons = {}

    def entry(*place):
        own = {model: reports[Cell(*place, model)] for model in MODELS}
        good = [model for model, report in own.items() if report["status"] == "ok"]
        if len(good) == len(MODELS):
            return "all"
        errors = [_general(report["error"]) for model, report in own.items() if model not in good]
        numbers = sorted({reasons.setdefault(error, len(reasons) + 1) for error in errors})
        return f"{', '.join(good) or '–'} <sup>{', '.join(map(str, numbers))}</sup>"

    ok = sum(report["status"] == "ok" for report in reports.values())
    native = reports[Cell("openvino", "inference", "bfloat16", "BERT")]
    facts = {"cpu": native["machine"]["cpu"], "bf16": "" if native["status"] == "ok" else "out"}
    lines = [_HEAD.format(cells=len(CELLS), ok=ok, **facts)]
    for scenario in SCENARIOS:
        lines += ["", f"## {scenario}", "", f"| backend | {' | '.join(PRECISIONS)} |", "|---" * 7 + "|"]
        for preset in PRESETS:
            lines.append(f"| {preset} | {' | '.join(entry(preset, scenario, name) for name in PRECISIONS)} |")
    lines += ["", "## Reasons", "", *(f"{number}. {reason}" for reason, number in reasons.items())]
    return "\n".join(lines) + "\n"


def _general(error):
    return re.sub(r"^\w+Classification\b", "The model", re.sub(r"^backend=\S+", "The backend", error))


def documented():
    """Whether the page calls each cell ok."""
    found, scenario = {}, None
    for line in PAGE.read_text().splitlines():
        if line.startswith("## "):
            scenario = line.removeprefix("## ")
        elif line.startswith("| ") and not line.startswith("| backend"):
            preset, *entries = line.strip("| ").split(" | ")
            for precision, entry in zip(PRECISIONS, entries, strict=True):
                found |= {Cell(preset, scenario, precision, name): entry == "all" or name in entry for name in MODELS}
    return found
