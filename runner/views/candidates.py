"""Words for one row that could be shipped: its name, its figures, and why a race dropped it."""

from runner.results.report import Report
from runner.results.stats.estimate import Estimate
from runner.results.verdicts.race import Outcome, Placing
from runner.results.verdicts.recommend import Miss
from runner.results.verdicts.work import (
    SAME,
    agreement_of,
    generates,
    is_load,
    is_on_gpu,
    latency_ms,
    p95_column,
    speedup_of,
    throughput,
)
from runner.schema.groups import UNKNOWN
from runner.status import Status
from runner.views import text

_NAMES = {
    "pytorch": "PyTorch",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "openvino-genai": "OpenVINO GenAI",
    "onnxruntime-genai": "ONNX Runtime GenAI",
    "llamacpp": "llama.cpp",
    "tensorflow": "TensorFlow",
}
_IN_THE_NAME = tuple(f"backend.{key}=" for key in ("dtype", "quantization", "keep_float", "hold_out"))
# What `agreement` counts, where that is not one answer for each example.
COUNTED = {
    "sentence-similarity": "nearest neighbours",
    "feature-extraction": "nearest neighbours",
    "text-ranking": "orderings",
    "token-classification": "tokens' labels",
    "fill-mask": "top tokens",
    "text-generation": "next tokens",
    "text2text-generation": "first tokens",
    "automatic-speech-recognition": "words",
}


def variant_name(report: Report) -> str:
    """Such as OpenVINO int8."""
    row, arguments = report.row, report.config.get("arguments") or ()
    precision = row["dtype"] if row["quantization"] in (None, "none", "unknown") else row["quantization"]
    words = [_NAMES.get(row["backend"], row["backend"] or report.job)]
    if precision not in (None, "unknown"):
        words.append(precision)
    if isinstance(share := row.get("backend.keep_float"), float) and share:
        words.append(f"with {share:.0%} in float")
    words += [
        own.removeprefix("backend.")
        for own in arguments
        if own.startswith("backend.") and not own.startswith(_IN_THE_NAME)
    ]
    return text.plain(" ".join(map(str, words)))


def candidate_name(report: Report, threads: int | None = None) -> str:
    """Such as OpenVINO int8, batch 1, 2 threads. `threads` is for a job that has not run."""
    row, count = report.row, threads or report.row["threads"]
    cores = [text.counted(count, "thread")] if count and not is_on_gpu(report) else []
    shape = [f"batch {row['batch_size']}", *cores] if row["batch_size"] else cores
    if is_load(row):
        replicas, most = (_count(report, f"scenario.{key}") for key in ("replicas", "max_batch_size"))
        shape = [" of ".join([text.counted(replicas, "replica"), *cores])]
        if most > 1:
            shape.append(f"batches of up to {most}")
    hardware = [f"on {text.plain(row['hardware'])}"] if row["hardware"] not in (None, "cpu", UNKNOWN) else []
    return ", ".join([variant_name(report), *shape, *hardware])


def _count(report: Report, key: str) -> int:
    """An imported row may have anything there."""
    return count if isinstance(count := report.settings.get(key), int) else 1


def baseline_title(report: Report) -> str:
    name = text.baseline_name(report) or "its baseline"
    return _NAMES.get(name, name)


def speed_clause(speedup: Estimate, other: str) -> str:
    times = f"{speedup.value:.1f}× ({speedup.low:.1f}–{speedup.high:.1f})" if speedup.low > 1.5 else text.times(speedup)
    return f"{times} {'faster than' if speedup.low > 1 else 'the speed of'} {other}"


def evidence_clauses(report: Report, lead: str = "") -> list[str]:
    """Its speed, its tail and its answers. `lead` says how much faster it is, for a row without a speed-up."""
    row = report.row
    clauses = [speed_clause(speedup, baseline_title(report)) if (speedup := speedup_of(row)) else lead]
    if not is_load(row):
        rate, unit = throughput(row)
        if rate and (generates(row) or not speedup or (row["batch_size"] or 1) > 1):
            clauses.append(f"{text.number(rate)} {unit.replace('samples', 'examples')}")
        elif not rate:
            clauses.append(f"{text.number(latency_ms(row))} ms a call")
        clauses += [f"first token in {text.number(row['ttft_p50_ms'])} ms"] if row["ttft_p50_ms"] else []
    if row[p95 := p95_column(row)] and row["capacity_requests_s"] is None:
        clauses.append(f"p95 {text.metric(row, p95)} ms{' under load' if is_load(row) else ''}")
    return [*filter(None, clauses), answers_clause(report)]


def answers_clause(report: Report) -> str:
    row, agreement = report.row, agreement_of(report.row)
    if not row["checked"]:
        return "answers unchecked"
    if not row["examples"]:
        return f"{'the same' if row['relative_error'] <= SAME else 'near'} answers on synthetic inputs"
    if agreement is None:
        return f"{text.answers(row, with_figure=False)} answers on {text.counted(row['examples'], 'example')}"
    share = text.share(int(agreement * 1000 + 1e-6) / 1000)
    if counted := COUNTED.get(row["task"]):
        return f"{share} of {counted} unchanged on {text.counted(row['examples'], 'example')}"
    return f"{'all' if agreement == 1 else f'{share} of'} {text.counted(row['examples'], 'answer')} unchanged"


def miss_clause(miss: Miss, report: Report) -> str:
    """Follows the candidate's name."""
    if miss.value is None:
        return f"has no figure for {miss.what}"
    if miss.what == "agreement":
        return f"changes {text.number(100 - 100.0 * miss.value)}% of the {COUNTED.get(report.row['task'], 'answers')}"
    if miss.what == "the drop in accuracy":
        return f"loses {100 * miss.value:.2g} points of accuracy"
    if miss.what == "memory":
        return f"needs {text.number(miss.value)} MiB"
    return f"has a {miss.what} of {text.number(miss.value)} {miss.unit}"


def why_dropped(placing: Placing) -> str | None:
    """None for the chosen one."""
    report = placing.report
    if placing.outcome == Outcome.MISSES:
        if placing.misses and report.status == Status.OK:
            return " and ".join(miss_clause(miss, report) for miss in placing.misses)
        simulated = report.row["quantization_method"] == "simulated"
        return "only simulates its quantisation" if simulated else "gives wrong answers"
    if placing.outcome == Outcome.UNTIMED:
        return (
            "disturbed"
            if report.disturbed
            else "out of time"
            if report.status == Status.INCOMPLETE
            else str(report.status)
        )
    return {Outcome.CHOSEN: None, Outcome.TIED: "tied", Outcome.SLOWER: "slower"}[placing.outcome]
