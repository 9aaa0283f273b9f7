"""summary.csv."""

import csv
import io
from typing import Any

from runner.results.table import Table

CSV_START = "job,model,task,scenario,backend,"
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def summary_csv(table: Table) -> str:
    columns, file = table.columns, io.StringIO()
    writer = csv.writer(file)
    writer.writerow(map(_guarded, columns))
    for row in table.rows:
        writer.writerow([_guarded(value) if type(value) is str else value for value in map(row.get, columns)])
    return file.getvalue()


def _guarded(text: str) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA) else text
