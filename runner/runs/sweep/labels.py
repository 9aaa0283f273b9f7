"""What a sweep calls each of its jobs while it runs."""

from collections.abc import Sequence
from dataclasses import asdict

from runner.results.report import Report
from runner.results.table import build_table
from runner.schema.root import Config
from runner.views.keys import differing_keys, heading
from runner.views.text import plain


def job_labels(configs: Sequence[Config]) -> list[str]:
    """The settings that tell each from the others."""
    table = build_table(Report(str(index), asdict(config)) for index, config in enumerate(configs))
    keys = differing_keys(table)
    rows = sorted(table.rows, key=lambda row: int(row.job))
    return [
        " ".join(
            plain(row.get(key)) if key in ("model", "backend") else f"{heading(key, keys)}={plain(row.get(key))}"
            for key in keys
            if row.get(key) is not None
        )
        for row in rows
    ]
