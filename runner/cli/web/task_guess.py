"""A model's task from its config.json, for the form. The server imports no ML library, so it goes by names."""

import json
from pathlib import Path
from typing import Any

import httpx
import huggingface_hub as hub

from runner.config.presets import Presets
from runner.config.suites import Suites
from runner.errors import UsageError
from runner.models.builtin import CATALOGUE
from runner.models.layout import MODULES_FILE
from runner.models.source import SUITE_PREFIX, parse_source
from runner.models.tasks import task_by_name

_MAX_CONFIG_BYTES = 2**20


def guess_task(model: str, presets: Presets) -> str:
    """`auto` where it cannot be told."""
    try:
        if _has_modules(model):
            return "auto"  # They decide its task, whatever class its config names.
        config = _config(model, presets)
        return task_by_name(config["architectures"][0], config) or "auto"
    except (UsageError, OSError, httpx.HTTPError, ValueError, LookupError, TypeError):
        return "auto"


def _has_modules(model: str) -> bool:
    source = parse_source(model)
    return (
        hub.file_exists(model, MODULES_FILE) if source.kind == "hub" else Path(source.location, MODULES_FILE).exists()
    )


def _config(model: str, presets: Presets) -> Any:
    if model.startswith(SUITE_PREFIX):
        recipe = Suites(presets).member(model).recipe or {}
        return {"architectures": [recipe["transformers"]], **recipe.get("config", {})}
    source = parse_source(model)
    if source.kind == "builtin":
        return {"architectures": [CATALOGUE[source.location][0]]}
    if source.kind != "hub":
        return json.loads(Path(source.location, "config.json").read_bytes())
    if (hub.get_hf_file_metadata(hub.hf_hub_url(model, "config.json"), timeout=5).size or 0) > _MAX_CONFIG_BYTES:
        return None
    return json.loads(Path(hub.hf_hub_download(model, "config.json")).read_bytes())
