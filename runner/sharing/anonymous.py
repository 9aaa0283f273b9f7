"""Takes user names, local paths, host names and tokens out of what leaves this machine."""

import contextlib
import getpass
import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from runner.codec import JsonObject
from runner.errors import trim_paths
from runner.files import digest

_TOKEN = re.compile(r"\bhf_[A-Za-z0-9_.-]{20,}")
_HOME = re.compile(r"/(?:home|Users)/([^/\s'\"]+)")
# Keys whose values say nothing of a result, wherever they stand.
_DROPPED: tuple[str, ...] = (
    "output_dir",
    "cache_dir",
    "push_to",
    "host",
    "node",
    "uuid",
    "account",
    "setup",
    "submitit",
)
# These quote the user's own examples.
_DROPPED += ("changed_examples",)
_PATHS = ("model", "reference", "inputs", "baseline_python", "baseline_model")
# User names are replaced only under these keys. Elsewhere, the same word may name a backend or a publisher.
_PROSE = ("error", "message", "tag")


def without_tokens(text: str) -> str:
    return _TOKEN.sub("hf_…", text)


def anonymous(report: JsonObject) -> JsonObject:
    """An anonymised copy of the contents of report.json."""
    config, model = report["config"], report.get("model", {})
    paths = {key: config[key] for key in _PATHS if isinstance(config.get(key), str) and _is_local(key, config, model)}
    users = _users(str(report))
    placeholders = {path: _placeholder(path, users) for path in paths.values()}
    placeholders |= {config[key]: "…" for key in ("output_dir", "cache_dir") if "/" in (config.get(key) or "")}
    for backend in (config.get("backend") or {}, config.get("baseline_backend") or {}):
        # A server's address and command name the user's own hosts and files.
        placeholders |= {text: f"server-{digest(text)[:6]}" for key in ("url", "command") if (text := backend.get(key))}
    if host := report.get("machine", {}).get("host"):
        users.append(host)

    def clean(key: str, text: str) -> str:
        if text in placeholders:
            return placeholders[text]
        for path in sorted(placeholders, key=len, reverse=True):
            text = text.replace(path, placeholders[path]) if "/" in path else text
        text = without_tokens(trim_paths(text) if not text.startswith("/") else _placeholder(text, users))
        return _without(users, text) if key in _PROSE else text

    cleaned = _cleaned(report, "", clean)
    if isinstance(arguments := cleaned["config"].get("arguments"), list):
        own = {key: cleaned["config"].get(key) for key in (*paths, "tag")}
        own |= {f"backend.{key}": cleaned["config"].get("backend", {}).get(key) for key in ("url", "command")}
        words = [(word.partition("=")[0], word) for word in arguments]
        cleaned["config"]["arguments"] = [
            f"{key}={own[key]}" if key in own else word for key, word in words if key.split(".")[-1] not in _DROPPED
        ]
    return cleaned


def anonymous_name(name: str) -> str:
    """A folder's name without the user's."""
    return _without(_users(""), name)


def _is_local(key: str, config: JsonObject, model: JsonObject) -> bool:
    value = config[key]
    if key in ("inputs", "baseline_python") or (
        key == "model" and model.get("source") in ("folder", "onnx", "openvino", "gguf")
    ):
        return True
    return not re.fullmatch(r"(builtin|suite):.*|(\w[\w.-]*/)?\w[\w.-]*", value)


def _placeholder(path: str, users: list[str]) -> str:
    """Two folders called `checkpoint` must not become one model."""
    return f"local-{digest(path)[:6]}/{_without(users, PurePath(path).name)}"


def _users(text: str) -> list[str]:
    names = _HOME.findall(text)
    with contextlib.suppress(OSError, KeyError):
        names.append(getpass.getuser())
    return names


def _without(names: list[str], text: str) -> str:
    for name in names:
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "user", text)
    return text


def _cleaned(value: Any, key: str, clean: Callable[[str, str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _cleaned(item, name, clean) for name, item in value.items() if name not in _DROPPED}
    if isinstance(value, list):
        return [_cleaned(item, key, clean) for item in value]
    return clean(key, value) if isinstance(value, str) else value
