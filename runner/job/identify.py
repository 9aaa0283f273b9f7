"""Which weights, examples and library versions a job would run with, and getting the model's files."""

import contextlib
import functools
from dataclasses import replace
from pathlib import Path

from runner import __version__
from runner.backends import backend_class
from runner.backends.base import Backend
from runner.errors import JobError, UsageError
from runner.files import digest
from runner.job.context import Context
from runner.job.job import NamedModel
from runner.job.results import Fingerprints
from runner.job.worker.prepare import FingerprintFunction
from runner.job.worker.sources import Download, FingerprintFiles, LookUp, Versions
from runner.models.builtin import CATALOGUE
from runner.models.data.arrivals import read_arrivals
from runner.models.data.survey import examples_fingerprint
from runner.models.layout import adapter_base
from runner.models.source import ModelSpec, Source, parse_source
from runner.models.weights import WantedFiles, is_adapter_alone
from runner.schema.groups import BackendOptions
from runner.status import Stage

# These make the model and the reference, whatever the backend.
_PACKAGES = ("torch", "transformers", "numpy", "timm", "torchvision", "sentence-transformers", "peft")
_ROOM_FOR_TOKENIZERS = 64 * 2**20


def versions(context: Context, options: BackendOptions | None, python: str | None = None) -> dict[str, str]:
    kind = backend_class(options.runtime) if options else Backend
    has_programs = kind.program_versions is not Backend.program_versions
    request = Versions([*_PACKAGES, *kind.packages], options if has_programs else None)
    return {"runner": __version__, **context.ask_once(request, python)}


def tokenizer_fingerprint(context: Context, spec: ModelSpec) -> str | None:
    if spec.source.kind != "folder":
        return None
    wanted = WantedFiles(weights=False, code=spec.trust_remote_code, preprocessor=True)
    return context.ask_once(FingerprintFiles(Path(spec.source.location), wanted))


def fingerprints(context: Context) -> Fingerprints:
    job = context.job
    subject = fingerprint(context, job.subject.model)
    named = {"reference": job.reference, "baseline_model": job.baseline_model}
    others = {key: fingerprint(context, model) for key, model in named.items() if model}
    if job.traffic and (file := job.traffic.arrivals_file):
        others["arrivals"] = digest(read_arrivals(Path(file).expanduser()))
    return Fingerprints(subject, others | input_fingerprints(context, job.original.spec))


def input_fingerprints(context: Context, spec: ModelSpec) -> dict[str, str]:
    """Of the user's examples, and of the preprocessor that they go through."""
    if spec.examples is None:
        return {}
    path, columns = Path(spec.examples["path"]), context.job.columns
    found = {"inputs": context.sweep.once(["inputs", path, columns], lambda: examples_fingerprint(path, columns))}
    if preprocessor := tokenizer_fingerprint(context, spec):
        found["preprocessor"] = preprocessor
    return found


def fingerprint(context: Context, model: NamedModel) -> str:
    """Changes when the weights do. No weights are downloaded for it."""
    files = _fingerprint_without_base(context, model)
    base = _base_of(context, model)
    if base is None:
        return files
    preprocessor = input_fingerprints(context, base.spec).get("preprocessor")
    return digest([files, _fingerprint_without_base(context, base), preprocessor])


def _fingerprint_without_base(context: Context, model: NamedModel) -> str:
    spec, source = model.spec, model.spec.source
    if source.kind == "builtin":
        return digest(spec.recipe or CATALOGUE[source.location])
    if source.kind == "hub":
        return context.ask_once(LookUp(model.name, model.revision)).commit
    if source.kind == "function":
        return context.ask_once(FingerprintFunction(replace(spec, adapter=None)))
    wanted = WantedFiles(weights=not spec.no_weights, code=spec.trust_remote_code)
    return context.ask_once(FingerprintFiles(Path(source.location), wanted))


def fetch(context: Context, model: NamedModel, *, weights: bool = True, preprocessor: bool = False) -> ModelSpec:
    """The model's spec for workers, after any download. Its preprocessor is also fetched where the job needs it."""
    download = functools.partial(_download, context, weights=weights, preprocessor=preprocessor)
    spec, base = download(model), _base_of(context, model)
    return replace(spec, base=download(base).source.location) if base else spec


def _base_of(context: Context, model: NamedModel) -> NamedModel | None:
    """The model that an adapter was trained on, where the adapter comes without its weights."""
    source = model.spec.source
    if source.kind == "hub":
        names = context.ask_once(LookUp(model.name, model.revision)).files
    else:
        names = [file.name for file in Path(source.location).glob("*")] if source.kind == "folder" else []
    if not is_adapter_alone(names):
        return None
    folder = Path(_download(context, model, weights=False).source.location)
    name, revision = adapter_base(folder)
    try:
        # An adapter from the Hub must not name this machine's files. A local one's base may lie beside it.
        beside = source.kind == "folder" and not Path(name).exists() and (folder.parent / name).exists()
        found = parse_source(str(folder.parent / name) if beside else name, "base_model_name_or_path")
    except UsageError as error:
        raise JobError(f"In the adapter's adapter_config.json, {error}") from error
    if found.kind not in (("hub",) if source.kind == "hub" else ("hub", "folder")):
        raise JobError(f"The adapter's base, {name}, is no Hub model. Download the adapter, and name its base there.")
    return NamedModel(name, revision, replace(model.spec, source=found))


def _download(context: Context, model: NamedModel, *, weights: bool, preprocessor: bool = False) -> ModelSpec:
    spec, most = model.spec, context.job.max_parameters
    if spec.source.kind != "hub":
        return spec
    listing = context.ask_once(LookUp(model.name, model.revision))
    backends = [backend_class(variant.backend.runtime) for variant in context.job.variants]
    tokenizer = spec.examples is not None or any(backend.needs_tokenizer for backend in backends)
    wanted = WantedFiles(weights and not spec.no_weights, spec.trust_remote_code, tokenizer or preprocessor)
    # A small config can come with files of any size.
    max_bytes = 8 * most + _ROOM_FOR_TOKENIZERS if most else None
    request = Download(model.name, model.revision, listing, wanted, max_bytes)

    def download() -> Path:
        context.enter(Stage.DOWNLOAD)
        recording = context.sweep.downloads.recording(model.name, Path(listing.cache_folder))
        with recording if context.job.delete_downloads else contextlib.nullcontext():
            return context.launcher.ask(request)

    return replace(spec, source=Source("folder", str(context.sweep.once(request, download))))
