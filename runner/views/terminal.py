"""Tables and answers in the terminal."""

import itertools
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from runner.results.table import Table
from runner.status import Status
from runner.views.answers import Answer, answers, tied_rows
from runner.views.console import say
from runner.views.keys import differing_keys
from runner.views.overview import Overview, overview
from runner.views.sections import Section, sections

STYLES: dict[str, str] = {Status.OK: "green", Status.UNSUPPORTED: "yellow", Status.INCOMPLETE: "yellow"}
_GAP = "  "
_MOST_ROWS = 500
_MOST_ANSWERS = 6
_MOST_SETTINGS = 4
_ROOM_FOR_A_SETTING = 16
_NARROWEST = 12
# What gives way, in this order, when the settings need the room. summary.md keeps them all.
_LEAST_MISSED = (
    *("baseline_latency_p50_ms", "peak_memory_mib", "export_peak_memory_mib", "export_size_mib"),
    *("training_tokens_s", "response_p99_ms"),
)
_MEDIANS = ("latency_p50_ms", "response_p50_ms")
_SPARE = (*_LEAST_MISSED, "throughput_samples_s", "latency_p95_ms", *_MEDIANS, "ttft_p50_ms")
# Batch sizes are chosen by their throughput and their tail.
_SPARE_ACROSS_BATCHES = (*_LEAST_MISSED, "weights_mib", *_MEDIANS, *_SPARE[len(_LEAST_MISSED) :])
# Rows are sorted by these first, so they can stand above their rows.
_WORK = ("scenario", "hardware", "threads", "sequence_length", "batch_size", "new_tokens", "strategy")
# A row keeps its median time unless it shows one of these.
_OTHER_SPEEDS = ("output_tokens_s", "latency_p95_ms")


@dataclass
class _Column:
    heading: str
    cells: list[str]
    # Its column's name in summary.csv, if it has one.
    key: str = ""
    # A setting is text, which may be wrapped. A figure never is.
    is_setting: bool = False
    # The space before it.
    gap: str = _GAP

    def __post_init__(self) -> None:
        self.width = max(map(cell_len, [*self.cells, *self.heading.split()]))


def show_table(console: Console, table: Table) -> None:
    console.print()
    # Where many settings differ, each row takes many lines.
    if len(table.rows) * max(1, len(differing_keys(table)) - _MOST_SETTINGS) > _MOST_ROWS:
        counts = Counter(row.status for row in table.rows).most_common()
        listed = ", ".join(f"{count:,} {status}" for status, count in counts)
        say(console, f"{len(table.rows):,} rows, too many to show here: {listed}.")
    else:
        _show_rows(console, overview(table, in_brief=True, tied=tied_rows(table)))
    for section in sections(table):
        show_section(console, section)


def show_answers(console: Console, table: Table) -> None:
    found = answers(table)
    for answer in found[:_MOST_ANSWERS]:
        show_answer(console, answer, with_subject=len(found) > 1)
    if len(found) > _MOST_ANSWERS:
        say(console, f"The report has the answers for {len(found) - _MOST_ANSWERS:,} more models and workloads.")


def show_answer(console: Console, answer: Answer, *, with_subject: bool) -> None:
    console.print()
    if with_subject:
        say(console, answer.subject, "dim")
    say(console, answer.sentence, "bold green" if answer.choice else "bold")
    if answer.details:
        say(console, answer.details)
    for caveat in answer.caveats:
        say(console, caveat, "yellow")


def _show_rows(console: Console, view: Overview) -> None:
    say(console, view.title, "bold")
    console.print(Text("\n").join(_lines(console, view)), soft_wrap=True)
    console.print()
    for notes, style in ((view.findings, ""), (view.failures, "red"), (view.warnings, "yellow"), (view.legend, "dim")):
        for note in notes:
            say(console, note, style)


def show_section(console: Console, section: Section) -> None:
    console.print()
    say(console, section.title, "bold")
    if section.lines:
        cells = zip(section.headings, zip(*section.lines, strict=True), strict=True)
        columns = [
            _Column(heading, list(column), section.keys.get(index, ""), is_setting=index in section.text_columns)
            for index, (heading, column) in enumerate(cells)
        ]
        columns = _fitted(columns, console.width)
        lines = [*_line(console, columns, [Text(column.heading, "bold") for column in columns], heading=True)]
        lines.append(Text("-" * _width(columns)))
        lines += [line for row in section.lines for line in _line(console, columns, list(map(Text, row)))]
        console.print(Text("\n").join(lines), soft_wrap=True)
    for note in section.notes:
        sentence, _, command = note.partition("\n")
        say(console, sentence)
        if command:
            console.print(command, soft_wrap=True)


def _lines(console: Console, view: Overview) -> Iterator[Text]:
    cells = zip([*view.settings, *view.figures], zip(*view.cells, strict=True), view.keys, strict=True)
    every = [
        _Column(heading, list(column), key, is_setting=index < len(view.settings))
        for index, (heading, column, key) in enumerate(cells)
    ]
    settings, figures = every[: len(view.settings)], every[len(view.settings) :]
    # Models' names are long, so each stands above its rows.
    above = [settings.pop(0).cells] if settings[0].key == "model" else []
    numbers = _Column("#", [str(number + 1) for number in range(len(view.cells))])
    kept = [numbers, *(column for column in figures if column.key not in (*_SPARE, "rank"))]

    def crowded() -> bool:
        too_wide = _width([*kept, *settings], _NARROWEST) > console.width
        return len(settings) > _MOST_SETTINGS or (len(settings) > 2 and too_wide)

    if crowded():
        work = [column for column in settings if column.key in _WORK]
        if work and len(set(labels := _work_labels(work))) * 2 <= len(labels):
            above.append(labels)
            settings = [column for column in settings if column not in work]
    if crowded():
        settings = _merged(settings)
    spares = _SPARE_ACROSS_BATCHES if "batch_size" in view.keys else _SPARE
    columns = _fitted([numbers, *settings, *figures], console.width, spares)
    groups = [" ".join(parts) for parts in zip(*above, strict=True)]
    yield from _line(console, columns, [Text(column.heading, "bold") for column in columns], heading=True)
    yield Text("-" * _width(columns))
    for index, status in enumerate(view.statuses):
        if groups and (index == 0 or groups[index] != groups[index - 1]):
            yield Text(groups[index], "bold")
        texts = [Text(column.cells[index]) for column in columns]
        texts[-1].stylize(STYLES.get(status, "red"))
        yield from _line(console, columns, texts)


def _merged(settings: list[_Column]) -> list[_Column]:
    """Where too many settings differ to stand side by side, all but the backend share a column."""
    backend = [column for column in settings if column.key == "backend"]
    others = [column for column in settings if column not in backend]
    return [*backend, _Column("settings", _pairs(others), is_setting=True)]


def _work_labels(work: list[_Column]) -> list[str]:
    """A job that never ran has no thread count of its own, and stays under the label of its hardware's."""
    cells = {column.key: column.cells for column in work}
    if {"hardware", "threads"} <= cells.keys():
        pairs = list(zip(cells["hardware"], cells["threads"], strict=True))
        known = {pair for pair in pairs if pair[1]}
        if len(known) == len(usual := dict(known)):
            cells["threads"] = [usual.get(hardware, "") for hardware, _ in pairs]
    return _pairs([_Column(column.heading, cells[column.key]) for column in work])


def _pairs(columns: list[_Column]) -> list[str]:
    pairs = [[f"{column.heading}={cell}" if cell else "" for cell in column.cells] for column in columns]
    return [" ".join(filter(None, row)) for row in zip(*pairs, strict=True)]


def _fitted(columns: list[_Column], room: int, spares: tuple[str, ...] = _SPARE) -> list[_Column]:
    """A rank takes its room from the gaps, where it would otherwise push a figure out."""
    for spare in _LEAST_MISSED:
        if _width(columns, _ROOM_FOR_A_SETTING) > room:
            columns = [column for column in columns if column.key != spare]
    borrowed = sum(len(_GAP) + column.width for column in columns if column.key == "rank")
    borrowed = min(borrowed, sum(column.key not in spares for column in columns) - 1)
    columns = _within(columns, room + borrowed, spares, headings_room=room)
    # A column whose heading is wider than its cells has space to spare.
    for column in sorted(columns[1:], key=lambda column: max(map(cell_len, column.cells)) - column.width):
        if borrowed and _width(columns) > room:
            column.gap = " "
    return columns


def _within(columns: list[_Column], room: int, spares: tuple[str, ...], *, headings_room: int) -> list[_Column]:
    for spare in spares:
        needless = spare != "latency_p50_ms" or any(column.key in _OTHER_SPEEDS for column in columns)
        if needless and _width(columns, _ROOM_FOR_A_SETTING) > room:
            columns = [column for column in columns if column.key != spare]
    for spare in ("weights_mib", "tpot_p50_ms"):
        if _width(columns, _NARROWEST) > room:  # Or even a backend's name would be broken.
            columns = [column for column in columns if column.key != spare]
    cap = next((cap for cap in range(room, 4, -1) if _width(columns, cap) <= room), 4)
    for column in columns:
        if column.is_setting:
            column.width = min(column.width, cap)
        extra = cell_len(column.heading) - column.width
        if _width(columns, cap) + extra <= headings_room and not column.is_setting:
            column.width += max(extra, 0)  # Its heading fits on one line.
    return columns


def _width(columns: list[_Column], cap: int = sys.maxsize) -> int:
    widths = (min(column.width, cap) if column.is_setting else column.width for column in columns)
    return sum(widths) + sum(len(column.gap) for column in columns[1:])


def _line(console: Console, columns: list[_Column], texts: list[Text], *, heading: bool = False) -> Iterator[Text]:
    wrapped = [
        list(text.wrap(console, column.width, overflow="fold")) for column, text in zip(columns, texts, strict=True)
    ]
    if heading:
        height = max(map(len, wrapped))
        wrapped = [[Text() for _ in range(height - len(parts))] + parts for parts in wrapped]
    for parts in itertools.zip_longest(*wrapped):
        pieces = [part or Text() for part in parts]
        for column, piece in zip(columns, pieces, strict=True):
            piece.rstrip()
            piece.align("left" if column.is_setting or column.key == "status" else "right", column.width)
        line = pieces[0]
        for column, piece in zip(columns[1:], pieces[1:], strict=True):
            line = Text.assemble(line, column.gap, piece)
        line.rstrip()
        yield line
