"""What is worth saying of one row beneath the table, beside its verdict and warnings."""

import math
from collections.abc import Iterator

from runner.results.metrics import QUALITY
from runner.results.row import Row
from runner.views import text


def remarks(row: Row) -> Iterator[str]:
    if row["equal_tokens"] is not None:
        share = "all" if row["equal_tokens"] == 1 else f"{math.floor(row['equal_tokens'] * 100)}%"
        yield f"{share} of the {'beam' if row.strategy == 'beam' else 'greedy'} tokens are the reference's."
    if row["load_agreement"] is not None and row["load_agreement"] < (row["agreement"] or 0):
        yield f"under load, {text.share(row['load_agreement'])} of the checked decisions are the reference's."
    if (basis := row.report.ran.get("checked_by", "logits")) != "logits":
        yield f"checked on {basis}, since the engine gives no logits." if row.checked else "its answers are unchecked."
    if (row["quantized_share"] or 1) < 0.8:
        yield f"only {row['quantized_share']:.0%} of the operators with weights are quantised."
    for figure in QUALITY:
        if figure.reference_label and (theirs := row[f"reference_{figure.name}"]) is not None:
            yield f"the reference's {figure.word} is {text.number(theirs)}."
    if str(row.adapter).endswith(", merged"):
        yield f"the model's {text.plain(row.adapter).partition(',')[0]} adapter is merged into its weights."
    if row["forward_share"] is not None and not row.source:
        shares = ", ".join(f"{row[f'{phase}_share']:.0%} {phase}" for phase in ("forward", "backward", "optimizer"))
        first = text.number(row["first_loss"]) or "not finite"
        yield f"a step is {shares}; {text.number(row['trainable_parameters'])} parameters train; first loss {first}."
    for exporter, reason in row.report.ran.get("failed_exporters", {}).items():
        yield f"{row.exporter} wrote it, after {exporter} failed: {reason[:120]}"
    if words := answers_apart(row):
        yield words
    if row.report.baseline.get("python"):
        yield f"versions from baseline to job: {version_differences(row) or 'no difference'}."


def answers_apart(row: Row) -> str | None:
    """How far the job's model is from the baseline's, where that is another."""
    agreement, error = row["baseline_agreement"], row["baseline_relative_error"]
    parts = []
    if agreement is not None:
        parts.append(f"{text.share(agreement)} of the decisions are equal")
    if error is not None:
        parts.append(f"the outputs differ by a relative error of {text.number(error)}")
    if not parts:
        return None
    inputs = text.counted(row.examples, "example") if row.examples else "made-up inputs"
    return f"against {row.baseline_model or 'the baseline'} on {inputs}, {' and '.join(parts)}."


def version_differences(row: Row) -> str:
    return ", ".join(
        f"{name} {pair['baseline'] or 'absent'} → {pair['job'] or 'absent'}"
        for name, pair in row.report.baseline.get("version_differences", {}).items()
    )
