"""What a race may choose from: a preset that suits the model and the hardware, narrowed by the command."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from runner.backends import make_backend
from runner.config.arguments import argument
from runner.config.expand import expand_request
from runner.config.request import Request
from runner.config.sweep_file import Settings, SweepFile, read_sweep
from runner.errors import JobError, UsageError
from runner.job import identify
from runner.job.context import Context, SweepResources
from runner.job.job import resolve
from runner.job.shipping.interface import ReadGenerationConfig
from runner.job.worker.prepare import CanGenerate, CountParameters
from runner.machine.cores import physical_cores, place
from runner.models.data.survey import survey
from runner.models.source import GRAPHS
from runner.pipeline.settings import GenerationSettings
from runner.results.limits import Limits
from runner.results.verdicts.proven import examples_to_check
from runner.runs.race.candidate import BATCH_SIZE, BATCH_TOKENS, REMEDIES, STREAMS, Candidate
from runner.runs.race.eligibility import Eligibility, count_examples, count_judged
from runner.runs.race.presets import VARIANT, narrowed, preset_for
from runner.runs.race.refusals import UNDER_LOAD, check_config, check_keys
from runner.runs.race.tuning import TUNED, Tuning, Values, for_a_pipeline, for_generation
from runner.schema.groups import GraphOptions, ScenarioOptions
from runner.schema.load import LoadOptions
from runner.schema.root import Config
from runner.views.candidates import too_few_to_prove

# Several values of these keys are candidates. Those of any other key are different work, with a race each.
_CHOSEN = ("backend", "hardware", *TUNED, *UNDER_LOAD[:3])
# The winner is known by then, so its speed-up need not be as exact as in a sweep.
_WINNER = {"scenario.max_duration": 10, "scenario.target_error": 0.05}
# A generation is so long that its first call warms it up, and PyTorch takes minutes for a few of them.
_FEW_GENERATIONS = {"scenario.warmup_runs": 0, "scenario.iterations": 4}
# These may ask a generation for an exact number of tokens, in place of whole answers.
_FOR_EXACT_TOKENS = {f"scenario.{name}" for name in ("new_tokens", "strategy", "pad_to_multiple_of", "whole_answers")}
_CALLS_FOR_A_P95 = 130
# About how many characters make a token, and how many positions an image or a recording has.
_CHARACTERS, _POSITIONS = 4, 200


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
        self._request, self._limits = request, limits
        self._given = {axis.key: axis for axis in map(request.axis, request.arguments)}
        # The name of each variant that is not raced, with the reason.
        self.left_out: dict[str, str] = {}
        check_keys(self._given, limits)
        first = self._expand(SweepFile(), ("backend", "scenario.", "sweep"), trial=True)[0].config
        if first.inputs and first.max_examples is None:
            most = examples_to_check(limits)
            if survey(Path(first.inputs).expanduser(), first.columns).count > most:
                self._request = replace(request, arguments=[*request.arguments, argument("max_examples", most)])
        self.preset_name = (
            str(self._given["sweep"].values[0])
            if "sweep" in self._given
            else preset_for(first, "scenario" in self._given, resources)
        )
        self._preset = self._read(self.preset_name, TUNED)
        self._context = Context(resolve(first), resources)
        self._generation = self._saved_generation(first, ships=ships)
        self._eligibility = Eligibility(self._context, limits, self._generation, ships)
        # The folder's p95 is that of whole answers, also for a language model.
        if self._generation and first.inputs and limits.max_p95_ms and not limits.sizes_a_service:
            is_set = (self._given | self._preset.settings).keys()
            if not is_set & _FOR_EXACT_TOKENS:
                self._preset.settings = {"scenario.whole_answers": True} | self._preset.settings
        if self._generation and not (limits.are_on_resources or limits.sizes_a_service):
            self._preset.settings = _FEW_GENERATIONS | self._preset.settings
        self._is_pipeline = self._times_the_pipeline(first)
        if self._is_pipeline:
            self._preset.settings["scenario"] = "pipeline"
        if limits.max_p95_ms and not (self._generation or limits.sizes_a_service):
            self._preset.settings.setdefault("scenario.iterations", _CALLS_FOR_A_P95)
        self.tuning = self._tuning(first)
        self._preset.settings |= self.tuning.first
        shared = {
            key: value for key, value in self._preset.settings.items() if key in VARIANT and not isinstance(value, list)
        }
        self.all = self._raced(narrowed([shared | line for line in self._preset.jobs], self._given))
        if not self.all:
            name, reason = next(iter(self.left_out.items()))
            raise UsageError(f"No candidate is left. {name}: {reason}")
        self._leave_out_the_unprovable()
        check_config(self.all[0].config, limits)
        if limits.sizes_a_service:
            self.under_load(self.all[0])

    def rescues(self, failed: Candidate, *, has_near_ties: bool) -> list[Candidate]:
        """The same variant, with the next remedy of decide-rescue.yaml that suits it."""
        options = failed.config.backend
        if not isinstance(options, GraphOptions) or failed.config.scenario.kind == "generation":
            return []
        if not failed.config.inputs or any(key in self._given for key in REMEDIES):
            return []
        remedies = [
            {axis.key: value}
            for axis in self._read("decide-rescue", REMEDIES).tune
            for value in axis.values
            if axis.key != "backend.redo_share" or (has_near_ties and self._is_pipeline)
        ]
        tried = {key: failed.setting(key) for key in REMEDIES if failed.setting(key)}
        left = remedies[remedies.index(tried) + 1 :] if tried in remedies else remedies
        if not left:
            return []
        asked = {_key(text): self._request.axis(text).values[0] for text in _backend_arguments(failed.config)}
        plain = {key: value for key, value in asked.items() if key not in REMEDIES}
        found = self._raced([plain | left[0]], trial=True)
        return [self.tuning.like(one, failed) for one in found if self._eligibility.could_be_proven(one.config)]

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
        if self._eligibility.can_be_served(variant.config):
            preset.settings["scenario.through_server"] = True
        without = ("backend", "sweep", "scenario=", BATCH_SIZE)
        found = self._expand(preset, without, _backend_arguments(variant.config), trial=True)
        found = [candidate for candidate in found if not _batches_in_vain(candidate.config)] or found
        if "scenario.replicas" in self._given:
            return found
        return [
            candidate
            for candidate in found
            if getattr(candidate.config.scenario, "replicas", 1)
            <= physical_cores(place(candidate.config.hardware).cores)
        ]

    def _leave_out_the_unprovable(self) -> None:
        if "sweep" in self._given or any(key.startswith("backend.") for key in self._given):
            return
        hopeless = [one for one in self.all if not self._eligibility.could_be_proven(one.config)]
        rest = [one for one in self.all if one not in hopeless]
        # One stays, to show what more examples could buy. For generation, that would take minutes.
        if not rest or not (self._generation or any(one.config.backend.is_lossy for one in rest)):
            hopeless = [one for one in hopeless if one.variant != hopeless[0].variant]
        elif hopeless:
            others = " and others like it" if hopeless[0].variant != hopeless[-1].variant else ""
            reason = too_few_to_prove(count_judged(hopeless[0].config), self._limits)
            self.left_out[hopeless[0].name.partition(",")[0] + others] = reason
        self.all = [one for one in self.all if one not in hopeless]

    def _times_the_pipeline(self, first: Config) -> bool:
        """Under load, requests go through the pipeline anyway."""
        asked = first.scenario.kind if "scenario" in self._given else self._preset.settings.get("scenario")
        if asked or self._limits.sizes_a_service:
            return asked == "pipeline"
        if not first.inputs or first.forward_kwargs:
            return False
        original = self._context.job.original
        with self._context.held:
            return not self._context.ask_once(CanGenerate(identify.fetch(self._context, original, weights=False)))

    def _tuning(self, first: Config) -> Tuning:
        values, examples = self._values_to_tune(first), count_examples(first)
        if BATCH_SIZE in values and self._is_pipeline:
            threads = place(first.hardware).threads if first.hardware.device == "cpu" else None
            return for_a_pipeline(values, self._limits, examples, self._operations_of_a_record(first), threads)
        if BATCH_SIZE in values and self._generation and "sweep" not in self._given:
            is_decoder = "decoder_start_token_id" not in self._generation.config
            if not is_decoder and self._given.keys() & _FOR_EXACT_TOKENS:  # Its folder batches only whole answers.
                return Tuning({**values, BATCH_SIZE: [1]})
            return for_generation(values, self._limits, examples, is_decoder=is_decoder)
        return Tuning(values)

    def _values_to_tune(self, first: Config) -> Values:
        preset, values = self._preset, {}
        unused = {*self._given, *preset.settings, *(axis.key for axis in preset.grid)}
        if self._limits.sizes_a_service:
            unused.add(BATCH_SIZE)
        if not self._is_pipeline:
            unused |= {STREAMS, BATCH_TOKENS}
        elif first.inputs and survey(Path(first.inputs).expanduser(), first.columns).has_media:
            unused.add(BATCH_TOKENS)
        for axis in preset.tune:
            if axis.key not in unused:
                # As jobs of their own, so that a bad value is refused now.
                alone = SweepFile(settings=preset.settings, grid=[axis])
                found = self._expand(alone, ("backend", "sweep", *TUNED, *UNDER_LOAD), trial=True)
                values[axis.key] = list(dict.fromkeys(candidate.setting(axis.key) for candidate in found))
        return values

    def _operations_of_a_record(self, first: Config) -> float:
        assert first.inputs is not None
        context, examples = self._context, survey(Path(first.inputs).expanduser(), first.columns)
        with context.held:
            spec = identify.fetch(context, context.job.original, weights=False)
            parameters = context.ask_once(CountParameters(spec, with_embeddings=False))
        tokens = _POSITIONS if examples.has_media else min(examples.lengths[1] / _CHARACTERS, 512)
        return 2 * parameters * tokens

    def _saved_generation(self, first: Config, *, ships: bool) -> GenerationSettings | None:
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
        if self._limits.sizes_a_service and ships:
            raise UsageError(
                f"The model's generation config has num_beams={beams}, which --rate cannot time. "
                "Drop one of --rate and --ship."
            )
        if not (self._limits.sizes_a_service or "scenario.strategy" in self._given):
            self._preset.settings = {"scenario.strategy": "beam", "scenario.num_beams": beams} | self._preset.settings
        return saved

    def _read(self, name: str, tunable: Sequence[str] = ()) -> SweepFile:
        preset = read_sweep(name, self._request.presets)
        for axis in preset.tune:
            if axis.key not in tunable:
                raise UsageError(f"The preset {name} cannot tune {axis.key}. Put it under `grid`, or drop it.")
        return preset

    def _raced(self, lines: list[Settings], *, trial: bool = False) -> list[Candidate]:
        preset = replace(self._preset, jobs=lines, settings=_WINNER | self._preset.settings)
        one_at_a_time = [f"{BATCH_SIZE}=1"] if self._limits.sizes_a_service else []
        without = (*(f"{key}=" for key in VARIANT), "sweep", *UNDER_LOAD, *(["backend"] if trial else []))
        found: dict[str, Candidate] = {}
        for candidate in self._expand(preset, without, one_at_a_time, trial=trial):
            # What the user asks for is tried, to say why not.
            if "backend.dtype" not in self._given and not self._eligibility.has_its_precision(candidate.config):
                candidate = candidate.changed({"backend.dtype": "float32"})
            if reason := self._eligibility.why_not(candidate.config):
                self.left_out[candidate.name.partition(",")[0]] = reason
                continue
            candidate = self.tuning.start(candidate)
            if _lacks_whole_answers(candidate.config) and "backend.prompt_lookup" not in self._given:
                continue
            if candidate.config.baseline_backend is None and "scenario.target_error" not in self._given:
                candidate = candidate.changed({"scenario.target_error": ScenarioOptions.target_error})
            found.setdefault(candidate.identity, candidate)
        return list(found.values())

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


def _lacks_whole_answers(config: Config) -> bool:
    return make_backend(config.backend).needs_whole_answers and not getattr(config.scenario, "whole_answers", False)


def _batches_in_vain(config: Config) -> bool:
    traffic = config.scenario
    assert isinstance(traffic, LoadOptions)
    in_batches = traffic.through_server and traffic.request == "generation" and traffic.max_batch_size > 1
    return in_batches and not make_backend(config.backend).batches_requests


def _key(text: str) -> str:
    return text.lstrip("+~").partition("=")[0]


def _backend_arguments(config: Config) -> list[str]:
    return [text for text in config.arguments if text.startswith("backend")]
