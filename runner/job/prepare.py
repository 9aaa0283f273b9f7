"""The first step of a job: its inputs and the reference's answers, which are cached."""

import functools
import itertools
from dataclasses import replace
from pathlib import Path

from runner.codec import encode
from runner.errors import Unsupported
from runner.files import digest, file_digest, writing
from runner.job import identify
from runner.job.context import Context
from runner.job.job import Job, NamedModel
from runner.job.results import Prepared
from runner.job.scenarios import make_scenario
from runner.job.worker.prepare import (
    CanGenerate,
    CheckLimits,
    CountParameters,
    GraphInputs,
    ModelFacts,
    ReadGraph,
    Reference,
)
from runner.machine.cores import Placement
from runner.machine.host import cpu_name
from runner.models.data.sampling import sample_examples
from runner.models.source import GRAPHS, ModelSpec
from runner.models.tasks import EMBEDDING
from runner.schema.groups import InputShapes
from runner.schema.load import AUTO, LoadOptions


def prepare(context: Context, placement: Placement, model: NamedModel, part: slice | None = None) -> Prepared:
    """With a `part` of the examples in place of the job's own, it makes only their inputs."""
    job, stage = context.job, context.stage
    check = job.check and part is None
    part = part or slice(job.used_examples)
    # Under load, the user's examples are prepared just as they are for one call at a time.
    kind = job.traffic.request if job.traffic and model.spec.examples else job.scenario.kind
    spec = identify.fetch(context, model)
    context.enter(stage)  # A download has a stage of its own.
    key = [
        model_key(identify.fingerprint(context, model), spec),
        vars(spec.shapes),
        identify.input_fingerprints(context, model.spec),
        # The time of preprocessing is stored too, and belongs to one processor.
        spec.examples and [{**spec.examples, "path": None}, vars(job.columns), cpu_name(), part.start, part.stop],
        kind,
        context.scenario.reference_options(),
        check,
        identify.versions(context, None),
    ]

    def write(folder: Path) -> ModelFacts:
        if spec.source.kind in GRAPHS:
            return context.launcher.ask(GraphInputs(spec, job.scenario, folder))
        known = _known_outputs(context, model, spec)
        return context.launcher.ask(
            Reference(with_examples(context, spec, part), job.scenario, folder, placement, check, known)
        )

    shapes = " ".join(f"{name}={size}" for name, size in vars(spec.shapes).items() if size)
    return Prepared(placement, context.cached("references", key, f"{model.name} {shapes}", ModelFacts, write))


def _known_outputs(context: Context, model: NamedModel, spec: ModelSpec) -> Path | None:
    if context.sweep.known_outputs is None or not spec.examples:
        return None
    key = [
        model_key(identify.fingerprint(context, model), spec),
        identify.versions(context, None),
        context.job.launch.env,
    ]
    with writing(folder := context.sweep.known_outputs / digest(key)):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def settle_request(context: Context) -> None:
    """Under load, finds out whether `request=auto` generates. Needs the model's config, but no weights."""
    job, options = context.job, context.job.traffic
    if options is None or options.request != AUTO:
        return
    generates = False
    if job.original.spec.source.kind not in (*GRAPHS, "function"):
        stage = context.stage
        generates = context.ask_once(CanGenerate(identify.fetch(context, job.original, weights=False)))
        context.enter(stage)
    idle = {}
    if not generates:
        for name, needed in options.of_generation().items():
            if getattr(options, name) != getattr(LoadOptions, name):
                idle[f"scenario.{name}"] = needed
    elif job.original.spec.forward_kwargs:
        idle["forward_kwargs"] = "scenario.request=inference"
    options = replace(options, request="generation" if generates else "inference")
    context.job = replace(job, scenario=options, idle_options=job.idle_options | idle)
    context.scenario = make_scenario(options)


def fit_to_graph(context: Context) -> Job:
    """The job, with the `reference` of a converted model made to take and give what the graph does."""
    job, source = context.job, context.job.subject.model.spec.source
    if source.kind not in GRAPHS or job.reference is None or context.scenario.generates:
        return job
    ports, spec = context.ask_once(ReadGraph(source)), job.reference.spec
    if EMBEDDING not in ports.outputs and len(next(iter(ports.outputs.values()), ())) == 3:
        spec = replace(spec, pools=False)
    length = ports.inputs.get("input_ids", [None])[-1]
    is_open = (
        spec.examples["own_lengths"] if spec.examples else spec.shapes.sequence_length == InputShapes.sequence_length
    )
    if length and is_open:
        examples = spec.examples and {**spec.examples, "own_lengths": False}
        spec = replace(spec, shapes=replace(spec.shapes, sequence_length=length), examples=examples)
    reference, baseline = replace(job.reference, spec=spec), job.baseline
    if baseline and baseline.model is job.reference:
        baseline = replace(baseline, model=reference)
    return replace(job, reference=reference, baseline=baseline)


def check_limits(context: Context) -> None:
    """Raises Unsupported if the model cannot take the job's shapes. Needs the model's config, but no weights."""
    spec, scenario = identify.fetch(context, context.job.original, weights=False), context.job.scenario

    def ask() -> None:
        context.launcher.ask(CheckLimits(with_examples(context, spec, slice(spec.shapes.batch_size)), scenario))

    if spec.source.kind not in GRAPHS:
        context.sweep.once(CheckLimits(spec, scenario), ask)


def check_size(context: Context) -> None:
    """Raises Unsupported beyond `max_parameters`. Needs the models' configs, but no weights."""
    if (most := context.job.max_parameters) is None:
        return
    for model in context.job.models:
        spec = identify.fetch(context, model, weights=False)
        if spec.source.kind in GRAPHS:
            file = Path(spec.source.location)
            # A converted model does not tell, so we count its files, at four bytes a parameter.
            count = sum(path.stat().st_size for path in file.parent.iterdir() if path.name.startswith(file.stem)) // 4
        else:
            count = context.ask_once(CountParameters(spec))
        if count > most:
            raise Unsupported(f"{model.name} has {count:,} parameters, and the limit is {most:,}. Use a smaller model.")


def with_examples(context: Context, spec: ModelSpec, part: slice | None = None) -> ModelSpec:
    """Only the parent reads users' files. It leaves the examples in a file that a worker reads without a library."""
    if (options := spec.examples) is None:
        return spec
    part = part or slice(context.job.used_examples)
    folder = context.scratch("examples")
    examples = sample_examples(Path(options["path"]), context.job.columns, options["max_examples"], spec.seed, folder)
    file = folder / "examples.jsonl"
    with writing(file), file.open("w") as lines:
        lines.writelines(f"{encode(example)}\n" for example in itertools.islice(examples, part.start, part.stop))
    return replace(spec, examples={**options, "chosen": str(file)})


def model_key(fingerprint: str, spec: ModelSpec) -> list[object]:
    """For the cache. It goes by content and not by path, so a copy of a model shares its entries."""
    package = Path(__file__).parent.parent
    parts = ("models", "pipeline", "job/scenarios", "job/worker")
    code = [code_digest(package / part / "__init__.py") for part in parts]
    settings = {key: value for key, value in vars(spec).items() if key not in ("source", "shapes", "examples", "base")}
    return [fingerprint, settings, code]


@functools.cache
def code_digest(module: Path) -> str:
    """Our own code is a library too, and it changes between releases for those who work on it."""
    files = sorted(module.parent.rglob("*.py")) if module.name == "__init__.py" else [module]
    return digest([file_digest(file) for file in files])
