"""Reads when requests arrived, from a list of times or from a column of a log."""

import contextlib
import functools
import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from runner.errors import UsageError
from runner.models.data.tables import NoHeader, read_table
from runner.models.data.text import read_text
from runner.schema.groups import MAX_SECONDS
from runner.schema.load import MAX_REQUESTS

_MAX_BYTES = 256 * 2**20
_COLUMN = re.compile(
    r"@?(?:(?:arrival|request|start)[_-]?)?(?:arrivals?|arrived(?:_at)?|time(?:stamp)?s?|datetime|due|seconds|ts?)"
    r"(?:[_(]?(?P<unit>s|ms|us|ns)\)?)?"
)
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
# Seconds since 1970 will not get this far for thousands of years.
_LATEST_S = 1e11
# The years 2000 to 2099, as spreadsheets number their days.
_SPREADSHEET_DAYS = (36_526, 73_051)
_FORM = "Give seconds such as 0.25, or a time such as 2026-01-31T12:00:00.250."


def read_arrivals(path: Path) -> list[float]:
    """In seconds from the first, in rising order. Raises UsageError."""
    try:
        status = path.stat()
    except OSError as error:
        raise UsageError(f"scenario.arrivals: {path} cannot be read: {error.strerror}. Check the path.") from error
    return _read(path.absolute(), (status.st_mtime_ns, status.st_size))


@functools.lru_cache(4)
def _read(path: Path, version: object) -> list[float]:
    """`version` only keeps a changed file out of the cache."""
    times = []
    for place, cell, unit in _cells(path, read_text(path, _MAX_BYTES, "Use a part of it.")):
        if (seconds := _seconds(cell, unit)) is None:
            raise UsageError(f"{place}: {cell[:40]!r} is no time. {_FORM}")
        times.append(seconds)
        if len(times) > MAX_REQUESTS:
            raise UsageError(f"{path} is beyond the limit of {MAX_REQUESTS:,} requests. Use a part of it.")
    if len(times) < 2:
        raise UsageError(f"{path} has fewer than two arrival times. Put one on each line. {_FORM}")
    times.sort()
    if times[-1] > _LATEST_S or times[-1] - times[0] > MAX_SECONDS:
        raise UsageError(
            f"{path} spans more than a day, or is not in seconds. Use a part of it, or name its unit in a header "
            "such as time_ms."
        )
    is_bare_number = unit == "s" and ":" not in cell
    if is_bare_number and _SPREADSHEET_DAYS[0] < times[0] < _SPREADSHEET_DAYS[1] and times[-1] - times[0] < 1:
        raise UsageError(f"{path} seems to count in days, as a spreadsheet does. {_FORM}")
    return [round(seconds - times[0], 6) for seconds in times]


def _cells(path: Path, text: str) -> Iterator[tuple[str, str, str]]:
    """Each time's place, text and unit."""
    try:
        table = read_table(path, text, lambda names: list(filter(_COLUMN.fullmatch, names))[:1], "column of times")
    except NoHeader:
        lines = [(f"{path}, line {number}", line.strip(' \t,;"')) for number, line in enumerate(text.split("\n"), 1)]
        lines = [(place, line) for place, line in lines if line and not line.startswith("#")]
        # Without a header, titles are the lines above the first time.
        start = next((index for index, (_, line) in enumerate(lines[:30]) if _seconds(line, "s") is not None), None)
        if lines and start is None:
            raise UsageError(f"{path} has no times. Put one on each line, or in a column called time.") from None
        yield from ((place, line, "s") for place, line in lines[start:])
        return
    for place, row in table.rows:
        if column := next(filter(None, map(_COLUMN.fullmatch, row)), None):
            yield place, row[column[0]], column["unit"] or "s"
        else:
            yield place, "", "s"


def _seconds(cell: str, unit: str) -> float | None:
    with contextlib.suppress(ValueError):
        number = float(cell.replace(",", "."))
        return number / _PER_SECOND[unit] if math.isfinite(number) else None
    with contextlib.suppress(ValueError):
        moment = datetime.fromisoformat(f"1970-01-01T{cell}" if re.match(r"\d\d:", cell) else cell)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
