"""A job's folder name: something readable, and a hash of every setting that can change its result."""

import dataclasses
import re
from pathlib import PurePath
from typing import Any

from runner.codec import JsonObject, decode
from runner.files import digest
from runner.schema.groups import BackendOptions
from runner.schema.option import walk
from runner.schema.root import Config


def job_name(config: Config) -> str:
    model = PurePath(config.model.removeprefix("builtin:")).name.replace(".py:", "-")
    parts = (model, config.backend.name, f"b{config.scenario.input_shapes.batch_size}")
    readable = "_".join(re.sub(r"[^A-Za-z0-9.]+", "-", part).strip("-.")[:48] or "model" for part in parts)
    return f"{readable}-{digest(_identity(config))[:10]}"


def _identity(config: Config) -> JsonObject:
    """Only what differs from the defaults, so that a release which adds an option still resumes older folders."""
    blank = dataclasses.replace(
        Config(), backend=type(config.backend)(), scenario=type(config.scenario)(), launcher=type(config.launcher)()
    )
    identity = _changes(config, blank)
    if config.launcher.kind != "slurm":
        identity = {key: value for key, value in identity.items() if not key.startswith("hardware.slurm.")}
    identity["presets"] = [config.backend.name, config.backend.runtime, config.scenario.name, config.scenario.kind]
    identity["launcher"] = config.launcher.kind
    if config.baseline_backend:
        baseline = decode(BackendOptions, config.baseline_backend)
        identity["paired_with"] = [baseline.runtime, _changes(baseline, type(baseline)())]
    return identity


def _changes(section: Any, blank: Any) -> JsonObject:
    pairs = zip(walk(section), walk(blank), strict=True)
    return {key: value for (key, value, rules), (_, default, _) in pairs if rules.identity and value != default}
