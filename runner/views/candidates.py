"""Words for one candidate of a race: its name, its figures, and why it was dropped."""

from runner.decisions.race import Outcome, Placing
from runner.decisions.recommend import Miss
from runner.decisions.work import SAME, agreement_of, direction, generates, is_load, is_on_gpu, speedup_of
from runner.results.report import Report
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
    words = [
        _NAMES.get(row["backend"], row["backend"]),
        row["dtype"] if row["quantization"] == "none" else row["quantization"],
    ]
    if share := row.get("backend.keep_float"):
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
    shape = [f"batch {row['batch_size']}", *cores]
    if is_load(row):
        replicas, most = (report.settings[f"scenario.{key}"] for key in ("replicas", "max_batch_size"))
        shape = [" of ".join([text.counted(replicas, "replica"), *cores]), *[f"batches of up to {most}"] * (most > 1)]
    return ", ".join([variant_name(report), *shape, *[text.plain(row["hardware"])] * (row["hardware"] != "cpu")])


def evidence_clauses(report: Report) -> list[str]:
    """Its speed, its tail and its answers."""
    row, clauses = report.row, []
    if speedup := speedup_of(row):
        baseline, word = text.baseline_name(report), direction(row)
        times = (
            f"{speedup.value:.1f}× ({speedup.low:.1f}–{speedup.high:.1f})" if speedup.low > 1.5 else text.times(speedup)
        )
        clauses.append(
            f"{times} {'faster than' if word == 'faster' else 'the speed of'} {_NAMES.get(baseline, baseline)}"
        )
    if not is_load(row):
        if generates(row):
            clauses += [f"{text.number(row['output_tokens_s'])} tokens/s"]
            clauses += [f"first token in {text.number(row['ttft_p50_ms'])} ms"] if row["ttft_p50_ms"] else []
        elif not speedup or row["batch_size"] > 1:
            clauses.append(f"{text.number(row['throughput_samples_s'])} examples/s")
        clauses.append(f"p95 {text.metric(row, 'latency_p95_ms')} ms")
    return [*clauses, answers_clause(report)]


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
