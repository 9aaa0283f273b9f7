"""What `recommend` prints."""

from collections import Counter
from collections.abc import Iterator, Sequence

from runner import PROGRAM
from runner.codec import JsonObject
from runner.results.metrics import QUALITY
from runner.results.report import Row
from runner.results.stats.estimate import exceeds, wilson
from runner.results.table import build_table
from runner.results.verdicts.recommend import Limits, Recommendation
from runner.results.verdicts.sizing import Sizing
from runner.results.verdicts.work import (
    CLOSE_AGREEMENT,
    agreement_of,
    is_load,
    latency_ms,
    memory_mib,
    p95_column,
    throughput,
)
from runner.results.warnings import WarningKind
from runner.views import text
from runner.views.keys import differing_keys
from runner.views.labels import settings_label
from runner.views.sections import Section
from runner.views.sentence import (
    answer_sentence,
    misses_in_words,
    missing_rows,
    namer,
    subject,
    tie_sentence,
    unproven_answers,
)
from runner.views.traffic import sizing_doubts, sizing_figures, sizing_json

_MOST_TIES = 8


def recommendation_section(found: Recommendation, limits: Limits) -> Section:
    """It ends on the answer."""
    title = subject(found)
    if found.best is None:
        return Section(title, [], [], notes=[*_missing(found), _answer(found, limits)])
    keys = _keys(found)
    shown = [("nearest" if found.misses else "best", found.best)]
    shown += [("tied", place.report) for place in found.tied[:_MOST_TIES]]
    shown += [("next", found.runner_up)] if found.runner_up else []
    in_words = [key for key in keys if key not in ("batch_size", "threads") or is_load(found.best.row)]
    cells = [
        {
            "": word,
            "settings": settings_label(report.row, in_words),
            **_figures(report.row, limits, found.sizes.get(report)),
        }
        for word, report in shown
    ]
    headings = [name for name in cells[0] if any(line[name] for line in cells)]
    lines = [[line[name] for name in headings] for line in cells]
    notes = [*_others(found, keys), *_doubts(found, limits), *_commands(found), *_missing(found)]
    return Section(title, headings, lines, (0, 1), [*notes, _answer(found, limits)])


def recommendations_json(found: Sequence[Recommendation], limits: Limits, unreadable: Sequence[str]) -> JsonObject:
    return {"choices": [_choice_json(item, limits) for item in found], "unreadable": list(unreadable)}


def _choice_json(found: Recommendation, limits: Limits) -> JsonObject:
    return {
        "job": found.choice and found.choice.job,
        "tied": [place.report.job for place in found.tied],
        "reason": " ".join([_answer(found, limits), *_missing(found)]),
        "model": found.model,
        "revision": found.revision,
        "workload": found.workload.describe(),
        "path": (found.choice and found.choice.path) or None,
        "nearest": found.best.job if found.best and found.misses else None,
        "unfinished": len(found.unfinished),
        "disturbed": len(found.disturbed),
        "notes": list(_doubts(found, limits)) if found.best else [],
    } | (sizing_json(found.sizes[found.choice]) if found.choice in found.sizes else {})


def _keys(found: Recommendation) -> list[str]:
    keys = differing_keys(build_table(list(found.sizes) or found.current))
    return [key for key in keys if key not in ("run", "hardware.price_per_hour")]


def _times(row: Row, limits: Limits) -> dict[str, str]:
    (rate, unit), share = throughput(row), "p95" if is_load(row) else "p50"
    return {
        unit: text.capacity(row) or text.number(rate),
        "speed-up": f"{row['speedup']:.2f}×" if row["speedup"] else "",
        "mean ms": "" if row["latency_p95_ms"] else text.number(latency_ms(row)),
        "p95 ms": text.metric(row, p95_column(row)),
        "TTFT ms": text.number(row[f"ttft_{share}_ms"]),
        "TPOT ms": text.number(row[f"tpot_{share}_ms"]) if limits.max_tpot_ms else "",
        "cost /million": text.number(row["cost_per_million"]),
    }


def _figures(row: Row, limits: Limits, sizing: Sizing | None) -> dict[str, str]:
    return {
        "batch": "" if is_load(row) else text.plain(row["batch_size"]),
        "threads": "" if is_load(row) else text.plain(row["threads"]),
        **(sizing_figures(sizing) if sizing else _times(row, limits)),
        "MiB": text.number(memory_mib(row)),
        "agree": text.number(agreement_of(row)),
        **{figure.heading: text.number(row[figure.name]) for figure in QUALITY},
        "answers": text.answers(row, with_figure=False),
    }


def _missing(found: Recommendation) -> Iterator[str]:
    yield from missing_rows(found)
    if found.sizes and (count := sum(bool(own.row["rank"]) and own not in found.sizes for own in found.current)):
        yield f"Left out: {text.counted(count, 'row')} that did not run under load."
    for why, count in sorted(
        Counter(report.row["outdated"] for report in found.rows if report.row["outdated"]).items()
    ):
        yield f"Left out: {text.counted(count, 'row')} ({why})."


def _answer(found: Recommendation, limits: Limits) -> str:
    name = namer(found, _keys(found))
    sentences = (answer_sentence(found, limits, name), tie_sentence([place.report for place in found.tied], name))
    return " ".join(filter(None, (*sentences, "" if found.best else "`aggregate` shows each row.")))


def _others(found: Recommendation, keys: list[str]) -> Iterator[str]:
    if found.faster:
        report, misses = found.faster
        best = "best" if found.sizes else "fastest"
        yield f"The {best} of all, {settings_label(report.row, keys)}, misses on {misses_in_words(misses)}."
    if len(found.tied) > _MOST_TIES:
        yield f"{len(found.tied) - _MOST_TIES} more rows are tied."
    if found.tied and found.best and (found.sizes or is_load(found.best.row)):
        yield "Tied: their intervals, and the machine's drift, leave open which is better."
        return
    if any(place.allowance is None for place in found.tied):
        yield "Tied: their speed-ups over the same baseline do not show the best to be faster."
    if allowances := [place.allowance for place in found.tied if place.allowance is not None]:
        yield (
            "Tied: they share no baseline with the best, and the gap is within the allowance for a drift of "
            f"{max(allowances):.0%}."
        )


def _doubts(found: Recommendation, limits: Limits) -> Iterator[str]:
    report = found.best
    assert report is not None
    row = report.row
    if sizing := found.sizes.get(report):
        yield from sizing_doubts(report, sizing.capacity)
    elif not is_load(row) and report.kind != "training" and row["latency_p95_ms"]:
        yield "Its p95 holds for one request at a time. Requests that arrive at random also queue: add --rate."
    if limits.max_p95_ms is not None and text.metric(row, p95_column(row)).startswith("~"):
        count = text.counted(row["requests"], "request") if is_load(row) else f"{row['samples']} calls"
        yield f"Its p95 is rough, from {count}. Confirm it with scenario.iterations=130."
    yield from (
        str(own) for own in report.warnings if own.kind in (WarningKind.SLOW_SENDER, WarningKind.FAILED_REQUESTS)
    )
    if "core_wait_share" not in report.metrics and any(own.kind == WarningKind.OTHER_LOAD for own in report.warnings):
        yield "Other processes ran beside it, and its report does not say whether they disturbed it. Measure it again."
    yield from unproven_answers(report, limits)
    agreement = agreement_of(row)
    if limits.min_agreement is None and agreement is not None and agreement < CLOSE_AGREEMENT:
        yield f"{1 - agreement:.1%} of its decisions differ from the original's. --min-agreement sets a floor."
    if limits.min_agreement is not None:
        yield from _interval(row, "agreement", limits.min_agreement)
    if limits.max_accuracy_drop is None:
        return
    if (theirs := row["reference_accuracy"]) is None:
        yield "An accuracy needs examples with labels. Give them with inputs=FILE."
    else:
        yield f"The original's accuracy is {text.share(theirs)}."
        yield from _interval(row, "accuracy", theirs - limits.max_accuracy_drop)


def _interval(row: Row, name: str, floor: float) -> Iterator[str]:
    """A limit is judged on the figure. This says how far the figure can be trusted."""
    if row[name] is not None and (row["examples"] or 0) > 0:
        found = wilson(row[name], row["examples"])
        unsure = exceeds(floor, found.low) and not exceeds(floor, found.value)
        yield (
            f"Its {name} is {text.share(found.value)} on {text.counted(row['examples'], 'example')} "
            f"(95% interval: {found.low:.1%} to {found.high:.1%})."
            + (f" That is too few to show that it is at least {text.share(floor)} on others." if unsure else "")
        )


def _commands(found: Recommendation) -> Iterator[str]:
    if found.choice and (command := text.command(found.choice)):
        command = command.replace("python -m runner", PROGRAM, 1)
        yield f"To measure it again, or with save_model=true to keep its files:\n  {command}"
        if not (found.choice.config.get("baseline_python") or is_load(found.choice.row)):
            yield "To see whether a library upgrade made it slower, add: baseline=self baseline_python=OLD_ENVIRONMENT"
