"""The sentence that says what to ship. The terminal, the page, the app, `recommend` and `decide` all use it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from runner.results.report import Report
from runner.results.stats.estimate import Estimate
from runner.results.verdicts.capacity import own_limits
from runner.results.verdicts.drift import baseline_of
from runner.results.verdicts.recommend import Limits, Miss, Recommendation, Standing, standing
from runner.results.verdicts.runs import has_no_weights
from runner.results.verdicts.sizing import Sizing
from runner.results.verdicts.work import is_load, is_rankable, speedup_of
from runner.status import Status
from runner.views import text
from runner.views.candidates import baseline_title, candidate_name, evidence_clauses, speed_clause
from runner.views.labels import settings_label
from runner.views.traffic import limits_in_words, sizing_sentence

Namer = Callable[[Report], str]

_OPENINGS = {
    Standing.SHIP: "Ship {}",
    Standing.UNCHECKED: "The fastest is {}",
    Standing.ALONE: "Only {} has a rank",
    Standing.LEVEL: "Cannot tell {} from its baseline",
    Standing.SLOWER: "Keep the baseline, which beats {}",
}
_MOST_NAMED = 2
_IN_THE_NAME = ("backend", "dtype", "quantization", "hardware", "threads", "batch_size")
_NEVER_NAMED = ("run", "hardware.price_per_hour", "scenario.replicas", "scenario.max_batch_size", "hardware.threads")


def subject(found: Recommendation) -> str:
    """The model and the workload that an answer is for."""
    model = (found.model or "All rows") + (f" at {found.revision}" if found.revision else "")
    return text.plain(f"{model}: {', '.join(filter(None, (found.task, found.workload.describe())))}")


def namer(found: Recommendation, keys: Sequence[str]) -> Namer:
    """Adds to a row's name whichever of `keys` tell it from the other rows of that name."""

    def name(report: Report) -> str:
        own = [report.row[key] for key in _IN_THE_NAME]
        twins = [other.row for other in found.current if [other.row[key] for key in _IN_THE_NAME] == own]
        named = (*_NEVER_NAMED, *(() if report.imported else (key for key in keys if key.startswith("backend."))))
        needed = [key for key in keys if key not in named and len({row.get(key) for row in twins}) > 1]
        return ", ".join(filter(None, (candidate_name(report), settings_label(report.row, needed, keys))))

    return name


def ship_sentence(report: Report, name: str, sizing: Sizing | None = None) -> str:
    """Such as: Ship OpenVINO int8, batch 1, 2 threads: 3.1× (2.9–3.3) faster than PyTorch, p95 9.00 ms, …"""
    return f"Ship {name}: {_evidence(report, sizing, '')}"


def answer_sentence(found: Recommendation, limits: Limits, name: Namer) -> str:
    if (best := found.best) is None:
        return _why_none(found)
    if found.misses:
        return f"None fits. The nearest, {name(best)}, misses on {misses_in_words(found.misses)}."
    opening = _OPENINGS[standing(found, limits)].format(name(best))
    if best.kind == "training":
        opening = opening.replace("Ship", "Train with", 1)
    return f"{opening}: {_evidence(best, found.sizes.get(best), _lead(found, name))}"


def tie_sentence(tied: Sequence[Report], name: Namer) -> str:
    names = [name(report) for report in tied[:_MOST_NAMED]]
    if len(tied) > _MOST_NAMED:
        names.append(text.counted(len(tied) - _MOST_NAMED, "other"))
    return f"It is tied with {'; and with '.join(names)}." if tied else ""


def missing_rows(found: Recommendation) -> Iterator[str]:
    """The rows that might have won."""
    if count := len(found.unfinished):
        jobs = f"{count} of {text.counted(len(found.current), 'job')}"
        yield f"{jobs} {'is' if count == 1 else 'are'} missing (incomplete). Resume the sweep before you decide."
    if found.best and found.disturbed:
        rows = text.counted(len(found.disturbed), "disturbed row")
        yield f"Left out: {rows}, whose speed is unknown. Resume the sweep on a quiet machine."


def unproven_answers(report: Report, limits: Limits) -> Iterator[str]:
    row = report.row
    if has_no_weights(report):
        yield "It ran with random weights, so its answers say nothing of the real model's."
    if row["checked"] and (row["quantization"] != "none" or limits.min_agreement) and not row["examples"]:
        yield "Its answers were checked on made-up inputs only. Confirm them with inputs=FILE."


def misses_in_words(misses: list[Miss]) -> str:
    return "; and on ".join(
        f"{miss.what}, which was not measured"
        if miss.value is None
        else f"{miss.what}: {_told_from(miss.value, miss.limit)} against {miss.limit:g} {miss.unit}".strip()
        for miss in misses
    )


def _told_from(value: float, limit: float) -> str:
    """With more digits where the usual three would hide the miss."""
    return f"{value:.7g}" if text.number(float(value)) == text.number(float(limit)) else text.number(value)


def _evidence(report: Report, sizing: Sizing | None, lead: str) -> str:
    clauses = ", ".join(evidence_clauses(report, lead))
    if sizing:
        return f"{sizing_sentence(sizing)} {clauses[:1].upper()}{clauses[1:]}."
    if capacity := text.capacity(report.row):
        within = limits_in_words(own_limits(report.row))
        return f"{capacity} requests a second{f' within {within}' if within else ''}, {clauses}."
    return f"{clauses}."


def _lead(found: Recommendation, name: Namer) -> str:
    """For a best row that has no speed-up of its own, such as the baseline's: how far it is ahead of the next."""
    best, next_best = found.best, found.runner_up
    if not (best and next_best and found.lead) or found.sizes or speedup_of(best.row):
        return ""
    if (speedup := best.row["speedup"]) not in (None, 1):
        return f"{speedup:.2f}× the speed of {baseline_title(best)} (no interval)"
    if (theirs := speedup_of(next_best.row)) and speedup and baseline_of(best) == baseline_of(next_best):
        return speed_clause(Estimate.around(1, 0) / theirs, name(next_best))
    return f"about {found.lead:.1f}× as fast as the next ({name(next_best)}; timed apart)"


def _why_none(found: Recommendation) -> str:
    if found.disturbed:
        return (
            "Cannot tell: other processes disturbed every row that was timed. Stop them or use a quieter machine, "
            "then run the sweep again with the same output_dir."
        )
    if not found.current:
        return "Cannot tell: no row has the model's current weights and examples. Run this workload again."
    if ok := [own.row for own in found.current if is_rankable(own.row) and is_load(own.row)]:
        causes = " or ".join(sorted({text.why_unranked(row) or "nothing to predict from" for row in ok}))
        return f"None fits: no row takes this traffic ({causes})."
    if any(own.row["rank"] for own in found.current):
        return "Cannot tell: no row has its samples.json to predict a capacity from. Measure with scenario=load."
    counts = Counter("simulated or untimed" if own.status == Status.OK else own.status for own in found.current)
    listed = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    return f"Nothing to ship: no row is ok and timed ({listed})."
