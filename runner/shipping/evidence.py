"""A shipped folder's README.md and decision.json. Neither names a local path or quotes an example."""

import json
from collections.abc import Sequence
from pathlib import Path, PurePath

from runner import __version__
from runner.codec import JsonObject, encode
from runner.decisions.work import is_load, machine_of
from runner.files import write_atomically
from runner.results.metrics import METRICS
from runner.results.report import Report
from runner.shipping.destination import DECISION_FILE, digests
from runner.shipping.script import SCRIPT_FILE, SETTINGS_FILE
from runner.views import text
from runner.views.candidates import candidate_name, evidence_clauses
from runner.views.markdown import sections_markdown
from runner.views.sections import Section

_SHOWN = (
    *("latency_p50_ms", "latency_p95_ms", "throughput_samples_s", "ttft_p50_ms", "tpot_p50_ms", "preprocess_p50_ms"),
    *("capacity_requests_s", "response_p95_ms", "process_memory_mib", "weights_mib", "relative_error", "agreement"),
    *(f"{side}{name}" for name in ("accuracy", "f1", "ndcg_at_10", "wer", "perplexity") for side in ("", "reference_")),
    "cosine_mean",
)
_FORMS = {
    "Arrays": ("'{\"INPUT\": [1, 2]}'", '`{"arrays": {"INPUT": [1, 2]}}`'),
    "Texts": (
        '"a fine film"',
        '`{"text": "…"}`, with `"text_pair"` for a second text, or `"role": "query"` or `"passage"`',
    ),
    "Chats": (
        '"What is the capital of France?"',
        '`{"text": "…"}` or `{"messages": [{"role": "user", "content": "…"}]}`',
    ),
    "Images": ("photo.jpg", '`{"image": "photo.jpg"}`'),
    "Recordings": ("speech.wav", '`{"audio": "speech.wav"}`'),
}


def write_evidence(
    folder: Path, report: Report, findings: Sequence[Section] = (), facts: JsonObject | None = None
) -> None:
    """`findings` and `facts` are what a race adds."""
    row, model = report.row, _without_path(report, "model")
    name, machine = candidate_name(report), machine_of(report)
    figures = [
        [METRICS[key].label, f"{text.metric(row, key)} {METRICS[key].unit}".strip()]
        for key in _SHOWN
        if row[key] is not None
    ]
    source = (
        f"{row['examples']:,} examples of {_without_path(report, 'inputs')}" if row["examples"] else "made-up inputs"
    )
    where = f"Measured on {machine} on {(report.finished_at or '')[:10]}, with {source}."
    notes = [f"{name}: {', '.join(evidence_clauses(report))}.", where, "Other hardware gives other times."]
    summary = Section(f"{text.plain(model)} on {name.partition(',')[0]}", [], [], notes=notes)
    sections = [Section("Figures", ["", "Measured"], figures, (0,)), *findings]
    readme = [sections_markdown([summary]).removeprefix("#"), _usage(folder, report), sections_markdown(sections)]
    write_atomically(folder / "README.md", "\n".join(readme))
    described = {"runner": __version__, "job": report.job, "model": model, "machine": machine, **(facts or {})}
    described |= {
        key: row[key] for key in ("task", "backend", "dtype", "quantization", "threads", "batch_size", "examples")
    }
    described |= {"metrics": report.metrics, "versions": report.versions, "files": digests(folder)}
    write_atomically(folder / DECISION_FILE, encode(described, indent=1) + "\n")


def _without_path(report: Report, key: str) -> str:
    name = str(report.config[key])
    return name if key == "model" and report.model.get("source") in ("hub", "builtin") else PurePath(name).name


def _usage(folder: Path, report: Report) -> str:
    if not (folder / SCRIPT_FILE).exists():
        code = report.saved.get("code") or "# This backend does not say how."
        return f"## Use\n\nIt has no `{SCRIPT_FILE}`. From the folder above, load it with:\n\n```python\n{code}\n```\n"
    settings = json.loads((folder / SETTINGS_FILE).read_bytes())
    argument, line = _FORMS[settings["reader"]]
    inputs, outputs = (", ".join(f"`{name}`" for name in settings[key]) for key in ("inputs", "outputs"))
    paragraphs = [
        "## Use",
        f"```sh\npip install -r requirements.txt\npython {SCRIPT_FILE} {argument}\n```",
        f"It prints one line of JSON for each input. With `--jsonl FILE`, each line of that file is {line}. "
        f"From Python, use its class `Predictor`. The model takes {inputs}, and gives {outputs}.",
    ]
    if (folder / "model.gguf").exists():
        version = report.versions.get("llamacpp", "an unknown version")
        paragraphs.append(f"It needs `llama-server` on the PATH, or in `LLAMA_SERVER`. It was measured with {version}.")
    if is_load(report.row):
        replicas, most = (report.settings[f"scenario.{key}"] for key in ("replicas", "max_batch_size"))
        paragraphs.append(
            f"`{SCRIPT_FILE}` is no server. To reach the capacity below, run {replicas} of it on each machine behind "
            f"one queue, and give each up to {most} of the waiting requests at a time."
        )
    return "\n\n".join(paragraphs) + "\n"
