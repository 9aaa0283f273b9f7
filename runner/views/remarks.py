"""What is worth saying of one row beneath the table, beside its verdict and warnings."""

import math
from collections.abc import Iterator

from runner.results.report import Report, Row
from runner.views import text


def remarks(row: Row, report: Report) -> Iterator[str]:
    if row["equal_tokens"] is not None:
        share = "all" if row["equal_tokens"] == 1 else f"{math.floor(row['equal_tokens'] * 100)}%"
        yield f"{share} of the {'beam' if row['strategy'] == 'beam' else 'greedy'} tokens are the reference's."
    if (row["quantized_share"] or 1) < 0.8:
        yield f"only {row['quantized_share']:.0%} of the operators with weights are quantised."
    for name in ("accuracy", "perplexity"):
        if (theirs := row[f"reference_{name}"]) is not None:
            yield f"the reference's {name} is {text.number(theirs)}."
    if row["forward_share"] is not None and not row["source"]:
        shares = ", ".join(f"{row[f'{phase}_share']:.0%} {phase}" for phase in ("forward", "backward", "optimizer"))
        first = text.number(row["first_loss"]) or "not finite"
        yield f"a step is {shares}; {text.number(row['trainable_parameters'])} parameters train; first loss {first}."
    for exporter, reason in report.ran.get("failed_exporters", {}).items():
        yield f"{row['exporter']} wrote it, after {exporter} failed: {reason[:120]}"
    if report.baseline.get("python"):
        listed = ", ".join(
            f"{name} {pair['baseline'] or 'absent'} → {pair['job'] or 'absent'}"
            for name, pair in report.baseline.get("version_differences", {}).items()
        )
        yield f"versions from baseline to job: {listed or 'no difference'}."
