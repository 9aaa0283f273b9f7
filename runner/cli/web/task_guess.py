"""A model's config.json and its task, for the forms. The server imports no ML library, so it goes by names."""

import json
from pathlib import Path
from typing import Any

import httpx
import huggingface_hub as hub

from runner.codec import JsonObject
from runner.config.presets import Presets
from runner.config.suites import Suites
from runner.errors import UsageError
from runner.models.builtin import CATALOGUE
from runner.models.layout import ADAPTER_FILE, MODULES_FILE
from runner.models.source import SUITE_PREFIX, Source, parse_source
from runner.models.tasks import task_by_name

_MAX_CONFIG_BYTES = 2**20


def guess_task(model: str, presets: Presets) -> str:
    """`auto` where it cannot be told."""
    config = read_config(model, presets)
    return (config and task_by_name(config["architectures"][0], config)) or "auto"


def read_config(model: str, presets: Presets) -> JsonObject:
    """Empty unless it can be read, and its first `architectures` is the class that runs."""
    try:
        config = _config(model, presets)
        return config if isinstance(config["architectures"][0], str) else {}
    except (UsageError, OSError, ValueError, LookupError, TypeError):
        return {}


def _config(model: str, presets: Presets) -> Any:
    if model.startswith(SUITE_PREFIX):
        recipe = Suites(presets).member(model).recipe or {}
        return {"architectures": [recipe["transformers"]], **recipe.get("config", {})}
    source = parse_source(model)
    if source.kind == "builtin":
        return {"architectures": [CATALOGUE[source.location][0]]}
    # These decide its task, whatever class its config names.
    if _file(source, MODULES_FILE) or _file(source, ADAPTER_FILE):
        return None
    file = _file(source, "config.json")
    return json.loads(file.read_bytes()) if file else None


def _file(source: Source, name: str) -> Path | None:
    if source.kind != "hub":
        file = Path(source.location, name)
        return file if file.is_file() else None
    try:
        size = hub.get_hf_file_metadata(hub.hf_hub_url(source.location, name), timeout=5).size or 0
        return Path(hub.hf_hub_download(source.location, name)) if size <= _MAX_CONFIG_BYTES else None
    except (OSError, httpx.HTTPError):
        cached = hub.try_to_load_from_cache(source.location, name)
        return Path(cached) if isinstance(cached, str) else None
