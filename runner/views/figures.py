"""The figures behind a verdict's sentence, in a short sentence each."""

from runner.results.row import Row
from runner.results.stats.estimate import Direction
from runner.results.verdicts.verdict import Verdict
from runner.views import text
from runner.views.candidates import baseline_title, rate_clause, setup, speed_clause, speedup_digits, task_figure
from runner.views.sentence import lead_clause
from runner.views.traffic import capacity_sentence, cost_sentence


def figure_sentences(verdict: Verdict, *, in_brief: bool = False) -> list[str]:
    """The most useful first. Empty where no row is chosen. `in_brief` leaves out the speed-up's interval."""
    if (row := verdict.choice) is None:
        return []
    sentences = []
    if verdict.raced and (settings := setup(row)):  # Elsewhere its name has them.
        sentences.append(f"Settings: {', '.join(settings)}.")
    if verdict.sizing:
        sentences.insert(0 if verdict.limits.minimise else 1, cost_sentence(verdict.sizing))
        sentences.append(capacity_sentence(verdict.sizing))
    # The verdict's sentence has one figure of speed: a capacity, or else a speed-up, or else the rate.
    has_capacity = bool(verdict.sizing or text.capacity(row))
    sentences += [_times(row, with_rate=has_capacity or bool(row.speedup or lead_clause(verdict))), _quality(row)]
    if row.speedup and has_capacity:
        sentences.append(f"It is {speed_clause(row.speedup, baseline_title(row))}.")
    elif row.speedup and row.direction == Direction.FASTER and not in_brief:
        digits = speedup_digits(row.speedup.low)
        low, high = (f"{end:.{digits}f}×" for end in (row.speedup.low, row.speedup.high))
        sentences.append(f"The speed-up's 95% interval is {low} to {high}.")
    elif has_capacity and (lead := lead_clause(verdict)):
        sentences.append(f"It is {lead}.")
    return [sentence for sentence in sentences if sentence]


def _times(row: Row, *, with_rate: bool) -> str:
    parts = []
    if with_rate and not row.is_load:
        parts.append(f"it {'does' if row.throughput else 'takes'} {rate_clause(row)}")
    if row["ttft_p50_ms"] and not row.is_load:
        parts.append(f"its first token takes {text.number(row['ttft_p50_ms'])} ms")
    if row.p95_ms and row["capacity_requests_s"] is None:
        length = f" for {text.counted(row.new_tokens, 'token')}" if row.new_tokens else ""
        parts.append(f"its p95 is {text.p95(row)} ms{' under load' if row.is_load else length}")
    if len(parts) > 1:
        parts[-1] = f"and {parts[-1]}"
    words = ", ".join(parts)
    return words and f"{words[0].upper()}{words[1:]}."


def _quality(row: Row) -> str:
    figure = task_figure(row)
    if figure is None or row.has_the_same_numbers:
        return ""
    ours, theirs = (text.number(row[name]) for name in (figure.name, figure.reference.name))
    return f"Its {figure.word} is {ours}, and the original's is {theirs}."
