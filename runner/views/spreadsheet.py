"""summary.csv."""

import csv
import io

from runner.results.table import Table
from runner.views.cells import cells

CSV_START = "job,model,task,scenario,backend,"
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def summary_csv(table: Table) -> str:
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(map(_guarded, table.columns))
    writer.writerows(map(_guarded, cells(row, table.columns)) for row in table.rows)
    return file.getvalue()


def _guarded(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA) else cell
