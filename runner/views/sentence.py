"""The sentence that says what to ship, or why nothing can be."""

import math
from collections import Counter

from runner.results.baselines import baseline_of
from runner.results.capacity import limits_of
from runner.results.limits import Limits, Miss
from runner.results.row import Row
from runner.results.sections import Outcome
from runner.results.stats.estimate import Direction
from runner.results.table import build_table
from runner.results.verdicts.trades import trades
from runner.results.verdicts.verdict import Finding, Subject, Verdict
from runner.status import Status
from runner.views import text
from runner.views.audience import COMMAND_LINE, Audience
from runner.views.candidates import (
    answers_clause,
    baseline_title,
    candidate_name,
    rate_clause,
    short_name,
    speed_clause,
    variant_name,
    why_dropped,
)
from runner.views.keys import differing_keys
from runner.views.labels import settings_label
from runner.views.traffic import limits_in_words, sizing_clause

_OPENINGS = {
    Finding.SHIP: "Ship {}",
    Finding.UNCHECKED: "The fastest is {}",
    Finding.ONLY_RESULT: "{} is the only result, so there is nothing to compare",
    Finding.LEVEL_WITH_BASELINE: "Cannot tell {} from its baseline",
    Finding.SLOWER_THAN_BASELINE: "Keep the baseline, which beats {}",
}
_WITHOUT_A_ROW = {
    Finding.DISTURBED: (
        "Cannot tell: other processes disturbed the timings. Stop them or use a quieter machine, then {run_again}."
    ),
    Finding.OUT_OF_TIME: "Cannot tell: {budget} ended before a candidate had been measured. Give it more time.",
    Finding.OUTDATED: "Cannot tell: no row has the model's current weights and examples. Run this workload again.",
    Finding.NO_SAMPLES: (
        "Cannot tell: no row has its samples.json to predict a capacity from. Measure with scenario=load."
    ),
}
_IN_THE_NAME = ("backend", "dtype", "quantization", "hardware", "threads", "batch_size")
_NEVER_NAMED = ("run", "hardware.price_per_hour", "scenario.replicas", "scenario.max_batch_size", "hardware.threads")


def subject_title(subject: Subject) -> str:
    model = (subject.model or "All rows") + (f" at {subject.revision}" if subject.revision else "")
    return text.plain(f"{model}: {', '.join(filter(None, (subject.task, subject.workload.describe())))}")


def verdict_sentence(verdict: Verdict, audience: Audience = COMMAND_LINE) -> str:
    """Such as: Ship OpenVINO int8: 3.1× faster than PyTorch, 99.6% of 872 answers unchanged."""
    finding, best = verdict.finding, verdict.best
    if finding in _WITHOUT_A_ROW:
        return _WITHOUT_A_ROW[finding].format(run_again=audience.run_again, budget=audience.name("budget"))
    if finding == Finding.OVERLOADED:
        loaded = [row for row in verdict.results if row.is_rankable and row.is_load]
        causes = " or ".join(sorted({text.why_unranked(row) or "nothing to predict from" for row in loaded}))
        return f"Nothing fits: no row takes this traffic ({causes})."
    if best is None:
        return _nothing_ran(verdict)
    name = name_among(best, verdict)
    if finding == Finding.NOTHING_FITS:
        remedies = " ".join(dict.fromkeys(_remedy(miss, verdict, audience) for miss in verdict.misses))
        return f"Nothing fits. The nearest, {name}, {why_dropped(best, verdict.results[best])}. {remedies}"
    opening = "Train with {}" if finding == Finding.SHIP and best.report.kind == "training" else _OPENINGS[finding]
    if verdict.raced:  # It has one winner, whose settings can wait for the next sentence.
        name = short_name(best) + (", the best so far" if verdict.out_of_time else "")
    return f"{opening.format(name)}: {', '.join(filter(None, (_speed(best, verdict), answers_clause(best))))}."


def limits_that_would_fit(verdict: Verdict) -> dict[str, float]:
    """Where nothing fits: the limits to change, by their names. Empty if no values are known to do."""
    found: dict[str, float] = {}
    for miss in verdict.misses if verdict.finding == Finding.NOTHING_FITS else ():
        if miss.limit.is_on_answers and (possible := trades(verdict)):
            found |= {name: float(value) for name, value in possible[0].looser.given().items()}
        elif miss.limit.is_on_answers or miss.value is None:
            return {}
        else:
            found[miss.limit] = _rounded_up(miss.value)
    return found


def name_among(row: Row, verdict: Verdict) -> str:
    """With whichever settings tell it from the other rows of that name."""
    named = list(map(row.get, _IN_THE_NAME))
    twins = [other for other in verdict.results if list(map(other.get, _IN_THE_NAME)) == named]
    if verdict.raced or len(twins) < 2:
        return candidate_name(row)
    keys = [key for key in differing_keys(build_table(twin.report for twin in twins)) if key not in _NEVER_NAMED]
    # A job's name has its backend's options already.
    needed = [
        key
        for key in keys
        if len({twin.get(key) for twin in twins}) > 1 and (row.source or not key.startswith("backend."))
    ]
    return ", ".join(filter(None, (candidate_name(row), settings_label(row, needed))))


def _speed(best: Row, verdict: Verdict) -> str:
    if verdict.sizing:
        return sizing_clause(verdict.sizing)
    if capacity := text.capacity(best):
        within = limits_in_words(limits_of(best))
        return f"{capacity} requests a second{f' within {within}' if within else ''}"
    if speedup := best.speedup:
        # Where it is not clearly faster, the interval is the point.
        return speed_clause(speedup, baseline_title(best), with_interval=best.direction != Direction.FASTER)
    return lead_clause(verdict) or ("" if best.is_load else rate_clause(best))


def lead_clause(verdict: Verdict) -> str:
    """For a best row that has no speed-up of its own, such as the baseline's: how far it is ahead of the next."""
    best, slower = verdict.best, verdict.rows(Outcome.SLOWER)
    assert best is not None
    if verdict.raced or verdict.sizes or best.speedup or not slower:
        return ""
    if (speedup := best["speedup"]) not in (None, 1):
        return f"{speedup:.2f}× the speed of {baseline_title(best)} (no interval)"
    second, behind = slower[0], verdict.results[slower[0]].speed
    assert behind is not None
    if speedup and second.speedup and baseline_of(best) == baseline_of(second):
        return speed_clause(behind.inverse(), name_among(second, verdict))
    return f"about {1 / behind.value:.1f}× as fast as the next ({name_among(second, verdict)}; timed apart)"


def asking_for(limits: Limits, verdict: Verdict, audience: Audience) -> str:
    """A sweep takes no limits, so it is `recommend` that gets them."""
    return audience.limits(limits) if verdict.raced else f"recommend {limits.as_flags()}"


def _remedy(miss: Miss, verdict: Verdict, audience: Audience) -> str:
    limit = audience.name(miss.limit)
    if miss.limit.is_on_answers:
        if possible := trades(verdict):
            looser = asking_for(possible[0].looser, verdict, audience)
            return f"With {looser}, {variant_name(possible[0].row)} would fit."
        lifted = asking_for(Limits(min_agreement=0), verdict, audience)
        return f"Try float32, give more examples {audience.where_examples_go}, or lift the limit with {lifted}."
    if miss.value is None:
        return f"Drop {limit}."
    return f"Raise {limit} from {miss.allowed:g} to {_rounded_up(miss.value):g} or more."


def _rounded_up(value: float) -> float:
    """To three digits, so that a limit of that value holds."""
    step = 10 ** (math.floor(math.log10(value)) - 2)
    return math.ceil(value / step) * step


def _nothing_ran(verdict: Verdict) -> str:
    words = {Status.OK: "simulated or untimed", Status.OOM: "out of memory"}
    counts = Counter(words.get(row.status, row.status) for row in verdict.results)
    listed = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    sentence = f"Nothing to ship: no row is ok and timed ({listed})."
    if not verdict.raced:  # A table shows why.
        return sentence
    first = min(verdict.results, key=lambda row: row.status == Status.UNSUPPORTED)
    return text.plain(f"{sentence} {variant_name(first)} {text.ending(first)}")
