"""A shipped folder's README.md and decision.json. Neither names a local path or quotes an example."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path, PurePath

from runner import __version__
from runner.codec import JsonObject, encode
from runner.files import write_atomically
from runner.job.shipping.destination import DECISION_FILE, sealed
from runner.job.shipping.script import SCRIPT_FILE, SERVER_FILE
from runner.models.source import public_name
from runner.pipeline.self_check import EXAMPLE_FILE
from runner.pipeline.service import KEY_VARIABLE, SERVER_REQUIREMENTS_FILE, SERVICE_FILE, Service, openai_routes
from runner.pipeline.settings import Settings
from runner.results.metrics import METRICS, QUALITY
from runner.results.report import Report
from runner.results.row import make_row
from runner.views import text
from runner.views.candidates import candidate_name, evidence_clauses
from runner.views.markdown import sections_markdown
from runner.views.sections import Section

_SHOWN = (
    *("latency_p50_ms", "latency_p95_ms", "throughput_samples_s", "ttft_p50_ms", "tpot_p50_ms", "preprocess_p50_ms"),
    *("capacity_requests_s", "capacity_low", "response_p95_ms", "answer_p95_ms"),
    *("process_memory_mib", "weights_mib", "relative_error", "agreement"),
    *(metric.name for figure in QUALITY for metric in figure.metrics()),
)
_ANSWERS = {
    "outputs": "the model's outputs by name",
    "label": "`label` and `score`",
    "labels": "the top `label` and `score`, and in `labels` each one whose score is over 0.5",
    "regression": "each value by name in `scores`, and the highest as `label` and `score`",
    "score": "`score`",
    "embedding": "`embedding`",
    "entities": "`entities` and `tokens`, each with `text`, `label`, `score`, `start` and `end`",
    "span": "`text`, `score`, and its `start` and `end` in the context",
    "masks": "`text`, with each mask filled",
    "letters": "`text`",
}
_GENERATED = "`text`, and a `finish_reason` that is `stop` or, if the limit on tokens ended it, `length`"


def write_evidence(
    folder: Path, report: Report, findings: Sequence[Section] = (), facts: JsonObject | None = None
) -> None:
    """`findings` and `facts` are what a race adds."""
    row, model = make_row(report), public_name(str(report.config["model"]), report.model.get("source"))
    name, machine = candidate_name(row), row.processor
    figures = [
        [METRICS[key].label, f"{text.metric(row, key)} {METRICS[key].unit}".strip()]
        for key in _SHOWN
        if row[key] is not None
    ]
    source = "made-up inputs"
    if row.examples:
        source = f"{row.examples:,} examples of {PurePath(report.config['inputs']).name}"
    where = f"Measured on {machine} on {(report.finished_at or '')[:10]}, with {source}."
    notes = [f"{name}: {', '.join(evidence_clauses(row))}.", where, "Other hardware gives other times."]
    summary = Section(f"{text.plain(model)} on {name.partition(',')[0]}", [], [], notes=notes)
    sections = [Section("Figures", ["", "Measured"], figures, (0,)), *findings]
    readme = [sections_markdown([summary]).removeprefix("#"), _usage(folder, report), sections_markdown(sections)]
    write_atomically(folder / "README.md", "\n".join(readme))
    described = {"runner": __version__, "job": report.job, "model": model, "machine": machine, **(facts or {})}
    described |= {
        key: row.get(key) for key in ("task", "backend", "dtype", "quantization", "threads", "batch_size", "examples")
    }
    described |= {"metrics": report.metrics, "versions": report.versions}
    write_atomically(folder / DECISION_FILE, encode(sealed(described, folder), indent=1) + "\n")


def _usage(folder: Path, report: Report) -> str:
    if not (folder / SCRIPT_FILE).exists():
        code = report.saved.get("code") or "# This backend does not say how."
        return f"## Use\n\nIt has no `{SCRIPT_FILE}`. From the folder above, load it with:\n\n```python\n{code}\n```\n"
    settings = Settings.load(folder)
    arguments, records = _forms(settings)
    answer = _GENERATED if settings.generation else _ANSWERS[settings.decoder.kind]
    paragraphs = [
        "## Use",
        "Run these on the machine that will serve the model:",
        f"```sh\npip install -r requirements.txt\npython {SCRIPT_FILE} --check\n"
        f"python {SCRIPT_FILE} {shlex.join(arguments)}\n```",
        "`--check` exits with 0 if the files are whole and that machine gives the outputs that were measured, and "
        "otherwise says why not. The model also checks itself whenever it loads, and gives no answer if that fails.",
        f'Each input gets one line of JSON with {answer}. It also has `"truncated": true` if the input had to be cut.',
        f"`--jsonl FILE` reads a record from each line, and `--jsonl -` from standard input. A record is {records}. "
        'A bad line gets `{"error": "…"}` in its place, and the exit code is then 1.',
        "From Python, any number of threads may share one `Predictor`:",
        "```python\nfrom predict import Predictor\n\npredictor = Predictor()\nanswers = list(predictor(records))\n```",
    ]
    if settings.generation and not settings.generation.whisper:
        paragraphs.append(
            "It writes the likeliest text under the model's own generation config. `predictor.stream(record)` and "
            "`--stream` give the text in pieces. `sample=True` and `--sample` draw it at random, as do `temperature`, "
            "`top_k`, `top_p` and `seed`. `--max-new-tokens` changes the limit on its length."
        )
    if (folder / "model.gguf").exists():
        version = report.versions.get("llamacpp", "an unknown version")
        paragraphs.append(f"It needs `llama-server` on the PATH, or in `LLAMA_SERVER`. It was measured with {version}.")
    return "\n\n".join([*paragraphs, *_serving(folder, settings)]) + "\n"


def _serving(folder: Path, settings: Settings) -> list[str]:
    service = Service(**json.loads((folder / SERVICE_FILE).read_bytes()))
    routes = " and ".join(f"`{route}`" for route in openai_routes(settings))
    return [
        "## Serve",
        f"```sh\npip install -r {SERVER_REQUIREMENTS_FILE}\npython {SERVER_FILE} --port 8000\n```",
        "`POST /predict` takes a record or a list of them, and answers in the same form. "
        + ("" if settings.reader.kind in ("texts", "arrays") else "A record holds its file's content, in base64. ")
        + (f"OpenAI's clients can use {routes}. " if routes else "")
        + "`GET /health` gives 200 once it can answer, and `GET /metrics` is for Prometheus.",
        f"It runs {text.counted(service.replicas, 'replica')} of {text.counted(settings.runtime.threads, 'thread')}, "
        "and refuses with 503 what it cannot answer in time. `--help` says how to change that. It listens on loopback. "
        f"Any other `--host` needs a key in `{KEY_VARIABLE}`, which clients send as `Authorization: Bearer KEY`.",
    ]


def _forms(settings: Settings) -> tuple[list[str], str]:
    """Arguments for a first try, and the forms of a record in words."""
    reader, text = settings.reader, settings.reader.text
    if reader.kind == "arrays":
        names = ", ".join(f'"{name}": […]' for name in reader.inputs)
        return ["--jsonl", EXAMPLE_FILE], f'`{{"arrays": {{{names}}}}}`'
    if reader.kind == "recordings":
        return ["speech.wav"], '`{"audio": "speech.wav"}`'
    if reader.kind == "images":
        return ["photo.jpg"], '`{"image": "photo.jpg"}`'
    if reader.kind == "texts with images":
        return ["photo.jpg"], '`{"image": "photo.jpg", "text": "…"}`'
    assert text is not None
    if text.pair == "needed":
        return ["Where is it?", "--pair", "It is in Lima."], '`{"text": "…", "text_pair": "…"}`'
    forms = ['`{"text": "…"}`']
    if text.pair == "allowed" and not reader.generates:
        forms.append('the same with a `"text_pair"`')
    if len(text.prompts) > 1:
        forms.append('the same with `"role": "query"` or `"role": "passage"`')
    if text.chats != "refused":
        forms.append('`{"messages": [{"role": "user", "content": "…"}]}`')
    if text.chats == "all" and reader.generates:
        forms.append('`{"prompt": "…"}` for a text that gets no chat template')
    return ["What is the capital of France?" if reader.generates else "a fine film"], ", or ".join(forms)
