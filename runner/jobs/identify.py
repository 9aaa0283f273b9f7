"""Which weights, examples and library versions a job would run with, and getting the model's files."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

from runner import __version__
from runner.backends import backend_class
from runner.backends.base import TORCH_IMPORTS
from runner.data.examples import examples_fingerprint
from runner.files import digest
from runner.jobs.context import Context
from runner.models.builtin import CATALOGUE
from runner.models.source import ModelSpec, Source, source_of
from runner.processes.channel import Message
from runner.schema.root import Config

# These make the model and the reference, whatever the backend.
_PACKAGES = ("torch", "transformers", "numpy", "timm", "torchvision")
_ROOM_FOR_TOKENIZERS = 64 * 2**20
_HUB_IMPORTS = (("runner.models.hub",),)


def versions(context: Context, runtime: str | None, python: str | None = None) -> dict[str, str]:
    packages = [*_PACKAGES, *(backend_class(runtime).packages if runtime else ())]
    found = context.shared.once(
        ["versions", packages, python], lambda: context.ask((), "sources.versions", python=python, packages=packages)
    )
    return {"runner": __version__, **found}


def original(config: Config) -> Config:
    """The config whose `model` gives the inputs, the right answers and the baseline."""
    if config.reference is None:
        return config
    return dataclasses.replace(config, model=config.reference, revision=None, recipe=None)


def fingerprint(context: Context, config: Config | None = None) -> str:
    """Changes when the weights do. Nothing is downloaded for it."""
    config = config or context.config
    source = source_of(config)
    if source.kind == "builtin":
        return digest(config.recipe or CATALOGUE[source.location])
    if source.kind == "hub":
        return _listing(context, config)["commit"]
    if source.kind != "function":
        return _files_fingerprint(context, source, _files(config))
    spec = _spec(config, source) | {"adapter": None}
    return context.shared.once(
        ["function", spec], lambda: context.ask((TORCH_IMPORTS,), "prepare.fingerprint", spec=spec)
    )["fingerprint"]


def other_fingerprints(context: Context) -> dict[str, str]:
    """Of what else a result rests on."""
    config, found = original(context.config), {}
    if config.reference is not None:
        found["reference"] = fingerprint(context, config)
    if (inputs := config.inputs) is not None:
        found["inputs"] = context.shared.once(["inputs", inputs], lambda: examples_fingerprint(_path(inputs)))
        if (source := source_of(config)).kind == "folder":
            wanted = _files(config) | {"weights": False, "preprocessor": True}
            found["preprocessor"] = _files_fingerprint(context, source, wanted)
    return found


def fetch(context: Context, config: Config | None = None, *, weights: bool = True) -> dict[str, Any]:
    """The model's spec for workers, after any download."""
    config = config or context.config
    source = source_of(config)
    if source.kind == "hub":
        wanted = {"repo": config.model, "revision": config.revision, **_files(config)}
        wanted |= {"listing": _listing(context, config), "preprocessor": config.inputs is not None}
        wanted["weights"] = weights and not config.no_weights
        # A small config can come with files of any size.
        wanted["max_bytes"] = config.max_parameters and 8 * config.max_parameters + _ROOM_FOR_TOKENIZERS
        source = Source("folder", context.shared.once(["download", wanted], lambda: _download(context, wanted)))
    return _spec(config, source)


def _files_fingerprint(context: Context, source: Source, files: dict[str, Any]) -> str:
    wanted = {"folder": source.location, **files}
    found = context.shared.once(["folder", wanted], lambda: context.ask((), "sources.fingerprint", **wanted))
    return found["fingerprint"]


def _download(context: Context, wanted: dict[str, Any]) -> str:
    context.enter("download")
    with context.worker(_HUB_IMPORTS) as worker, contextlib.ExitStack() as stack:
        if context.config.delete_cache:
            stack.enter_context(
                context.shared.downloads.recording(wanted["repo"], Path(wanted["listing"]["cache_folder"]))
            )
            stack.callback(worker.close)  # So that it writes nothing after the recording ends.
        return worker.call("sources.download", patient=True, **wanted)["folder"]


def _listing(context: Context, config: Config) -> Message:
    wanted = {"repo": config.model, "revision": config.revision}
    return context.shared.once(
        ["hub", wanted], lambda: context.ask(_HUB_IMPORTS, "sources.look_up", patient=True, **wanted)
    )


def _files(config: Config) -> dict[str, Any]:
    return {"weights": not config.no_weights, "code": config.trust_remote_code}


def _path(inputs: str) -> Path:
    return Path(inputs).expanduser().resolve()


def _spec(config: Config, source: Source) -> dict[str, Any]:
    shapes = config.scenario.input_shapes
    spec = ModelSpec(
        source, config.task, config.no_weights, config.trust_remote_code, config.seed, config.forward_kwargs, shapes
    )
    spec.adapter = config.backend.adapter
    spec.recipe = config.recipe if source.kind == "builtin" else None
    if config.inputs is not None:
        path = str(_path(config.inputs))
        spec.examples = {"path": path, "max_examples": config.max_examples, "own_lengths": config.own_lengths}
    return dataclasses.asdict(spec)
