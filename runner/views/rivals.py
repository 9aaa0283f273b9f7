"""Words for the rows that came close to a verdict's choice: those that are tied, and those that a limit kept out."""

import math
from collections.abc import Iterator

from runner.results.row import Row
from runner.results.sections import Outcome
from runner.results.stats.estimate import Estimate
from runner.results.verdicts.gains import IdleInt8, gains, why_int8_gains_nothing
from runner.results.verdicts.proven import fewest_examples
from runner.results.verdicts.trades import Trade, trades
from runner.results.verdicts.verdict import Verdict
from runner.views import text
from runner.views.audience import COMMAND_LINE, Audience
from runner.views.candidates import too_few_to_prove, variant_name, why_dropped
from runner.views.sentence import asking_for, name_among

_IDLE_INT8 = {
    IdleInt8.NO_INSTRUCTIONS: "this CPU lacks VNNI, the instructions that make it fast",
    IdleInt8.HALF_IS_AS_FAST: "this CPU is as fast in 16 bits",
    IdleInt8.TIME_GOES_ELSEWHERE: "converting to and from it takes as long as it saves in this model's products",
}
_MOST_NAMED = 2


def rivals_sentence(verdict: Verdict, audience: Audience = COMMAND_LINE) -> str:
    """Empty where there is no choice, or no other row to speak of."""
    if verdict.choice is None:
        return ""
    sentences = list(_gain_sentences(verdict)) if verdict.raced and not verdict.sizes else []
    named = trade_sentences(verdict, audience)
    sentences += [tie_sentence(verdict), hardware_sentence(verdict), *named, untried_sentence(verdict)]
    if verdict.raced:  # Elsewhere a table shows the others.
        kept_out = len(_kept_out(verdict))
        slower = len(verdict.rows(Outcome.SLOWER)) + len(verdict.rows(Outcome.MISSES)) - kept_out
        counts = [
            f"{text.counted(count, 'other')} {'was' if count == 1 else 'were'} {words}"
            for count, words in ((slower, "slower"), (kept_out - len(named), "outside a limit"))
            if count
        ]
        if counts:
            sentences.append(f"{', and '.join(counts)}.")
    return " ".join(filter(None, sentences))


def tie_sentence(verdict: Verdict, most_named: int = _MOST_NAMED) -> str:
    tied = _tied(verdict) if verdict.choice else []
    names = [name_among(row, verdict) for row in tied[:most_named]]
    if len(tied) > most_named:
        names.append(text.counted(len(tied) - most_named, "other"))
    return f"It is tied with {'; and with '.join(names)}." if tied else ""


def hardware_sentence(verdict: Verdict) -> str:
    """Where a race covered several kinds of hardware: how far the next one is behind."""
    if not (verdict.raced and verdict.choice):
        return ""
    level = {row.hardware for row in (verdict.choice, *verdict.rows(Outcome.TIED))}
    row = next((row for row in verdict.rows(Outcome.SLOWER) if row.hardware not in level), None)
    if row is None or (speed := verdict.results[row].speed) is None or not speed.value:
        return ""
    behind = f"is {speed.value:.2g}× as fast"
    if verdict.limits.minimise:
        behind = f"costs {text.number(1 / speed.value)}× as much"
    return f"On {text.plain(row.hardware)}, the best candidate {behind}."


def trade_sentences(verdict: Verdict, audience: Audience = COMMAND_LINE, *, in_brief: bool = False) -> list[str]:
    """What looser limits would buy. `in_brief` leaves out what they would cost."""
    if verdict.choice is None:
        return []
    offered = trades(verdict)[:_MOST_NAMED]
    named = {variant_name(trade.row): _offer(trade, verdict, audience, in_brief=in_brief) for trade in offered}
    for row, speed in _kept_out(verdict).items():
        if len(named) < _MOST_NAMED:
            named.setdefault(variant_name(row), _why_kept_out(row, speed, verdict, in_brief=in_brief))
    return list(named.values())


def untried_sentence(verdict: Verdict) -> str:
    """Where a race had too few examples to try any variant that rounds."""
    if not (verdict.raced and verdict.choice and all(row.keeps_the_precision for row in verdict.results)):
        return ""
    examples, needed = verdict.choice.examples, fewest_examples(verdict.limits)
    if not (examples and examples < needed < math.inf):
        return ""
    return f"int8 was not tried: {too_few_to_prove(examples, verdict.limits)}"


def _tied(verdict: Verdict) -> list[Row]:
    """A pipeline has many settings that hardly matter, so a race names only other variants or hardware."""
    tied, choice = verdict.rows(Outcome.TIED), verdict.choice
    if not (verdict.raced and choice and choice.report.kind == "pipeline"):
        return tied
    fastest: dict[object, Row] = {}
    for row in (choice, *tied):
        fastest.setdefault((row.variant, row.hardware), row)
    return [row for row in fastest.values() if row is not choice]


def _kept_out(verdict: Verdict) -> dict[Row, Estimate]:
    """The rows that miss a limit, and may be as fast as the choice."""
    speeds = {row: verdict.results[row].speed for row in verdict.rows(Outcome.MISSES)}
    return {row: speed for row, speed in speeds.items() if speed and speed.high >= 1}


def _gain_sentences(verdict: Verdict) -> Iterator[str]:
    assert verdict.choice is not None
    if (found := gains(verdict)) and min(found.runtime, found.precision) > 1:
        runtime, precision = f"{found.runtime:.1f}×", f"{found.precision:.1f}×"
        lower = verdict.choice.dtype if verdict.choice.quantization == "none" else verdict.choice.quantization
        yield f"About {runtime} of its speed-up comes from {variant_name(found.plain)}, and {precision} from {lower}."
    if reason := why_int8_gains_nothing(verdict):
        yield f"int8 gains nothing here: {_IDLE_INT8[reason]}."


def _why_kept_out(row: Row, speed: Estimate, verdict: Verdict, *, in_brief: bool) -> str:
    result = verdict.results[row]
    for_its_answers = all(miss.limit.is_on_answers for miss in result.misses)
    name = variant_name(row) if for_its_answers or in_brief else f"{name_among(row, verdict)},"
    why = "misses a limit" if in_brief and result.misses else why_dropped(row, result)
    if verdict.limits.minimise:
        return f"{name} costs no more, but {why}."
    times = f"{speed.value:.2g}× " if speed.low > 1.05 else ""
    return f"{name} is {times}as fast, but {why}."


def _offer(trade: Trade, verdict: Verdict, audience: Audience, *, in_brief: bool) -> str:
    result = verdict.results[trade.row]
    assert result.speed is not None
    gain = "costs less" if verdict.limits.minimise else f"is {result.speed.value:.2g}× faster still"
    offer = f"With {asking_for(trade.looser, verdict, audience)}, {variant_name(trade.row)} {gain}"
    return f"{offer}." if in_brief else f"{offer}: it {why_dropped(trade.row, result)}."
