"""What a race may choose from: a preset that suits the model and the hardware, narrowed by the command."""

import copy
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from runner.backends.base import RunContext
from runner.config.arguments import argument
from runner.config.expand import Expansion, expand_request
from runner.config.hydra_settings import HydraJob
from runner.config.naming import job_name
from runner.config.overrides import Axis
from runner.config.request import Request
from runner.config.sweep_file import Settings, SweepFile, read_sweep
from runner.config.typed import SPELLINGS
from runner.errors import JobError, UsageError
from runner.job import identify
from runner.job.context import Context, SweepResources
from runner.job.job import resolve
from runner.job.package import shipped_as
from runner.job.prepare import check_size
from runner.job.scenarios import make_scenario
from runner.job.shipping.interface import CheckHonoured, ReadGenerationConfig
from runner.job.worker.prepare import CanGenerate, IsDecoder
from runner.machine.cores import physical_cores, place
from runner.models.data.survey import survey
from runner.models.source import GRAPHS
from runner.pipeline.settings import GenerationSettings
from runner.results.limits import Limits
from runner.results.report import Report
from runner.results.row import make_row
from runner.results.verdicts.proven import examples_to_check
from runner.schema.groups import ScenarioOptions
from runner.schema.root import Config
from runner.status import Status
from runner.views.candidates import candidate_name

BATCH_SIZE = "scenario.input_shapes.batch_size"
# The keys that tell a preset's lines apart, each with its value where a line lacks it.
_VARIANT = {"backend": "pytorch", "backend.quantization": "none", "backend.dtype": "float32"}
_UNDER_LOAD = tuple(f"scenario.{name}" for name in ("replicas", "max_batch_size", "max_wait_ms", "arrivals"))
# Several values of these keys are candidates. Those of any other key are different work, with a race each.
_CHOSEN = ("backend", "hardware", BATCH_SIZE, *_UNDER_LOAD[:3])
# The winner is known by then, so its speed-up need not be as exact as in a sweep.
_WINNER = {"scenario.max_duration": 10, "scenario.target_error": 0.05}


@dataclass(frozen=True, eq=False)
class Candidate:
    # The job that measures it in full.
    config: Config
    hydra: HydraJob

    @functools.cached_property
    def name(self) -> str:
        threads = self.config.hardware.threads or place(self.config.hardware).threads
        replicas = 1 if self.config.hardware.threads else getattr(self.config.scenario, "replicas", 1)
        return candidate_name(make_row(Report("", dataclasses.asdict(self.config))), max(threads // replicas, 1))

    @property
    def variant(self) -> str:
        """Equal for candidates that run the same files in the same way."""
        return repr((self.config.backend, self.config.hardware.device))

    @property
    def check_key(self) -> str:
        """Equal for candidates that give the same answers. Padding and dynamic int8 make those depend on the batch."""
        return f"{self.variant}, batch {self.batch_size}"

    @property
    def batch_size(self) -> int:
        return self.config.scenario.input_shapes.batch_size

    def changed(self, settings: Settings) -> "Candidate":
        config = copy.deepcopy(self.config)
        for key, value in settings.items():
            *path, name = key.split(".")
            if getattr(section := functools.reduce(getattr, path, config), name) != value:
                setattr(section, name, value)
                kept = [text for text in config.arguments if text.partition("=")[0] != key]
                config.arguments = [*kept, argument(key, value)]
        if config.baseline == "none":
            config.baseline_backend = None
        return Candidate(config, self.hydra)

    def brief(self) -> "Candidate":
        """As it runs in the race: without a baseline, and for as long as the race says."""
        settings: Settings = {"baseline": "none", "baseline_model": None, "baseline_python": None, "profile": None}
        settings |= {"save_model": False, "scenario.target_error": ScenarioOptions.target_error}
        return self.changed(settings | {"scenario.duration": 0.0, "scenario.iterations": 1, "scenario.warmup_runs": 1})

    def as_sweep(self) -> Expansion:
        return Expansion([copy.deepcopy(self.config)], [self.hydra])


def by_work(request: Request) -> list[Request]:
    """One for each model and workload."""
    if request.sweeper is not None or any(_key(text) in ("suite", "models") for text in request.arguments):
        raise UsageError("decide chooses its own jobs for the models that you name. Drop hydra/sweeper and suite.")
    axes = [(text, request.axis(text)) for text in {_key(text): text for text in request.arguments}.values()]
    choices = [
        [text]
        if len(axis.values) == 1 or axis.key.startswith(_CHOSEN)
        else [argument(axis.key, value) for value in axis.values]
        for text, axis in axes
    ]
    return [replace(request, arguments=list(arguments)) for arguments in itertools.product(*choices)]


class Candidates:
    """The candidates for one model and workload."""

    def __init__(self, request: Request, limits: Limits, resources: SweepResources, *, ships: bool) -> None:
        """Raises UsageError. It reads the model's config, but no weights."""
        self._request, self._limits, self._ships = request, limits, ships
        self._given = {axis.key: axis for axis in map(request.axis, request.arguments)}
        # The name of each variant that is not raced, with the reason.
        self.left_out: dict[str, str] = {}
        self._check_keys()
        first = self._expand(SweepFile(), ("backend", "scenario.", "sweep"), trial=True)[0].config
        if first.inputs and first.max_examples is None:
            most = examples_to_check(limits)
            if survey(Path(first.inputs).expanduser(), first.columns).count > most:
                self._request = replace(request, arguments=[*request.arguments, argument("max_examples", most)])
        self.preset_name = (
            str(self._given["sweep"].values[0])
            if "sweep" in self._given
            else _preset_for(first, "scenario" in self._given, resources)
        )
        self._preset = self._read(self.preset_name)
        self._context = Context(resolve(first), resources)
        self._generation = self._saved_generation(first)
        # The folder's p95 is that of whole answers, also for a language model.
        if self._generation and first.inputs and limits.max_p95_ms and not limits.sizes_a_service:
            is_set = (self._given | self._preset.settings).keys()
            if not is_set & {f"scenario.{name}" for name in ("new_tokens", "strategy", "pad_to_multiple_of")}:
                self._preset.settings = {"scenario.whole_answers": True} | self._preset.settings
        shared = {
            key: value
            for key, value in self._preset.settings.items()
            if key in _VARIANT and not isinstance(value, list)
        }
        self.all = self._raced(_narrowed([shared | line for line in self._preset.jobs], self._given))
        if not self.all:
            name, reason = next(iter(self.left_out.items()))
            raise UsageError(f"No candidate is left. {name}: {reason}")
        _check_config(self.all[0].config, limits)
        if limits.sizes_a_service:
            self.under_load(self.all[0])

    def rescues(self, failed: Candidate) -> list[Candidate]:
        """The same variant, with the remedy of decide-rescue.yaml."""
        options = failed.config.backend
        if getattr(options, "keep_float", 0) or failed.config.scenario.kind != "inference" or not failed.config.inputs:
            return []
        asked = {_key(text): self._request.axis(text).values[0] for text in _backend_arguments(failed.config)}
        lines = self._read("decide-rescue").jobs
        wanted = [
            line
            for line in lines
            if (line.get("backend"), line.get("backend.quantization")) == (options.name, options.quantization)
        ]
        return self._raced([asked | line for line in wanted[:1]], trial=True) if wanted else []

    def under_load(self, variant: Candidate) -> list[Candidate]:
        """Its replicas and batching."""
        preset, scenario, limits = self._read("decide-load"), variant.config.scenario, self._limits
        preset.settings |= {
            key: value for key, value in self._preset.settings.items() if not key.startswith(("scenario", "backend"))
        }
        preset.settings |= {"scenario.request": scenario.kind, "scenario.max_p95_ms": limits.max_p95_ms}
        if scenario.kind == "generation":
            preset.settings |= {"scenario.max_ttft_ms": limits.max_ttft_ms, "scenario.max_tpot_ms": limits.max_tpot_ms}
            preset.settings["scenario.new_tokens"] = getattr(scenario, "new_tokens", None)
        without = ("backend", "sweep", "scenario=", BATCH_SIZE)
        found = self._expand(preset, without, _backend_arguments(variant.config), trial=True)
        if "scenario.replicas" in self._given:
            return found
        return [
            candidate
            for candidate in found
            if getattr(candidate.config.scenario, "replicas", 1)
            <= physical_cores(place(candidate.config.hardware).cores)
        ]

    def _saved_generation(self, first: Config) -> GenerationSettings | None:
        """A folder searches with the beams that the model was saved with, so the race does too."""
        context, kind = self._context, self._preset.settings.get("scenario", first.scenario.kind)
        if kind != "generation" or context.job.original.spec.source.kind in (*GRAPHS, "function"):
            return None
        try:
            with context.held:
                saved = context.ask_once(
                    ReadGenerationConfig(identify.fetch(context, context.job.original, weights=False))
                )
        except JobError as error:
            raise UsageError(f"model={first.model}: {error}", extra=error.extra) from error
        if "num_beams" not in saved.needs:
            return saved
        beams = saved.config["num_beams"]
        if self._limits.sizes_a_service and self._ships:
            raise UsageError(
                f"The model's generation config has num_beams={beams}, which --rate cannot time. "
                "Drop one of --rate and --ship."
            )
        if not (self._limits.sizes_a_service or "scenario.strategy" in self._given):
            self._preset.settings = {"scenario.strategy": "beam", "scenario.num_beams": beams} | self._preset.settings
        return saved

    def _check_keys(self) -> None:
        for key in self._given:
            if key in _UNDER_LOAD and not self._limits.sizes_a_service:
                raise UsageError(f"{key} is for a service under load. Add --rate REQUESTS_A_SECOND, or drop it.")
        if self._limits.sizes_a_service and BATCH_SIZE in self._given:
            raise UsageError(
                f"With --rate, a request is one example. Use scenario.max_batch_size in place of {BATCH_SIZE}."
            )

    def _read(self, name: str) -> SweepFile:
        return read_sweep(name, self._request.presets)

    def _raced(self, lines: list[Settings], *, trial: bool = False) -> list[Candidate]:
        preset = replace(self._preset, jobs=lines, settings=_WINNER | self._preset.settings)
        one_at_a_time = [f"{BATCH_SIZE}=1"] if self._limits.sizes_a_service else []
        without = (*(f"{key}=" for key in _VARIANT), "sweep", *_UNDER_LOAD, *(["backend"] if trial else []))
        found: dict[str, Candidate] = {}
        for candidate in self._expand(preset, without, one_at_a_time, trial=trial):
            if reason := self._why_not(candidate.config):
                self.left_out[candidate.name.partition(",")[0]] = reason
                continue
            # On one core, the preset's thread counts come to the same.
            threads = {"hardware.threads": place(candidate.config.hardware).threads}
            found.setdefault(job_name(candidate.changed(threads).config), candidate)
        return list(found.values())

    def _why_not(self, config: Config) -> str | None:
        if getattr(config.backend, "calibrates", False):
            count = survey(Path(config.inputs).expanduser(), config.columns).count if config.inputs else 0
            if min(count, config.max_examples or count) < 2:
                return "it calibrates on your examples. Give some with inputs=FILE."
        return self._why_not_shipped(config) if self._ships else None

    def _why_not_shipped(self, config: Config) -> str | None:
        generates = config.scenario.kind == "generation"
        shipped = shipped_as(resolve(config).subject, RunContext(place(config.hardware)), generates=generates)
        if shipped is None:
            return "no predict.py can run it without this project. Drop --ship to race it."
        if not (generates and self._generation):
            return None
        changes = make_scenario(config.scenario).generation_changes()
        needs = sorted({*self._generation.needs} - {"num_beams"} | changes.keys() - {"cache_implementation"})
        asked = replace(self._generation, config=self._generation.config | changes, needs=needs)
        try:
            if needs:
                self._context.ask_once(CheckHonoured(shipped.runtime, asked))
        except JobError as error:
            # A runtime that is not installed yet cannot tell, and is asked again when it is shipped.
            return str(error) if error.status == Status.UNSUPPORTED else None
        return None

    def _expand(
        self, preset: SweepFile, without: tuple[str, ...], more: Sequence[str] = (), *, trial: bool
    ) -> list[Candidate]:
        kept = [text for text in self._request.arguments if not text.lstrip("+~").startswith(without)]
        try:
            found = expand_request(replace(self._request, arguments=[*kept, *more]), trial=trial, preset=preset)
            for config in found.configs:
                place(config.hardware)
        except JobError as error:
            raise UsageError(str(error), extra=error.extra) from error
        return list(map(Candidate, found.configs, found.hydra))


def _key(text: str) -> str:
    return text.lstrip("+~").partition("=")[0]


def _backend_arguments(config: Config) -> list[str]:
    return [text for text in config.arguments if text.startswith("backend")]


def _preset_for(config: Config, has_scenario: bool, resources: SweepResources) -> str:
    _check_launcher(config)
    context = Context(resolve(config), resources)
    on_gpu = "" if config.hardware.device == "cpu" else "-gpu"
    generates = config.scenario.kind == "generation"
    if (has_scenario and not generates) or context.job.original.spec.source.kind in GRAPHS:
        return f"decide{on_gpu}"
    try:
        with context.held:
            check_size(context)
            spec = identify.fetch(context, context.job.original, weights=False)
            if not (generates or (spec.source.kind != "function" and context.ask_once(CanGenerate(spec)))):
                return f"decide{on_gpu}"
            return f"decide-generation{on_gpu}" if on_gpu or context.ask_once(IsDecoder(spec)) else "decide-seq2seq"
    except JobError as error:
        raise UsageError(f"model={config.model}: {error}", extra=error.extra) from error


def _narrowed(lines: list[Settings], given: dict[str, Axis]) -> list[Settings]:
    """The lines that have the given values. Values that no line has are tried on each backend that is left."""
    keys = [key for key in _VARIANT if key in given]

    def value(given: object) -> str:
        return SPELLINGS.get(str(given).lower(), str(given).lower())

    def matching(wanted: Settings) -> Iterator[Settings]:
        found = [
            line for line in lines if all(value(line.get(key, _VARIANT[key])) == value(wanted[key]) for key in keys)
        ]
        backends = dict.fromkeys(line.get("backend", _VARIANT["backend"]) for line in lines)
        yield from found or ({"backend": name} | wanted for name in backends)

    combinations = itertools.product(*(given[key].values for key in keys))
    return [line for values in combinations for line in matching(dict(zip(keys, values, strict=True)))]


def _check_launcher(config: Config) -> None:
    if config.launcher.kind != "process":
        raise UsageError(
            f"decide times its candidates in turns on one machine, so it takes no launcher={config.launcher.name}. "
            "On a cluster, start it with srun on a node of the hardware that you will ship on."
        )


def _check_config(config: Config, limits: Limits) -> None:
    _check_launcher(config)
    if config.scenario.kind not in ("inference", "generation"):
        raise UsageError(f"decide takes no scenario={config.scenario.name}. Drop it; for traffic, add --rate.")
    if not config.check or config.fail_fast or config.fail_over is not None:
        raise UsageError(
            "decide checks every candidate, and goes on when one fails. Drop check, fail_fast and fail_over."
        )
    if (limits.max_ttft_ms or limits.max_tpot_ms) and config.scenario.kind != "generation":
        raise UsageError(
            f"--max-ttft-ms and --max-tpot-ms are for a model that generates. Use --max-p95-ms for {config.model}."
        )
    if limits.minimise and config.hardware.price_per_hour is None:
        raise UsageError("--minimise cost needs a price. Add hardware.price_per_hour=PRICE.")
    found = survey(Path(config.inputs).expanduser(), config.columns) if config.inputs else None
    if limits.max_accuracy_drop is not None and not (found and (found.labelled or found.transcribed)):
        raise UsageError(
            "--max-accuracy-drop needs examples with labels. Give them with inputs=FILE, or use --min-agreement."
        )
