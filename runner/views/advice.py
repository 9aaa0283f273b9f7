"""A verdict with a table of its candidates: what `recommend` prints, and what a shipped folder's README holds."""

from collections.abc import Iterator
from typing import NamedTuple

from runner import PROGRAM
from runner.results.limits import Limits
from runner.results.metrics import QUALITY
from runner.results.ranking import Ranking
from runner.results.row import Row
from runner.results.sections import Outcome
from runner.results.table import build_table
from runner.results.verdicts.sizing import Sizing
from runner.results.verdicts.verdict import Verdict
from runner.views import text
from runner.views.answers import answer_of
from runner.views.candidates import candidate_name, why_dropped
from runner.views.caveats import answer_caveats, left_out
from runner.views.keys import differing_keys
from runner.views.labels import settings_label
from runner.views.sections import Section
from runner.views.traffic import sizing_figures

_MOST_TIES = 8


class _Column(NamedTuple):
    heading: str
    # Its name in summary.csv, where a narrow terminal needs to know it.
    key: str = ""


def recommendation_section(verdict: Verdict, ranking: Ranking) -> Section:
    """It ends on the answer."""
    answer, best = answer_of(verdict), verdict.best
    notes = [*answer.caveats, *answer.warnings, *left_out(verdict)]
    if best is None:
        return Section(answer.subject, [], [], notes=[*notes, f"{answer.sentence} `aggregate` shows each row."])

    shown = {best: "nearest" if verdict.misses else "best"}
    shown |= dict.fromkeys(verdict.rows(Outcome.TIED)[:_MOST_TIES], "tied")
    shown |= dict.fromkeys(verdict.rows(Outcome.SLOWER)[:1], "next")
    with_a_column = ("run", "hardware.price_per_hour", *(() if best.is_load else ("batch_size", "threads")))
    differing = differing_keys(build_table(row.report for row in verdict.sizes or verdict.results))
    keys = [key for key in differing if key not in with_a_column]
    cells = [
        {_Column(""): word, _Column("settings"): settings_label(row, keys)}
        | _figures(row, verdict.limits, verdict.sizes.get(row))
        for row, word in shown.items()
    ]
    columns = [column for column in cells[0] if any(line[column] for line in cells)]
    lines = [[line[column] for column in columns] for line in cells]
    notes = [
        *_why_tied(best, verdict, ranking),
        *notes,
        *_commands(verdict),
        f"{answer.sentence} {answer.details}".strip(),
    ]
    names = {index: column.key for index, column in enumerate(columns)}
    return Section(answer.subject, [column.heading for column in columns], lines, (0, 1), notes, names)


def race_sections(verdict: Verdict, trial: str) -> list[Section]:
    """`trial` says how the shipped folder was tried."""
    assert verdict.best is not None
    answer = answer_of(verdict)
    notes = [answer.sentence] if verdict.sizing else []
    notes += [
        f"Limits: {verdict.limits.with_the_default().as_flags()}.",
        answer.details,
        trial,
    ]
    notes += answer_caveats(verdict.best)
    if verdict.out_of_time or not verdict.confirmed:
        notes.append("Time ran out, so this was only the best so far.")

    speeds = {row: result.speed.value for row, result in verdict.results.items() if result.speed}
    lines = [
        [
            candidate_name(row),
            text.capacity(row) or (f"{speeds[row]:.2f}×" if row in speeds else ""),
            text.number(row.memory_mib),
            text.answers(row),
            why_dropped(row, verdict.results[row]) or "chosen",
        ]
        for row in sorted(verdict.results, key=lambda row: (not row.is_load, -speeds.get(row, 0)))
    ]
    speed = "Speed, or capacity a second" if verdict.sizing else "Speed"
    return [
        Section("Why this one", [], [], notes=list(filter(None, notes))),
        Section("Candidates", ["", speed, "MiB", "Answers", "Outcome"], lines, (0, 3, 4)),
    ]


def _figures(row: Row, limits: Limits, sizing: Sizing | None) -> dict[_Column, str]:
    return {
        _Column("batch"): "" if row.is_load else text.plain(row.batch_size),
        _Column("threads"): "" if row.is_load else text.plain(row.threads),
        **({_Column(name): cell for name, cell in sizing_figures(sizing).items()} if sizing else _times(row, limits)),
        _Column("MiB"): text.number(row.memory_mib),
        _Column("agree"): text.number(row.agreement),
        **{_Column(figure.heading): text.number(row[figure.name]) for figure in QUALITY},
        _Column("answers", "status"): text.answers(row, with_figure=False),
    }


def _times(row: Row, limits: Limits) -> dict[_Column, str]:
    percentile = "p95" if row.is_load else "p50"
    counts_examples = not (row.is_load or row.generates)
    return {
        _Column(row.throughput_unit, "throughput_samples_s" if counts_examples else ""): text.capacity(row)
        or text.number(row.throughput),
        _Column("speed-up"): f"{row['speedup']:.2f}×" if row["speedup"] else "",
        _Column("mean ms"): "" if row["latency_p95_ms"] else text.number(row.latency_ms),
        _Column("p95 ms", "latency_p95_ms"): text.p95(row),
        _Column("TTFT ms", "ttft_p50_ms"): text.number(row.ttft_ms),
        _Column("TPOT ms", "tpot_p50_ms"): text.number(row[f"tpot_{percentile}_ms"]) if limits.max_tpot_ms else "",
        _Column("cost /million"): text.number(row["cost_per_million"]),
    }


def _why_tied(best: Row, verdict: Verdict, ranking: Ranking) -> Iterator[str]:
    tied = verdict.rows(Outcome.TIED)
    if len(tied) > _MOST_TIES:
        yield f"{len(tied) - _MOST_TIES} more rows are tied."
    if tied and (verdict.sizes or best.is_load):
        yield "Tied: their intervals, and the machine's drift, leave open which is better."
        return
    allowances = [ranking.allowance(best, row) for row in tied]
    if None in allowances:
        yield "Tied: their speed-ups over the same baseline do not show the best to be faster."
    if widest := max(filter(None, allowances), default=0):
        yield (
            "Tied: they share no baseline with the best, "
            f"and the gap is within the allowance for a drift of {widest:.0%}."
        )


def _commands(verdict: Verdict) -> Iterator[str]:
    if (choice := verdict.choice) and (command := text.command(choice.report, PROGRAM)):
        yield f"To measure it again, or with save_model=true to keep its files:\n  {command}"
        if not (choice.report.config.get("baseline_python") or choice.is_load):
            yield "To see whether a library upgrade made it slower, add: baseline=self baseline_python=OLD_ENVIRONMENT"
