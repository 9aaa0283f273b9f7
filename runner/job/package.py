"""Fills a folder with a job's model and all that it needs to run elsewhere, and tries the result."""

from dataclasses import dataclass, replace
from pathlib import Path

from runner.backends import make_backend
from runner.backends.base import APPROXIMATES, RunContext, Shipped
from runner.codec import JsonObject
from runner.files import writing
from runner.job import identify
from runner.job.context import Context
from runner.job.job import Variant
from runner.job.model_process import ModelProcess
from runner.job.prepare import with_examples
from runner.job.results import what_ran
from runner.job.shipping.interface import CheckHonoured, WriteInterface
from runner.job.shipping.measured import AnswerRecords, ExpectOutputs
from runner.job.shipping.script import write_code, write_requirements
from runner.job.shipping.trial import PlanTrial, RunScript, Tried, judge_trial
from runner.job.worker.checking import NameOutputs
from runner.machine.cores import Placement
from runner.models.checks.answers import TOLERANCES, default_tolerance
from runner.models.prompts import PromptFacts
from runner.models.source import GRAPHS, public_name
from runner.models.tasks import EMBEDDING
from runner.pipeline.service import Service
from runner.pipeline.settings import EXACT_FOLDER, RuntimeSettings, Settings
from runner.schema.load import LoadOptions

# A wrong prompt or setting shows within this many tokens.
_TRIED_TOKENS = 32
# With this many texts at hand, next to no padding is left.
_SORTED_RECORDS = 1024
# What a folder's self-check allows. docs/performance.md has the measurements that these rest on.
_COARSEST_OUTPUTS = 0.2
_EXACT_TOKENS, _COARSE_TOKENS = 0.05, 1.0


@dataclass(frozen=True)
class Serving:
    """How the model was measured."""

    batch_size: int
    under_load: bool
    # What that changed of the model's own generation config.
    changes: JsonObject
    replicas: int = 1
    max_wait_ms: float = 0.0
    max_p95_ms: float | None = None
    # Whether a limit on the time of one call was promised.
    has_time_limit: bool = False

    @classmethod
    def of_traffic(cls, traffic: LoadOptions, changes: JsonObject) -> "Serving":
        return cls(traffic.max_batch_size, True, changes, traffic.replicas, traffic.max_wait_ms, traffic.max_p95_ms)


def shipped_as(variant: Variant, context: RunContext, *, generates: bool) -> Shipped | None:
    assert context.placement is not None
    backend = make_backend(variant.backend)
    backend.run_context = replace(context, spec=variant.model.spec)
    return backend.shipped(context.placement, generates=generates)


def write_package(context: Context, model: ModelProcess, folder: Path, serving: Serving) -> Shipped | None:
    """It has a predict.py if its backend can be shipped."""
    built, entry, generates = model.built, model.prepared.entry, context.scenario.generates
    place: Placement = built.places[0]
    run_context = RunContext(place, files=built.files.folder if built.files else None)
    run_context.prompts = PromptFacts(rows=serving.batch_size, concurrent=serving.under_load)
    shipped = shipped_as(built.variant, run_context, generates=generates)
    taken = built.files.facts.export.input_shapes if built.files and not generates else {}
    with writing(folder):
        if built.files:
            built.files.copy_to(folder)
        if built.redo:
            built.stages[0].copy_to(folder / EXACT_FOLDER)
        context.pause_last()
        spec = identify.fetch(context, context.job.original, preprocessor=True)
        changes = serving.changes if generates else None
        length = taken.get("input_ids", [None])[-1]
        interface = context.launcher.ask(
            WriteInterface(spec, entry.facts, folder, entry.folder, changes, length, with_weights=built.files is None)
        )
        if shipped is None:
            write_requirements(folder, [*make_backend(built.variant.backend).packages, "torch", "transformers"])
            return None
        if (generation := interface.settings.generation) and generation.needs:
            context.ask_once(CheckHonoured(shipped.runtime, generation))
        in_batches = interface.settings.reader.decoder_start or make_backend(built.variant.backend).batches_requests
        module, _, name = shipped.runtime.partition(":")
        runtime = replace(
            interface.settings.runtime,
            name=name,
            threads=place.threads,
            options=shipped.settings,
            batch_size=1 if generates and not in_batches else serving.batch_size,
            fixed_batch_size=None if generates else built.fixed_batch_size,
            outputs=[] if generates else model.call(NameOutputs())[0],
        )
        if context.job.scenario.kind == "pipeline":
            runtime = _as_timed(replace(interface.settings, runtime=runtime), model, serving)
        replace(interface.settings, runtime=runtime).save(folder)
        write_requirements(folder, [*interface.packages, *shipped.packages])
        model.call(ExpectOutputs(folder, _self_check_tolerance(model, generates=generates)))[0].save(folder)
        write_code(folder, module)
        # The server gives a runtime that generates one prompt for each call that it takes at once.
        most, original = 1 if generates else serving.batch_size, context.job.original
        title = public_name(original.name, original.spec.source.kind)
        Service(title, serving.replicas, most, serving.max_wait_ms, serving.max_p95_ms).save(folder)
    return shipped


def try_package(context: Context, model: ModelProcess, folder: Path, serving: Serving, shipped: Shipped) -> Tried:
    """Raises JobError unless its predict.py answers as `model` does, and reads its inputs as the library does."""
    job, facts, settings = context.job, model.prepared.entry.facts, Settings.load(folder)
    spec = with_examples(context, identify.fetch(context, job.original, preprocessor=True))
    new_tokens = min(getattr(job.scenario, "new_tokens", 0), _TRIED_TOKENS) if settings.generation else None
    has_original = spec.source.kind not in (*GRAPHS, "function") and not facts.is_quantized
    context.pause_last()
    trial = context.launcher.ask(PlanTrial(spec, folder, has_original, serving.changes, new_tokens))
    measured = model.call(AnswerRecords(folder, trial.records, new_tokens))[0]
    model.stop()
    printed = context.launcher.ask(RunScript(folder, trial.records, new_tokens, shipped.variables))
    return replace(judge_trial(trial, measured, printed, settings, is_exact=_is_exact(model)), new_tokens=new_tokens)


def _as_timed(settings: Settings, model: ModelProcess, serving: Serving) -> RuntimeSettings:
    ran, kind = model.loaded.runtime.details, settings.decoder.kind
    # Outputs for each token and each word of the vocabulary, or each hidden unit, are too large to keep for long.
    is_small = kind not in ("outputs", "masks", "embedding") or EMBEDDING in settings.runtime.outputs
    sorts_more = settings.reader.kind == "texts" and is_small and serving.batch_size > 1 and not serving.has_time_limit
    return replace(
        settings.runtime,
        sorted_records=_SORTED_RECORDS if sorts_more else 0,
        batch_tokens=ran.get("batch_tokens"),
        streams=ran["streams"],
        redo_margin=model.built.redo.margin if model.built.redo else None,
    )


def tolerance_of(model: ModelProcess) -> float:
    return default_tolerance(what_ran(model.built, model.loaded))


def _is_exact(model: ModelProcess) -> bool:
    return tolerance_of(model) <= TOLERANCES["float32"] and APPROXIMATES not in model.loaded.runtime.details


def _self_check_tolerance(model: ModelProcess, *, generates: bool) -> float:
    """Another CPU rounds otherwise, which changes int8's outputs by far less than an overflow does."""
    if generates:
        return _EXACT_TOKENS if _is_exact(model) else _COARSE_TOKENS
    return min(tolerance_of(model), _COARSEST_OUTPUTS)
