"""Every row that leaves this machine passes through here, and loses its paths, user and host names, and tokens."""

import json
import re
from collections.abc import Callable
from typing import Any

from runner.codec import JsonObject
from runner.files import digest
from runner.results.redaction import user_names, without_folders, without_names, without_processes, without_tokens
from runner.results.report import Report, flatten, from_stored

# Keys whose values say nothing of a result, wherever they stand. The last one quotes the user's own examples.
_DROPPED = (
    *("output_dir", "cache_dir", "push_to", "host", "node", "uuid", "account", "setup", "submitit"),
    "changed_examples",
)
_PATHS = ("model", "reference", "inputs", "baseline_python", "baseline_model")
# A server's address and command name the user's own hosts and files.
_SERVER = ("backend.url", "backend.command")
# User names are replaced only under these keys. Elsewhere, the same word may name a backend or a publisher.
_PROSE = ("error", "message", "tag", "folder", "source", "sentence", "rivals", "doubts")
_WHOLE_PATH = re.compile(r"(~\w*|\.{1,2}|[A-Za-z]:)?[/\\]")


def anonymous_report(report: Report) -> Report:
    """A job's or an imported row's. It keeps no path to its folder, so nothing can read its log."""
    stored = anonymous(json.loads(report.to_json()) | {"imported": dict(report.imported)})
    return from_stored(stored, folder=report.folder and anonymous_name(report.folder), imported=stored["imported"])


def anonymous(report: JsonObject) -> JsonObject:
    """An anonymised copy of the contents of report.json."""
    config, model = flatten(report["config"]), report.get("model", {})
    paths = [key for key in _PATHS if isinstance(config.get(key), str) and _is_local(key, config[key], model)]
    users = user_names(str(report))
    placeholders = {config[key]: _placeholder(config[key], users) for key in paths}
    placeholders |= {config[key]: "…" for key in ("output_dir", "cache_dir") if "/" in str(config.get(key))}
    servers = (config.get(f"{side}{key}") for side in ("", "baseline_") for key in _SERVER)
    placeholders |= {text: f"server-{digest(text)[:6]}" for text in servers if text and isinstance(text, str)}
    if host := report.get("machine", {}).get("host"):
        users.append(host)
    longest_first = [path for path in sorted(placeholders, key=len, reverse=True) if re.search(r"[/\\ ]", path)]

    def clean(key: str, text: str) -> str:
        if text in placeholders:
            return placeholders[text]
        for path in longest_first:
            text = text.replace(path, placeholders[path])
        if _WHOLE_PATH.match(text) and key not in ("error", "message"):
            text = _placeholder(text, users)
        else:
            text = without_folders(text)
        text = without_processes(without_tokens(text))
        return without_names(users, text) if key in _PROSE else text

    cleaned = _cleaned(report, "", clean)
    if isinstance(cleaned["config"].get("arguments"), list):
        cleaned["config"]["arguments"] = _arguments(cleaned["config"], [*paths, "tag", *_SERVER])
    return cleaned


def _arguments(config: JsonObject, replaced_keys: list[str]) -> list[str]:
    """The job's command line, with the values of `replaced_keys` taken from the anonymised `config`."""
    values = flatten(config)
    arguments = []
    for argument in config["arguments"]:
        key = argument.partition("=")[0]
        if _is_dropped(key):
            continue
        arguments.append(f"{key}={values[key]}" if key in replaced_keys and key in values else argument)
    return arguments


def anonymous_name(name: str) -> str:
    """A folder's name without the user's."""
    return without_names(user_names(""), name)


def _is_local(key: str, value: str, model: JsonObject) -> bool:
    if key in ("inputs", "baseline_python"):
        return True
    if key == "model" and model.get("source") in ("folder", "onnx", "openvino", "gguf"):
        return True
    is_a_name = re.fullmatch(r"(builtin|suite):.*|(\w[\w.-]*/)?\w[\w .-]*", value)
    return not is_a_name


def _placeholder(path: str, users: list[str]) -> str:
    """Two folders called `checkpoint` must not become one model."""
    last = re.split(r"[/\\]", path.rstrip("/\\"))[-1]
    return f"local-{digest(path)[:6]}/{without_names(users, last)}"


def _is_dropped(key: str) -> bool:
    """An imported row has dotted keys."""
    return key.rpartition(".")[2] in _DROPPED


def _cleaned(value: Any, key: str, clean: Callable[[str, str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _cleaned(item, name, clean) for name, item in value.items() if not _is_dropped(name)}
    if isinstance(value, list):
        return [_cleaned(item, key, clean) for item in value]
    return clean(key, value) if isinstance(value, str) else value
