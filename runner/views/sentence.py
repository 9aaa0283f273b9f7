"""A verdict in words: the sentence that says what to ship, and the one about the rows that came close."""

import math
from collections import Counter
from collections.abc import Iterator

from runner.results.baselines import baseline_of
from runner.results.capacity import limits_of
from runner.results.limits import Limits, Miss
from runner.results.row import Row
from runner.results.sections import Outcome
from runner.results.stats.estimate import Estimate
from runner.results.table import build_table
from runner.results.verdicts.gains import IdleInt8, gains, why_int8_gains_nothing
from runner.results.verdicts.trades import Trade, trades
from runner.results.verdicts.verdict import Finding, Subject, Verdict
from runner.status import Status
from runner.views import text
from runner.views.audience import COMMAND_LINE, Audience
from runner.views.candidates import (
    baseline_title,
    candidate_name,
    evidence_clauses,
    speed_clause,
    variant_name,
    why_dropped,
)
from runner.views.keys import differing_keys
from runner.views.labels import settings_label
from runner.views.traffic import limits_in_words, sizing_sentence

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
_IDLE_INT8 = {
    IdleInt8.NO_INSTRUCTIONS: "this CPU lacks VNNI, the instructions that make it fast",
    IdleInt8.HALF_IS_AS_FAST: "this CPU is as fast in 16 bits",
    IdleInt8.TIME_GOES_ELSEWHERE: "converting to and from it takes as long as it saves in this model's products",
}
_MOST_NAMED = 2
_IN_THE_NAME = ("backend", "dtype", "quantization", "hardware", "threads", "batch_size")
_NEVER_NAMED = ("run", "hardware.price_per_hour", "scenario.replicas", "scenario.max_batch_size", "hardware.threads")


def subject_title(subject: Subject) -> str:
    model = (subject.model or "All rows") + (f" at {subject.revision}" if subject.revision else "")
    return text.plain(f"{model}: {', '.join(filter(None, (subject.task, subject.workload.describe())))}")


def verdict_sentence(verdict: Verdict, audience: Audience = COMMAND_LINE) -> str:
    """Such as: Ship OpenVINO int8, batch 1, 2 threads: 3.1× (2.9–3.3) faster than PyTorch, p95 9.00 ms, …"""
    finding, best = verdict.finding, verdict.best
    if finding in _WITHOUT_A_ROW:
        return _WITHOUT_A_ROW[finding].format(run_again=audience.run_again, budget=audience.name("budget"))
    if finding == Finding.OVERLOADED:
        loaded = [row for row in verdict.results if row.is_rankable and row.is_load]
        causes = " or ".join(sorted({text.why_unranked(row) or "nothing to predict from" for row in loaded}))
        return f"Nothing fits: no row takes this traffic ({causes})."
    if best is None:
        return _nothing_ran(verdict)
    name = _name(best, verdict)
    if finding == Finding.NOTHING_FITS:
        remedies = " ".join(dict.fromkeys(_remedy(miss, verdict, audience) for miss in verdict.misses))
        return f"Nothing fits. The nearest, {name}, {why_dropped(best, verdict.results[best])}. {remedies}"
    opening = "Train with {}" if finding == Finding.SHIP and best.report.kind == "training" else _OPENINGS[finding]
    return f"{opening.format(name)}: {_evidence(best, verdict)}"


def rivals_sentence(verdict: Verdict, audience: Audience = COMMAND_LINE) -> str:
    """The rows that are tied with the choice, or that a limit kept out. Empty where there are none."""
    if verdict.choice is None:
        return ""
    sentences = list(_gain_sentences(verdict)) if verdict.raced and not verdict.sizes else []
    if tied := _tied(verdict):
        names = [_name(row, verdict) for row in tied[:_MOST_NAMED]]
        if len(tied) > _MOST_NAMED:
            names.append(text.counted(len(tied) - _MOST_NAMED, "other"))
        sentences.append(f"It is tied with {'; and with '.join(names)}.")

    missing = verdict.rows(Outcome.MISSES)
    kept_out = {row: speed for row in missing if (speed := verdict.results[row].speed) and speed.high >= 1}
    offered = trades(verdict)[:_MOST_NAMED]
    named = {variant_name(trade.row): _trade_sentence(trade, verdict, audience) for trade in offered}
    for row, speed in kept_out.items():
        if len(named) < _MOST_NAMED:
            named.setdefault(variant_name(row), _kept_out(row, speed, verdict))
    sentences += named.values()

    if verdict.raced:  # Elsewhere a table shows the others.
        slower = len(verdict.rows(Outcome.SLOWER)) + len(missing) - len(kept_out)
        counts = [
            f"{text.counted(count, 'other')} {'was' if count == 1 else 'were'} {words}"
            for count, words in ((slower, "slower"), (len(kept_out) - len(named), "outside a limit"))
            if count
        ]
        if counts:
            sentences.append(f"{', and '.join(counts)}.")
    return " ".join(sentences)


def _tied(verdict: Verdict) -> list[Row]:
    """A pipeline has many settings that hardly matter, so a race names only other variants of it."""
    tied, choice = verdict.rows(Outcome.TIED), verdict.choice
    if not (verdict.raced and choice and choice.report.kind == "pipeline"):
        return tied
    return list({row.variant: row for row in reversed(tied) if row.variant != choice.variant}.values())[::-1]


def _gain_sentences(verdict: Verdict) -> Iterator[str]:
    assert verdict.choice is not None
    if (found := gains(verdict)) and min(found.runtime, found.precision) > 1:
        runtime, precision = f"{found.runtime:.1f}×", f"{found.precision:.1f}×"
        lower = verdict.choice.dtype if verdict.choice.quantization == "none" else verdict.choice.quantization
        yield f"About {runtime} of that comes from {variant_name(found.plain)}, and {precision} from {lower}."
    if reason := why_int8_gains_nothing(verdict):
        yield f"int8 gains nothing here: {_IDLE_INT8[reason]}."


def _name(row: Row, verdict: Verdict) -> str:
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


def _evidence(best: Row, verdict: Verdict) -> str:
    clauses = ", ".join(evidence_clauses(best, _lead(best, verdict)))
    if verdict.sizing:
        return f"{sizing_sentence(verdict.sizing)} {clauses[:1].upper()}{clauses[1:]}."
    if capacity := text.capacity(best):
        within = limits_in_words(limits_of(best))
        return f"{capacity} requests a second{f' within {within}' if within else ''}, {clauses}."
    return f"{clauses}."


def _lead(best: Row, verdict: Verdict) -> str:
    """For a row that has no speed-up of its own, such as the baseline's: how far it is ahead of the next."""
    slower = verdict.rows(Outcome.SLOWER)
    if verdict.raced or verdict.sizes or best.speedup or not slower:
        return ""
    if (speedup := best["speedup"]) not in (None, 1):
        return f"{speedup:.2f}× the speed of {baseline_title(best)} (no interval)"
    second, behind = slower[0], verdict.results[slower[0]].speed
    assert behind is not None
    if speedup and second.speedup and baseline_of(best) == baseline_of(second):
        return speed_clause(behind.inverse(), _name(second, verdict))
    return f"about {1 / behind.value:.1f}× as fast as the next ({_name(second, verdict)}; timed apart)"


def _kept_out(row: Row, speed: Estimate, verdict: Verdict) -> str:
    result = verdict.results[row]
    for_its_answers = all(miss.limit.is_on_answers for miss in result.misses)
    name = variant_name(row) if for_its_answers else f"{_name(row, verdict)},"
    if verdict.limits.minimise:
        return f"{name} costs no more, but {why_dropped(row, result)}."
    times = f"{speed.value:.2g}× " if speed.low > 1.05 else ""
    return f"{name} is {times}as fast, but {why_dropped(row, result)}."


def _trade_sentence(trade: Trade, verdict: Verdict, audience: Audience) -> str:
    result = verdict.results[trade.row]
    assert result.speed is not None
    gain = "costs less" if verdict.limits.minimise else f"is {result.speed.value:.2g}× faster still"
    looser = _asking_for(trade.looser, verdict, audience)
    return f"With {looser}, {variant_name(trade.row)} {gain}: it {why_dropped(trade.row, result)}."


def _asking_for(limits: Limits, verdict: Verdict, audience: Audience) -> str:
    """A sweep takes no limits, so it is `recommend` that gets them."""
    return audience.limits(limits) if verdict.raced else f"recommend {limits.as_flags()}"


def _remedy(miss: Miss, verdict: Verdict, audience: Audience) -> str:
    limit = audience.name(miss.limit)
    if miss.limit.is_on_answers:
        if possible := trades(verdict):
            looser = _asking_for(possible[0].looser, verdict, audience)
            return f"With {looser}, {variant_name(possible[0].row)} would fit."
        lifted = _asking_for(Limits(min_agreement=0), verdict, audience)
        return f"Try float32, give more examples {audience.where_examples_go}, or lift the limit with {lifted}."
    if miss.value is None:
        return f"Drop {limit}."
    # Rounded up, so that the new limit holds.
    step = 10 ** (math.floor(math.log10(miss.value)) - 2)
    return f"Raise {limit} from {miss.allowed:g} to {math.ceil(miss.value / step) * step:g} or more."


def _nothing_ran(verdict: Verdict) -> str:
    counts = Counter("simulated or untimed" if row.status == Status.OK else row.status for row in verdict.results)
    listed = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    sentence = f"Nothing to ship: no row is ok and timed ({listed})."
    if not verdict.raced:  # A table shows why.
        return sentence
    first = min(verdict.results, key=lambda row: row.status == Status.UNSUPPORTED)
    return text.plain(f"{sentence} {variant_name(first)} {text.ending(first)}")
