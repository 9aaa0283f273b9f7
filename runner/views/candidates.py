"""Words for one row that could be shipped: its name, its figures, and why a race dropped it."""

import math

from runner.results.limits import Limit, Limits, Miss
from runner.results.row import Row
from runner.results.sections import Outcome, Result
from runner.results.stats.estimate import Estimate
from runner.results.verdicts.proven import fewest_examples
from runner.schema.answer_metrics import LIMITED
from runner.schema.groups import UNKNOWN
from runner.schema.metric import Quality
from runner.status import Status
from runner.views import text

# How the makers spell them. Any other backend goes by its preset's name.
_NAMES = {
    "pytorch": "PyTorch",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "openvino-genai": "OpenVINO GenAI",
    "onnxruntime-genai": "ONNX Runtime GenAI",
    "llamacpp": "llama.cpp",
    "ctranslate2": "CTranslate2",
    "tensorflow": "TensorFlow",
}
_LIMITED = {
    Limit.P95: "p95",
    Limit.TTFT: "time to first token",
    Limit.TPOT: "time per output token",
    Limit.MEMORY: "memory",
    Limit.COST: "the cost",
}
_IN_THE_NAME = tuple(f"backend.{key}=" for key in ("dtype", "quantization", "keep_float", "redo_share", "hold_out"))
# What `agreement` counts, where that is not one answer for each example.
COUNTED = {
    "sentence-similarity": "nearest neighbours",
    "feature-extraction": "nearest neighbours",
    "text-ranking": "orderings",
    "token-classification": "tokens' labels",
    "fill-mask": "top tokens",
    "text-generation": "next tokens",
    "text2text-generation": "next tokens",
    "automatic-speech-recognition": "words",
}


def variant_name(row: Row) -> str:
    """Such as OpenVINO int8."""
    arguments = row.report.config.get("arguments") or ()
    precision = row.dtype if row.quantization in (None, "none", "unknown") else row.quantization
    words = [_NAMES.get(row.backend or "", row.backend or row.job)]
    if precision not in (None, "unknown"):
        words.append(precision)
    if isinstance(share := row.get("backend.keep_float"), float) and share:
        words.append(f"with {share:.0%} in float")
    if isinstance(share := row.get("backend.redo_share"), float) and share:
        words.append(f"with the closest {share:.0%} redone in {row.dtype}")
    elif precision != row.dtype and row.dtype in ("bfloat16", "float16") and row.backend == "openvino":
        words.insert(2, f"and {row.dtype}")
    words += [
        argument.removeprefix("backend.")
        for argument in arguments
        if argument.startswith("backend.") and not argument.startswith(_IN_THE_NAME)
    ]
    return text.plain(" ".join(map(str, words)))


def candidate_name(row: Row, threads: int | None = None) -> str:
    """Such as OpenVINO int8, batch 1, 2 threads. `threads` is for a job that has not run."""
    return ", ".join([variant_name(row), *setup(row, threads), *_where(row)])


def short_name(row: Row) -> str:
    """Such as OpenVINO int8 on large-node."""
    return " ".join([variant_name(row), *_where(row)])


def setup(row: Row, threads: int | None = None) -> list[str]:
    """Its batches, threads and replicas."""
    count = threads or row.threads
    cores = [text.counted(count, "thread")] if count and not row.is_on_gpu else []
    shape = [f"batch {row.batch_size}", *cores] if row.batch_size else cores
    if row.report.kind == "pipeline" and row.batch_size:
        streams, tokens = row.report.ran.get("streams", 1), row.report.ran.get("batch_tokens")
        if streams > 1:
            shape[-1] += f" in {streams} streams"
        if tokens and row.batch_size > streams:
            shape.append(f"{tokens:,} tokens at a time")
    if row.is_load:
        replicas, most = (_count(row, f"scenario.{key}") for key in ("replicas", "max_batch_size"))
        shape = [" of ".join([text.counted(replicas, "replica"), *cores])]
        if most > 1:
            shape.append(f"batches of up to {most}")
    return shape


def _where(row: Row) -> list[str]:
    return [f"on {text.plain(row.hardware)}"] if row.hardware not in (None, "cpu", UNKNOWN) else []


def _count(row: Row, key: str) -> int:
    """An imported row may have anything there."""
    return count if isinstance(count := row.report.settings.get(key), int) else 1


def baseline_title(row: Row) -> str:
    name = text.baseline_name(row) or "its baseline"
    return _NAMES.get(name, name)


def speedup_digits(least: float) -> int:
    return 1 if least > 1.5 else 2


def speed_clause(speedup: Estimate, other: str, *, with_interval: bool = True) -> str:
    digits = speedup_digits(speedup.low if with_interval else speedup.value)
    interval = f" ({speedup.low:.{digits}f}–{speedup.high:.{digits}f})" if with_interval else ""
    return f"{speedup.value:.{digits}f}×{interval} {'faster than' if speedup.low > 1 else 'the speed of'} {other}"


def rate_clause(row: Row) -> str:
    """Such as 250 examples/s. An imported row may have only its time."""
    if row.throughput:
        return f"{text.number(row.throughput)} {row.throughput_unit.replace('samples', 'examples')}"
    return f"{text.number(row.latency_ms)} ms a call"


def evidence_clauses(row: Row) -> list[str]:
    """Its speed, its tail and its answers."""
    clauses = [speed_clause(speedup, baseline_title(row))] if (speedup := row.speedup) else []
    if not row.is_load:
        clauses.append(rate_clause(row))
        if row["ttft_p50_ms"]:
            clauses.append(f"first token in {text.number(row['ttft_p50_ms'])} ms")
    if row.p95_ms and row["capacity_requests_s"] is None:
        length = f" for {text.counted(row.new_tokens, 'token')}" if row.new_tokens and not row.is_load else ""
        clauses.append(f"p95 {text.p95(row)} ms{' under load' if row.is_load else length}")
    clauses += [answers_clause(row), _quality_clause(row)]
    return [clause for clause in clauses if clause]


def answers_clause(row: Row) -> str:
    agreement = row.agreement
    if not row.checked:
        return "answers unchecked"
    if not row.examples:
        return f"{'the same' if row.has_the_same_numbers else 'near'} answers on synthetic inputs"
    if agreement is None:
        return f"{text.answers(row, with_figure=False)} answers on {text.counted(row.examples, 'example')}"
    share = text.share(int(agreement * 1000 + 1e-6) / 1000)
    if _is_judged_on_texts(row):
        texts = f"{'all' if agreement == 1 else f'{share} of'} {text.counted(row.examples, 'text')}"
        start = f" in their first {row.new_tokens} tokens" if row["agreement_unfinished"] else ""
        return f"{texts} unchanged word for word{start}"
    if counted := COUNTED.get(row.task or ""):
        return f"{share} of {counted} unchanged on {text.counted(row.examples, 'example')}"
    return f"{'all' if agreement == 1 else f'{share} of'} {text.counted(row.examples, 'answer')} unchanged"


def _is_judged_on_texts(row: Row) -> bool:
    """A transcript is judged word by word."""
    return row["agreement_unfinished"] is not None and row.task != "automatic-speech-recognition"


def _quality_clause(row: Row) -> str:
    figure = task_figure(row)
    if figure is None or row.has_the_same_numbers:
        return ""
    ours, theirs = (text.number(row[name]) for name in (figure.name, figure.reference.name))
    return f"{figure.word} {ours} against the original's {theirs}"


def task_figure(row: Row) -> Quality | None:
    """The one that --max-accuracy-drop limits."""
    return next((figure for figure in LIMITED if row[figure.reference.name] is not None), None)


def why_dropped(row: Row, result: Result) -> str | None:
    """It follows the row's name. None for the chosen row."""
    if result.outcome == Outcome.CHOSEN:
        return None
    if result.outcome == Outcome.MISSES:
        if result.misses and row.status == Status.OK:
            return " and ".join(_miss_clause(miss, row) for miss in result.misses)
        return "only simulates its quantisation" if row.is_simulated else "gives wrong answers"
    if result.outcome == Outcome.UNTIMED:
        if row.status == Status.OK:
            return text.why_unranked(row) or "not timed"
        return "out of time" if row.status == Status.INCOMPLETE else str(row.status)
    return str(result.outcome)


def dropped_by_decide(row: Row) -> str | None:
    race = row.report.race
    return why_dropped(row, race["result"]) if "result" in race else race.get("dropped")


def _miss_clause(miss: Miss, row: Row) -> str:
    if miss.limit.is_on_answers:
        return _answers_miss_clause(miss, row)
    what = _LIMITED[miss.limit] + (" at the lowest rate" if miss.when_idle else "")
    if miss.value is None:
        return f"has no figure for {what}"
    # With more digits where the usual three would hide the miss.
    is_hidden = text.number(float(miss.value)) == text.number(float(miss.allowed))
    value = f"{miss.value:.7g}" if is_hidden else text.number(miss.value)
    return f"needs {value} MiB" if miss.limit == Limit.MEMORY else f"has a {what} of {value} ms"


def _answers_miss_clause(miss: Miss, row: Row) -> str:
    if not row.examples:
        return "was not checked on your examples" if row.checked else "has unchecked answers"
    if miss.value is None:
        return (
            "was not checked on labelled examples"
            if miss.limit == Limit.ACCURACY_DROP
            else "cannot be proven by the check that it had"
        )
    if miss.limit == Limit.AGREEMENT:
        unfinished = row["agreement_unfinished"] or 0
        changed = round(1 - miss.value - unfinished, 9)
        counted = "texts" if _is_judged_on_texts(row) else COUNTED.get(row.task or "", "answers")
        measured = f"changes {f'{text.number(100.0 * changed)}%' if changed > 0 else 'none'} of the {counted}"
        if unfinished and 1 - changed >= miss.allowed:
            return (
                f"{measured} in their first {row.new_tokens} tokens, but {text.share(unfinished)} go on "
                "(scenario.whole_answers=true compares them to their ends)"
            )
        limit = text.share(miss.allowed)
    else:
        figure = task_figure(row)
        points = f"{100 * miss.value:.2g} points" if miss.value > 0 else "nothing"
        measured, limit = f"loses {points} in {figure.word if figure else 'accuracy'}", "that it is within the limit"
    if not miss.is_only_unproven:
        return measured
    more = f"about {miss.examples_needed:,} could" if miss.examples_needed else "no number could"
    return f"{measured}, on too few examples to prove {limit} ({more})"


def too_few_to_prove(examples: int, limits: Limits) -> str:
    """Why a variant that rounds is not raced."""
    needed, limit = fewest_examples(limits), text.share(limits.agreement or 0)
    if needed == math.inf:
        return f"no number of examples proves {limit}."
    return f"proving {limit} takes {needed:,} examples, and it would have {examples:,}."
