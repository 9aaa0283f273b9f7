"""summary.csv."""

import csv
import io

from runner.results.metrics import METRICS
from runner.results.table import Table
from runner.results.verdicts.ranking import rank_table

CSV_START = "job,model,task,scenario,backend,"
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def summary_csv(table: Table) -> str:
    rank_table(table)
    columns, file = table.columns, io.StringIO()
    writer = csv.writer(file)
    writer.writerow(map(_guarded, columns))
    # Most columns hold figures, which need no look at each cell.
    texts = [index for index, name in enumerate(columns) if name not in METRICS or name.endswith("_source")]
    for row in table.rows:
        cells = list(map(row.get, columns))
        for index in texts:
            if type(cell := cells[index]) is str and cell.lstrip(" ").startswith(_FORMULA):
                cells[index] = _guarded(cell)
        writer.writerow(cells)
    return file.getvalue()


def _guarded(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(_FORMULA) else text
