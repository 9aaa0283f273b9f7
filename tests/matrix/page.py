"""docs/support.md, which is also what the tests expect of each cell."""

import re
from typing import NamedTuple

from tests.matrix.cells import CELLS, GRIDS
from tests.support.running import REPOSITORY

PAGE = REPOSITORY / "docs/support.md"
_NOT_RUN = "not run"
_HEAD = """# What runs where

```sh
python -m runner backend=openvino backend.dtype=bfloat16 dry_run=true
```

That tells whether your machine can run a job. The tables are from {cells:,} real jobs on tiny models, and on x86
CPUs without bfloat16. {ok} were `ok`, with their answers checked, and the others were `unsupported`. No GPU took part.

A cell names the models that are `ok`. Its small numbers give the [reasons](#reasons) for the others. `export` ran with
`scenario.dynamic=true`, `load` with two clients, and `pipeline` with three records a call.
The server was `transformers serve`."""


class Entry(NamedTuple):
    good: tuple[str, ...]
    reasons: tuple[str, ...]


def entry_of(reports):
    """`reports` has each model's report.json, by its name."""
    good = tuple(model for model, report in reports.items() if report["status"] == "ok")
    return Entry(
        good, tuple({_general(report["error"]): None for model, report in reports.items() if model not in good})
    )


def render(entries):
    """`entries` are by title, preset and heading."""
    reasons = {}

    def shown(entry):
        if entry is None:
            return _NOT_RUN
        numbers = sorted(reasons.setdefault(reason, len(reasons) + 1) for reason in entry.reasons)
        return f"{', '.join(entry.good) or '–'} <sup>{', '.join(map(str, numbers))}</sup>" if numbers else "all"

    lines = [_HEAD.format(cells=len(CELLS), ok=sum(len(entry.good) for entry in entries.values()))]
    for grid in GRIDS:
        alike = {}
        for preset in grid.presets:
            cells = " | ".join(shown(entries.get((grid.title, preset, heading))) for heading in grid.columns)
            alike.setdefault(cells, []).append(preset)
        lines += ["", f"## {grid.title.capitalize()}", "", f"Models: {', '.join(grid.models)}.", ""]
        lines += [f"| backend | {' | '.join(grid.columns)} |", "|---" * (len(grid.columns) + 1) + "|"]
        lines += [f"| {', '.join(presets)} | {cells} |" for cells, presets in alike.items()]
    lines += ["", "## Reasons", "", *(f"{number}. {reason}" for reason, number in reasons.items())]
    return "\n".join(lines) + "\n"


def _general(error):
    error = re.sub(
        r"this model's task is [\w-]+", "this model's task is another", error.partition(" It runs albert")[0]
    )
    return re.sub(r"^\w+(For[A-Z]\w+|Model)\b", "The model", re.sub(r"^backend=\S+", "The backend", error))


def read_entries():
    text, grids, found = PAGE.read_text(), {grid.title: grid for grid in GRIDS}, {}
    reasons = dict(re.findall(r"^(\d+)\. (.*)", text, re.MULTILINE))
    for title, body in re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", text, re.MULTILINE):
        rows = [line.split(" | ") for line in re.findall(r"^\| (.*) \|$", body, re.MULTILINE)]
        for presets, *cells in rows[1:]:
            grid = grids[title.lower()]
            for heading, cell in zip(rows[0][1:], cells, strict=True):
                if cell == _NOT_RUN:
                    continue
                names, _, numbers = cell.partition(" <sup>")
                good = tuple(model for model in grid.models if cell == "all" or model in names.split(", "))
                entry = Entry(good, tuple(reasons[number] for number in re.findall(r"\d+", numbers)))
                found |= {(grid.title, preset, heading): entry for preset in presets.split(", ")}
    return found


def documented():
    """Whether the page calls each cell ok."""
    grids = {grid.title: grid for grid in GRIDS}
    return {
        cell: cell.model in entry.good
        for (title, preset, heading), entry in read_entries().items()
        for cell in grids[title].cells(preset, heading)
    }
