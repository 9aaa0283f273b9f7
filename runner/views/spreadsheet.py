"""summary.csv."""

from typing import Any

from runner.results.table import Table

CSV_START = "job,model,task,scenario,backend,"


def summary_csv(table: Table) -> str:
    import pandas as pd

    columns = table.columns
    # As objects, so that whole numbers beside an empty cell stay whole.
    frame = pd.DataFrame(
        [[_cell(row.get(key)) for key in columns] for row in table.rows], columns=columns, dtype=object
    )
    return frame.to_csv(index=False, lineterminator="\r\n")


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return (
        f"'{value}"
        if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
        else value
    )
