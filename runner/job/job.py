"""A job as a typed value. `resolve` is the last function that reads the config."""

import dataclasses
import re
from dataclasses import dataclass
from pathlib import Path

from runner.codec import decode
from runner.job.cache import cache_root
from runner.job.scenarios import scenario_class
from runner.machine.processes.launcher import LaunchSettings
from runner.models.data.survey import survey
from runner.models.source import ModelSpec, source_of
from runner.schema.examples import Columns
from runner.schema.groups import BackendOptions, QuantizingOptions, ScenarioOptions
from runner.schema.hardware import HardwareOptions
from runner.schema.launchers import ProcessOptions
from runner.schema.load import LoadOptions
from runner.schema.pipeline import PipelineOptions
from runner.schema.root import Config
from runner.schema.units import parse_size

_ROW_NUMBERS = re.compile(r"(.*_)?(id|idx|index|uid|uuid)|unnamed.*|__index.*")


@dataclass(frozen=True)
class NamedModel:
    """A model as the user named it. One from the Hub has not been downloaded yet."""

    name: str
    revision: str | None
    spec: ModelSpec


@dataclass(frozen=True)
class Variant:
    """What is timed: a model on a backend, in this Python or another."""

    model: NamedModel
    backend: BackendOptions
    python: str | None = None
    is_baseline: bool = False


@dataclass(frozen=True)
class Job:
    subject: Variant
    # None for a job that has no baseline, or is its own. `baseline_name` tells those apart.
    baseline: Variant | None
    baseline_name: str
    # Set if the baseline runs another model than the job's original.
    baseline_model: NamedModel | None
    fail_over: float | None
    # The original of a model that is converted or quantised already.
    reference: NamedModel | None
    columns: Columns
    # Those of the examples' columns that go unused, although the user chose none and they may matter.
    unused_columns: list[str]
    # Rows of `inputs` that were skipped.
    blank_examples: int
    scenario: ScenarioOptions
    hardware: HardwareOptions
    launch: LaunchSettings
    check: bool
    tolerance: float | None
    save_model: bool
    profile: str | None
    max_parameters: int | None
    delete_downloads: bool
    cache: Path
    # Each option that is set but does nothing in this job, with what it needs.
    idle_options: dict[str, str]
    # How many of the examples are used, from the first on, where not all are; and those that only calibrate.
    used_examples: int | None = None
    held_out: slice | None = None

    @property
    def original(self) -> NamedModel:
        """The model that gives the inputs and the right answers."""
        return self.reference or self.subject.model

    @property
    def traffic(self) -> LoadOptions | None:
        return self.scenario if isinstance(self.scenario, LoadOptions) else None

    @property
    def variants(self) -> list[Variant]:
        return [self.subject, self.baseline] if self.baseline else [self.subject]

    @property
    def models(self) -> list[NamedModel]:
        return [model for model in (self.subject.model, self.reference, self.baseline_model) if model]


def resolve(config: Config) -> Job:
    """Raises UsageError if a model's files have gone since the config was checked."""
    model, reference, baseline = _model(config), None, None
    if config.reference is not None:
        reference = _other_model(config, config.reference)
    if config.baseline_backend is not None:
        options = decode(BackendOptions, config.baseline_backend)
        theirs = _other_model(config, config.baseline_model) if config.baseline_model else reference or model
        baseline = Variant(theirs, options, config.baseline_python, is_baseline=True)
    used, held_out = _split(config)
    return Job(
        subject=Variant(model, config.backend),
        baseline=baseline,
        baseline_name=config.baseline,
        baseline_model=baseline.model if baseline and config.baseline_model else None,
        fail_over=config.fail_over,
        reference=reference,
        columns=config.columns,
        unused_columns=_unused_columns(config),
        blank_examples=survey(Path(config.inputs).expanduser(), config.columns).blank if config.inputs else 0,
        scenario=config.scenario,
        hardware=config.hardware,
        launch=_launch(config),
        check=config.check,
        tolerance=config.tolerance,
        save_model=config.save_model,
        profile=config.profile,
        max_parameters=config.max_parameters,
        delete_downloads=config.delete_cache,
        cache=cache_root(config.cache_dir),
        idle_options=ignored_options(config),
        used_examples=used,
        held_out=held_out,
    )


def _split(config: Config) -> tuple[int | None, slice | None]:
    options = config.backend
    if config.inputs is None or not (isinstance(options, QuantizingOptions) and options.holds_out):
        return None, None
    count = survey(Path(config.inputs).expanduser(), config.columns).count
    count = min(count, config.max_examples or count)
    used = count - min(options.calibration_samples, count // 2)
    return (used, slice(used, count)) if used < count else (None, None)


def _model(config: Config) -> NamedModel:
    source, shapes = source_of(config), config.scenario.input_shapes
    if source.kind == "function" and isinstance(config.scenario, LoadOptions):  # Each row will be a request.
        shapes = dataclasses.replace(shapes, batch_size=config.scenario.max_batch_size)
    # The pipeline makes its own batches, so all batch sizes share their inputs. A given graph may take only one size.
    if isinstance(config.scenario, PipelineOptions) and config.reference is None:
        shapes = dataclasses.replace(shapes, batch_size=1)
    spec = ModelSpec(
        source, config.task, config.no_weights, config.trust_remote_code, config.seed, config.forward_kwargs, shapes
    )
    spec.adapter = config.backend.adapter
    if source.kind == "builtin":
        spec.recipe = config.recipe
    if config.inputs is not None:
        path = str(Path(config.inputs).expanduser().resolve())
        spec.examples = {"path": path, "max_examples": config.max_examples, "own_lengths": config.own_lengths}
        spec.examples["chat_template"] = config.chat_template
    return NamedModel(config.model, config.revision, spec)


def _unused_columns(config: Config) -> list[str]:
    if config.inputs is None or config.columns != Columns():
        return []
    names = survey(Path(config.inputs).expanduser(), config.columns).unused_columns
    return [name for name in names if not _ROW_NUMBERS.fullmatch(name)]


def _other_model(config: Config, name: str) -> NamedModel:
    return _model(dataclasses.replace(config, model=name, revision=None, recipe=None))


def _launch(config: Config) -> LaunchSettings:
    options = config.launcher if isinstance(config.launcher, ProcessOptions) else ProcessOptions(start_method="inline")
    max_bytes = parse_size(options.max_memory) if options.max_memory else None
    return LaunchSettings(
        options.kind,
        options.start_method,
        *config.ranks(),
        options.timeout,
        max_bytes,
        config.nvtx,
        config.verbose,
        config.env,
        may_install=not config.dry_run,
    )


def _may_generate(config: Config) -> bool:
    return (
        scenario_class(config.scenario.kind).generates
        or getattr(config.scenario, "request", "inference") != "inference"
    )


def ignored_options(config: Config) -> dict[str, str]:
    """Idle options that are set, each with what it needs. Scripts and stored jobs have them, so they only warn."""
    ignored = {}
    if not config.backend.use_cache and not _may_generate(config):
        ignored["backend.use_cache"] = "scenario=generation"
    if config.scenario.target_error != type(config.scenario).target_error:
        if config.baseline_backend is None:
            ignored["scenario.target_error"] = "a baseline to take turns with"
        elif config.fail_over is not None:
            ignored["scenario.target_error"] = "an ordinary run in place of --fail-over"
    return ignored
