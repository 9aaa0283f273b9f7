"""`runner.decide`, `runner.run` and `runner.load`."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from runner.codec import JsonObject
from runner.config.arguments import as_data, literal
from runner.config.expand import expand_request
from runner.config.presets import Presets
from runner.config.request import read_request
from runner.errors import UsageError
from runner.results.limits import Limits
from runner.results.metrics import METRICS
from runner.runs.deciding import Order
from runner.runs.deciding_on_slurm import decide_anywhere
from runner.runs.gather import gather, read_scores
from runner.runs.run_sweep import run_sweep
from runner.runs.sweep.search import Search
from runner.schema.option import leaves
from runner.schema.units import parse_duration
from runner.views.cells import cells
from runner.views.console import make_console

PathLike = str | os.PathLike[str]


def decide(
    *overrides: str | Mapping[str, Any],
    max_p95_ms: float | None = None,
    max_ttft_ms: float | None = None,
    max_tpot_ms: float | None = None,
    max_memory_mib: float | None = None,
    min_agreement: float | None = None,
    max_accuracy_drop: float | None = None,
    rate: float | None = None,
    minimise: str | None = None,
    budget: str | float | None = None,
    ship: PathLike | None = None,
    **options: Any,
) -> JsonObject:
    """Does what the command `decide` does, and returns the object that its --json prints.

    Overrides and other keywords are those of `run`. `budget` is seconds, or a time such as "10m".

    >>> runner.decide(model="./my-model", inputs="val.csv", min_agreement=0.99, ship="ship")["choices"][0]["reason"]
    """
    arguments = [text for item in (*overrides, options) for text in _arguments(item)]
    limits = Limits(
        max_p95_ms, max_ttft_ms, max_memory_mib, min_agreement, max_tpot_ms, max_accuracy_drop, rate, minimise
    )
    limits.validate()
    try:
        budget_s = None if budget is None else parse_duration(budget if isinstance(budget, str) else f"{budget:f}s")
    except ValueError as error:
        raise UsageError(f"budget: {error}.") from error
    given = vars(limits) | {"budget": budget_s and f"{budget_s:g}s", "ship": ship}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items() if value is not None]
    order = Order(limits, budget_s, None if ship is None else Path(ship).expanduser())
    request = read_request(arguments, Presets(), sweeping=True)
    if (result := decide_anywhere(request, order, [*arguments, *flags], make_console())).interrupted:
        raise KeyboardInterrupt
    return result.as_json()


def run(*overrides: str | Mapping[str, Any], **options: Any) -> pd.DataFrame:
    """Runs a job or a sweep, as the command line does with -m, and returns its folder's rows.

    An override is a KEY=VALUE string, or a mapping of dotted or nested keys. In a mapping or a keyword, a list makes
    a sweep. A job that fails is a row; a wrong config raises UsageError. `attrs["output_dir"]` names the folder.

    >>> runner.run({"scenario.input_shapes.batch_size": [1, 8]}, backend=["pytorch", "openvino"])
    """
    arguments = [text for item in (*overrides, options) for text in _arguments(item)]
    request = read_request(arguments, Presets(), sweeping=True)
    sweep = expand_request(request) if request.sweeper is None else Search(request)
    run_sweep(sweep, [*arguments, "-m"])
    first = (sweep.corners if isinstance(sweep, Search) else sweep).configs[0]
    if first.dry_run:
        return pd.DataFrame()
    frame = load(folder := str(first.output_dir))
    frame.attrs["output_dir"] = folder
    return frame


def load(*paths: PathLike, scores: PathLike | None = None) -> pd.DataFrame:
    """What `aggregate` would put in summary.csv. It writes nothing, and warns of files that it cannot read."""
    if not paths:
        raise TypeError("load needs a folder or a file of results.")
    table, found = gather([Path(path).expanduser() for path in paths], read_scores(Path(scores) if scores else None))
    for problem in found.problems:
        warnings.warn(problem, stacklevel=2)
    frame = pd.DataFrame([cells(row, table.columns) for row in table.rows], columns=table.columns)
    return frame.astype(
        {name: float for name, metric in METRICS.items() if frame[name].isna().all() and not metric.is_text}
    )


def _arguments(item: str | Mapping[str, Any]) -> list[str]:
    if isinstance(item, str):
        return [item]
    return [f"{key}={_values(key, value)}" for key, value in leaves(item)]


def _values(key: str, value: Any) -> str:
    values = list(value) if isinstance(value, list | tuple | range) else [value]
    if key == "models":
        return ",".join(map(str, values))
    return ",".join(literal(as_data(os.fspath(one) if isinstance(one, os.PathLike) else one)) for one in values)
