"""What a job needs before it is timed: inputs, the reference's answers, and the converted model. All are cached."""

import dataclasses
import functools
import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.backends import make_backend
from runner.backends.base import TORCH_IMPORTS, Converts
from runner.errors import JobError, Unsupported
from runner.extras import missing_extra
from runner.files import digest, file_digest
from runner.jobs import identify
from runner.jobs.cache import Entry
from runner.jobs.context import Context
from runner.jobs.pool import Imports
from runner.measure.cores import Placement
from runner.scenarios import make_scenario


@dataclass
class Prepared:
    spec: dict[str, Any]
    fingerprint: str
    placement: Placement
    # Holds the inputs and the reference; its facts describe the model.
    entry: Entry

    def imports(self, needed: Imports) -> Imports:
        """A backend that builds the PyTorch model also gets that model's module imported once a sweep."""
        module = self.entry.facts["module"]
        builds = needed == (TORCH_IMPORTS,) and module.startswith("transformers.models.")
        return (*needed, (module,)) if builds else needed


def check_backend(context: Context, options: dict[str, Any], placement: Placement, python: str | None = None) -> None:
    """Raises Unsupported before anything is downloaded or loaded."""
    backend = make_backend(options)
    if backend.extra and python is None and (remedy := missing_extra(backend.extra)):
        raise Unsupported(f"backend={options['name']} {remedy}")
    make_scenario(context.scenario).admit(backend)
    wanted: dict[str, Any] = {"backend": options, "placement": dataclasses.asdict(placement)}

    def ask() -> object:
        with context.worker((backend.imports,), python=python, forkable=backend.forkable) as worker:
            return worker.call("timing.check_backend", **wanted)

    context.shared.once(["backend", wanted, python], ask)


def check_limits(context: Context) -> None:
    """Raises Unsupported if the model cannot take the job's shapes. Needs the model's config, but no weights."""
    wanted: dict[str, Any] = {"spec": identify.fetch(context, weights=False), "scenario": context.scenario}
    context.shared.once(["limits", wanted], lambda: context.ask((TORCH_IMPORTS,), "prepare.check_limits", **wanted))


def prepare(context: Context, fingerprint: str, placement: Placement) -> Prepared:
    config, spec = context.config, identify.fetch(context)
    context.enter("load")
    key = [
        _model_key(spec, fingerprint),
        spec["shapes"],
        config.scenario.kind,
        make_scenario(context.scenario).reference_options(),
        config.check,
        identify.versions(context, None),
    ]

    def build(folder: Path) -> dict[str, Any]:
        return context.ask(
            (TORCH_IMPORTS,),
            "prepare.reference",
            spec=spec,
            scenario=context.scenario,
            placement=dataclasses.asdict(placement),
            check=config.check,
            folder=str(folder),
        )

    shapes = " ".join(f"{name}={size}" for name, size in spec["shapes"].items() if size)
    return Prepared(spec, fingerprint, placement, _use(context, "references", key, f"{config.model} {shapes}", build))


def convert(context: Context, prepared: Prepared, options: dict[str, Any], python: str | None = None) -> Entry | None:
    """One export serves all shapes. Where the model or the exporter fixes a size, the job gets one of its own."""
    backend = make_backend(options)
    if not isinstance(backend, Converts):
        return None
    context.enter("export")
    scenario = make_scenario(context.scenario)
    key = [
        _model_key(prepared.spec, prepared.fingerprint),
        options["runtime"],
        backend.export_options(),
        scenario.export_options(backend),
        _code_digest(Path(inspect.getfile(type(backend)))),
        identify.versions(context, options["runtime"], python),
    ]

    def export(shapes: dict[str, list[int]] | None) -> Entry:
        def build(folder: Path) -> dict[str, Any]:
            return context.ask(
                (TORCH_IMPORTS, backend.export_imports),
                "prepare.export",
                python=python,
                spec=prepared.spec,
                backend=options,
                scenario=context.scenario,
                placement=dataclasses.asdict(prepared.placement),
                exact=shapes is not None,
                folder=str(folder),
            )

        return _use(context, "exports", [key, shapes], f"{context.config.model} for {options['runtime']}", build)

    if not scenario.exports_exact_shapes:
        return export(None)
    needed = prepared.entry.facts["inputs"]
    refused = context.shared.once("exports that failed for general shapes", set[str])
    if prepared.spec["source"]["kind"] != "function" and digest(key) not in refused:
        try:
            if _serves(general := export(None), needed):
                return general
        except JobError as error:
            if error.status not in ("failed", "unsupported"):
                raise
            refused.add(digest(key))
    return export(needed)


def _serves(export: Entry, needed: dict[str, list[int]]) -> bool:
    return all(
        taken in (None, size)
        for name, shape in export.facts["input_shapes"].items()
        for taken, size in zip(shape, needed.get(name, ()), strict=False)
    )


def _use(context: Context, kind: str, key: object, label: str, build: Any) -> Entry:
    return context.held.enter_context(context.shared.cache(context.config).use(kind, key, label, build, context.tick))


def _model_key(spec: dict[str, Any], fingerprint: str) -> list[object]:
    """By content and not by path, so a copy of a model shares its entries."""
    package = Path(__file__).parent.parent
    code = [_code_digest(package / part / "__init__.py") for part in ("models", "scenarios", "worker")]
    return [fingerprint, {key: value for key, value in spec.items() if key not in ("source", "shapes")}, code]


@functools.cache
def _code_digest(module: Path) -> str:
    """Our own code is a library too, and it changes between releases for those who work on it."""
    files = sorted(module.parent.rglob("*.py")) if module.name == "__init__.py" else [module]
    return digest([file_digest(file) for file in files])
