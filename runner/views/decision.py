"""What `decide` says: the answer first, then what came close, then the doubts."""

import math
from collections.abc import Iterator

from runner.codec import JsonObject
from runner.results.report import Report
from runner.results.stats.estimate import Z_95, exceeds, wilson
from runner.results.verdicts.race import Decision, Outcome, Placing
from runner.results.verdicts.recommend import Miss
from runner.results.verdicts.work import CLOSE_AGREEMENT, SAME, agreement_of, memory_mib, workload
from runner.results.warnings import WarningKind
from runner.status import FAULTS, Status
from runner.views import text
from runner.views.candidates import COUNTED, candidate_name, miss_clause, variant_name, why_dropped
from runner.views.sections import Section
from runner.views.sentence import ship_sentence, tie_sentence
from runner.views.traffic import sizing_doubts, sizing_json

_FLAGS = {
    "p95": "--max-p95-ms",
    "time to first token": "--max-ttft-ms",
    "time per output token": "--max-tpot-ms",
    "memory": "--max-memory-mib",
    "agreement": "--min-agreement",
    "the drop in accuracy": "--max-accuracy-drop",
}
_MOST_NAMED = 2
_DISTURBED = "Cannot tell: other processes kept the candidates from their cores. Stop them, and run it again."


def verdict_sentence(decision: Decision) -> str:
    if (best := decision.best) is None:
        return _why_none(decision)
    if best.disturbed:
        return _DISTURBED
    name = candidate_name(best)
    if decision.misses:
        clauses = " and ".join(miss_clause(miss, best) for miss in decision.misses)
        return f"Nothing fits. The nearest, {name}, {clauses}. {' '.join(map(_remedy, decision.misses))}"
    return ship_sentence(best, name, decision.sizing)


def rivals_sentence(decision: Decision) -> str:
    """Empty where there were none."""
    tied = [own.report for own in decision.those(Outcome.TIED)]
    sentences = [tie_sentence(tied, candidate_name)] if tied else []
    missing = sorted(decision.those(Outcome.MISSES), key=lambda own: -own.speed.value if own.speed else 0)
    close = [own for own in missing if own.speed and own.speed.high >= 1] if decision.choice else []
    # The fastest of each variant speaks for it.
    named = list({variant_name(own.report): own for own in reversed(close)}.values())
    named = sorted(named, key=close.index)[:_MOST_NAMED]
    sentences += [_kept_out(own) for own in named]
    slower = len(decision.those(Outcome.SLOWER)) + (len(missing) - len(close) if decision.choice else 0)
    others = [(slower, "slower"), (len(close) - len(named), "outside a limit")]
    counts = [
        f"{text.counted(count, 'other')} {'was' if count == 1 else 'were'} {word}" for count, word in others if count
    ]
    if counts:
        sentences.append(f"{', and '.join(counts)}.")
    return " ".join(sentences)


def doubts(decision: Decision) -> Iterator[str]:
    if (best := decision.best) is None:
        return
    untimed = [own.report for own in decision.those(Outcome.UNTIMED)]
    if decision.out_of_time or not decision.confirmed:
        count = sum(own.status == Status.INCOMPLETE for own in untimed)
        left = [f"{text.counted(count, 'candidate')} untried"] if count else []
        if not decision.confirmed:
            left.append("no time to measure this one afresh, so its figures are rough")
        yield f"This is the best so far: --budget left {' and '.join(left) or 'the close ones unsettled'}."
    for report in {variant_name(own): own for own in untimed if own.status in FAULTS}.values():
        yield text.plain(f"{variant_name(report)} might have won, but it {_fault(report)}")
    if count := sum(own.report.disturbed and own.report is not best for own in decision.placings):
        yield f"Other processes disturbed {text.counted(count, 'candidate')}. Run it again on a quiet machine."
    if decision.choice:
        yield from _of_the_answers(decision, best)
        weighty = (own for own in best.warnings if own.could_change_the_decision)
        yield from (str(own) for own in weighty if own.kind != WarningKind.SYNTHETIC_CALIBRATION)  # Said above.
        if decision.sizing:
            yield from sizing_doubts(best, decision.sizing.capacity)
        elif decision.limits.max_p95_ms:
            yield "Its p95 holds for one call at a time. For requests that queue, add --rate."


def decision_json(decision: Decision) -> JsonObject:
    report = decision.best or decision.placings[0].report
    return {
        "job": decision.choice and decision.choice.job,
        "tied": [own.report.job for own in decision.those(Outcome.TIED)],
        "reason": f"{verdict_sentence(decision)} {rivals_sentence(decision)}".strip(),
        "model": report.row["model"],
        "revision": report.settings.get("revision"),
        "workload": workload(report.row).describe(),
        "path": (decision.choice and decision.choice.path) or None,
        "nearest": decision.best.job if decision.best and decision.misses else None,
        "notes": list(doubts(decision)),
    } | decision_facts(decision)


def decision_facts(decision: Decision) -> JsonObject:
    """These name no path, so they can be shipped."""
    candidates = [
        {
            "job": own.report.job,
            "name": candidate_name(own.report),
            "dropped": why_dropped(own),
            "speed": own.speed and vars(own.speed),
        }
        for own in decision.placings
    ]
    facts = {"limits": {name: own for name, own in vars(decision.limits).items() if own is not None}}
    sizing = sizing_json(decision.sizing) if decision.sizing and decision.choice else {}
    return {
        **facts,
        "confirmed": decision.confirmed,
        "out_of_time": decision.out_of_time,
        **sizing,
        "candidates": candidates,
    }


def decision_sections(decision: Decision, trial: str) -> list[Section]:
    """For the README of a shipped folder."""
    ordered = sorted(
        decision.placings,
        key=lambda own: (own.outcome == Outcome.UNTIMED, -own.speed.value if own.speed else -math.inf),
    )
    lines = [
        [
            candidate_name(own.report),
            text.capacity(own.report.row) or (f"{own.speed.value:.2f}×" if own.speed else ""),
            text.number(memory_mib(own.report.row)),
            text.answers(own.report.row),
            why_dropped(own) or "chosen",
        ]
        for own in ordered
    ]
    answer = [verdict_sentence(decision)] if decision.sizing else []
    notes = [*answer, f"Limits: {decision.limits.as_flags() or 'none'}.", rivals_sentence(decision), trial]
    notes += [*_of_the_answers(decision, decision.best)] if decision.best else []
    if decision.out_of_time or not decision.confirmed:
        notes.append("Time ran out, so this was only the best so far.")
    speed = "Speed, or capacity a second" if decision.sizing else "Speed"
    return [
        Section("Why this one", [], [], notes=list(filter(None, notes))),
        Section("Candidates", ["", speed, "MiB", "Answers", "Outcome"], lines, (0, 3, 4)),
    ]


def _kept_out(placing: Placing) -> str:
    assert placing.speed is not None
    speed = f"is {placing.speed.value:.2g}× as fast" if placing.speed.low > 1.05 else "is as fast"
    for_its_answers = all(miss.unit == "" for miss in placing.misses)
    name = variant_name(placing.report) if for_its_answers else f"{candidate_name(placing.report)},"
    return f"{name} {speed}, but {why_dropped(placing)}."


def _remedy(miss: Miss) -> str:
    flag = _FLAGS.get(miss.what.removesuffix(" at the lowest rate"), "--minimise")
    if miss.value is None:
        return f"Drop {flag}."
    # Rounded away from the limit, so that the new one holds.
    step = 10 ** (math.floor(math.log10(miss.value)) - 2) if miss.unit else 0.001
    if miss.what == "agreement":
        return f"Lower {flag} from {miss.limit:g} to {math.floor(miss.value / step) * step:g}."
    return f"Raise {flag} from {miss.limit:g} to {math.ceil(miss.value / step) * step:g} or more."


def _why_none(decision: Decision) -> str:
    reports = [own.report for own in decision.placings]
    if any(own.disturbed for own in reports):
        return _DISTURBED
    if decision.out_of_time:
        return "Cannot tell: --budget ended before a candidate had been measured. Give it more time."
    report = next((own for own in reports if own.status != Status.UNSUPPORTED), reports[0])
    return text.plain(f"No candidate runs and gives right answers. {variant_name(report)} {_fault(report)}")


def _fault(report: Report) -> str:
    stage = f" at {report.stage}" if report.stage else ""
    return f"ended as {report.status}{stage}: {report.error or 'see its report.'}"


def _of_the_answers(decision: Decision, best: Report) -> Iterator[str]:
    row, limits, agreement = best.row, decision.limits, agreement_of(best.row)
    if text.is_random(row):
        yield "It ran with random weights, so its answers say nothing of a trained model's."
    if not row["examples"]:
        yield "Quality was judged on synthetic inputs, which say little about yours. Give your own with inputs=FILE."
        return
    if best.settings.get("backend.hold_out"):
        yield "It was calibrated on some of your examples, and judged only on the others."
    if limits.min_agreement is None and agreement is not None and agreement < CLOSE_AGREEMENT:
        yield "No limit was set on its answers. --min-agreement 0.99 sets one."
    if (row["relative_error"] or 0) <= SAME:
        return
    # Where an example holds many decisions, the interval over examples is wider than it need be.
    one_each = row["task"] not in COUNTED
    floors = {"agreement": (agreement, limits.min_agreement)}
    if limits.max_accuracy_drop is not None and row["accuracy"] is not None:
        ours, theirs = text.share(row["accuracy"]), text.share(row["reference_accuracy"])
        yield f"Its accuracy is {ours}, and the original's {theirs}."
        floors["accuracy"] = (row["accuracy"], row["reference_accuracy"] - limits.max_accuracy_drop)
    for name, (value, floor) in floors.items():
        if value is not None and floor is not None and exceeds(floor, low := wilson(value, row["examples"]).low):
            needed = (
                math.ceil(Z_95**2 * floor * (1 - floor) / (value - floor) ** 2)
                if value > floor + 1e-4 and floor < 1
                else None
            )
            yield (
                f"{text.counted(row['examples'], 'example')} are too few to prove an {name} of {text.share(floor)}: "
                f"it may be as low as {low:.1%}." + (f" About {needed:,} would do." if needed and one_each else "")
            )
