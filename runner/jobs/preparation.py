"""What a job needs before its model is converted: the inputs and the reference's answers, which are cached."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.backends import make_backend
from runner.backends.base import TORCH_IMPORTS, Adopts, Refines
from runner.errors import Unsupported
from runner.extras import missing_extra
from runner.files import digest, file_digest
from runner.jobs import identify
from runner.jobs.cache import Entry
from runner.jobs.context import Context
from runner.machine.cores import Placement, share_out
from runner.models.source import GRAPHS, parse_source
from runner.processes.pool import Imports
from runner.scenarios import make_scenario

_GRAPH_IMPORTS = (("runner.models.graph_inputs",),)


@dataclass
class Subject:
    """A model, as workers and the cache know it."""

    spec: dict[str, Any]
    fingerprint: str

    def key(self) -> list[object]:
        """By content and not by path, so a copy of a model shares its entries."""
        package = Path(__file__).parent.parent
        code = [
            code_digest(package / part / "__init__.py") for part in ("checks", "data", "models", "scenarios", "worker")
        ]
        settings = {key: value for key, value in self.spec.items() if key not in ("source", "shapes", "examples")}
        return [self.fingerprint, settings, code]


@dataclass
class Prepared:
    # The job's model, and the one that gave the reference. They differ only where `reference` is set.
    subject: Subject
    original: Subject
    placement: Placement
    # Holds the inputs and the reference; its facts describe the original.
    entry: Entry

    def imports(self, needed: Imports) -> Imports:
        """A backend that builds the PyTorch model also gets that model's module imported once a sweep."""
        module = self.entry.facts["module"]
        builds = needed[:1] == (TORCH_IMPORTS,) and len(needed) == 1 and module.startswith("transformers.models.")
        return (*needed, (module,)) if builds else needed


def check_backend(
    context: Context, options: dict[str, Any], placement: Placement, python: str | None = None, model: str | None = None
) -> None:
    """Raises Unsupported before anything is downloaded or loaded."""
    backend = make_backend(options)
    if (extra := backend.extra()) and python is None and (remedy := missing_extra(extra)):
        raise Unsupported(f"backend={options['name']} {remedy}")
    kind = parse_source(model).kind if model else None
    if kind in GRAPHS and not (isinstance(backend, Adopts) and kind in backend.formats):
        runs = "onnxruntime or openvino" if kind == "onnx" else "openvino"
        raise Unsupported(f"{options['name']} cannot run a model that is converted already. That needs {runs}.")
    scenario = make_scenario(context.scenario)
    scenario.admit(backend)
    backend.admit(generates=scenario.generates, dynamic=scenario.dynamic)
    if options["quantization"] != "none" and not isinstance(backend, Refines):
        raise Unsupported(f"backend={options['name']} does not quantise. Use backend.quantization=none.")
    # The last rank has the highest GPU.
    wanted: dict[str, Any] = {"backend": options, "placement": dataclasses.asdict(_shared_out(context, placement)[-1])}

    def ask() -> object:
        with context.worker((backend.imports,), python=python, forkable=backend.forkable) as worker:
            return worker.call("timing.check_backend", **wanted)

    context.shared.once(["backend", wanted, python], ask)


def places_of(context: Context, placement: Placement, options: dict[str, Any]) -> list[Placement]:
    """One for each rank."""
    places = _shared_out(context, placement)
    if placement.gpu is None:
        return places
    uuids = context.shared.once("CUDA devices", lambda: context.ask((), "timing.cuda_devices"))["uuids"]
    # Another node's GPUs are not known here.
    for place in places[: context.config.ranks()[0]]:
        numbers = (place.gpus or range(len(uuids))) if options.get("device_map") else [place.gpu]
        place.gpu_uuids = [name for number, name in enumerate(uuids) if number in numbers]
    return places


def _shared_out(context: Context, placement: Placement) -> list[Placement]:
    per_node, nodes = context.config.ranks()
    if per_node * nodes == 1:
        return [dataclasses.replace(placement)]
    return share_out(placement, per_node, nodes, context.config.hardware.threads)


def check_limits(context: Context) -> None:
    """Raises Unsupported if the model cannot take the job's shapes. Needs the model's config, but no weights."""
    spec = identify.fetch(context, identify.original(context.config), weights=False)
    wanted: dict[str, Any] = {"spec": spec, "scenario": context.scenario}
    if spec["source"]["kind"] not in GRAPHS:
        context.shared.once(["limits", wanted], lambda: context.ask((TORCH_IMPORTS,), "prepare.check_limits", **wanted))


def check_size(context: Context) -> None:
    """Raises Unsupported beyond `max_parameters`. Needs the models' configs, but no weights."""
    if (most := context.config.max_parameters) is None:
        return
    for config in (context.config, identify.original(context.config)):
        spec = identify.fetch(context, config, weights=False)
        if spec["source"]["kind"] in GRAPHS:
            file = Path(spec["source"]["location"])
            # A converted model does not tell, so its files stand in, at four bytes each.
            count = sum(path.stat().st_size for path in file.parent.iterdir() if path.name.startswith(file.stem)) // 4
        else:
            ask = functools.partial(context.ask, (TORCH_IMPORTS,), "prepare.count_parameters", spec=spec)
            count = context.shared.once(["parameters", spec], ask)["count"]
        if count > most:
            raise Unsupported(
                f"{config.model} has {count:,} parameters, and the limit is {most:,}. Use a smaller model."
            )


def prepare(context: Context, fingerprint: str, placement: Placement) -> Prepared:
    config, others = context.config, identify.other_fingerprints(context)
    subject = original = Subject(identify.fetch(context), fingerprint)
    if config.reference is not None:
        original = Subject(identify.fetch(context, identify.original(config)), others["reference"])
    context.enter("load")
    spec = original.spec
    key = [
        original.key(),
        spec["shapes"],
        others,
        (spec["examples"] or {}) | {"path": None},
        config.scenario.kind,
        make_scenario(context.scenario).reference_options(),
        config.check,
        identify.versions(context, None),
    ]

    def build(folder: Path) -> dict[str, Any]:
        wanted: dict[str, Any] = {"spec": spec, "scenario": context.scenario, "folder": str(folder)}
        if spec["source"]["kind"] in GRAPHS:
            return context.ask(_GRAPH_IMPORTS, "graphs.inputs", **wanted)
        place = dataclasses.asdict(placement)
        return context.ask((TORCH_IMPORTS,), "prepare.reference", placement=place, check=config.check, **wanted)

    shapes = " ".join(f"{name}={size}" for name, size in spec["shapes"].items() if size)
    return Prepared(subject, original, placement, use(context, "references", key, f"{config.model} {shapes}", build))


def use(context: Context, kind: str, key: object, label: str, build: Callable[[Path], dict[str, Any]]) -> Entry:
    return context.held.enter_context(context.shared.cache(context.config).use(kind, key, label, build, context.tick))


@functools.cache
def code_digest(module: Path) -> str:
    """Our own code is a library too, and it changes between releases for those who work on it."""
    files = sorted(module.parent.rglob("*.py")) if module.name == "__init__.py" else [module]
    return digest([file_digest(file) for file in files])
