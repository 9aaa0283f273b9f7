"""One way to run the model, which a race may time."""

import copy
import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

from runner.backends import make_backend
from runner.config.arguments import argument
from runner.config.expand import Expansion
from runner.config.hydra_settings import HydraJob
from runner.config.naming import job_name
from runner.config.sweep_file import Settings
from runner.machine.cores import place
from runner.results.report import Report
from runner.results.row import make_row
from runner.schema.groups import GraphOptions, ScenarioOptions
from runner.schema.pipeline import PipelineOptions
from runner.schema.root import Config
from runner.views.candidates import candidate_name

BATCH_SIZE = "scenario.input_shapes.batch_size"
BATCH_TOKENS = "scenario.batch_tokens"
STREAMS = "scenario.streams"
THREADS = "hardware.threads"
REMEDIES = ("backend.redo_share", "backend.keep_float")


@dataclass(frozen=True, eq=False)
class Candidate:
    # The job that measures it in full.
    config: Config
    hydra: HydraJob

    @functools.cached_property
    def name(self) -> str:
        threads = self.config.hardware.threads or place(self.config.hardware).threads
        replicas = 1 if self.config.hardware.threads else getattr(self.config.scenario, "replicas", 1)
        ran = {"streams": self.streams}
        if any(text.startswith(f"{BATCH_TOKENS}=") for text in self.config.arguments):
            ran["batch_tokens"] = self.setting(BATCH_TOKENS)
        report = Report("", dataclasses.asdict(self.config), ran=ran)
        return candidate_name(make_row(report), max(threads // replicas, 1))

    @functools.cached_property
    def identity(self) -> str:
        """Equal for candidates that come to the same on this machine, as null and 1 threads do on one core."""
        settings: Settings = {THREADS: place(self.config.hardware).threads}
        if isinstance(self.config.scenario, PipelineOptions):
            settings[STREAMS] = self.streams
            if self.batch_size == self.streams:  # Each record is a batch of its own.
                settings[BATCH_TOKENS] = 1
        return job_name(self.changed(settings).config)

    @property
    def engine(self) -> str:
        return self.config.backend.name

    @property
    def variant(self) -> str:
        """Equal for candidates that run the same files in the same way."""
        return repr((self.config.backend, self.config.hardware.device))

    @property
    def check_key(self) -> str:
        """Equal for candidates that give the same answers. Padding and dynamic int8 make those depend on the batch."""
        if self.is_checked_by_batch:
            return f"{self.variant}, batch {self.batch_size}"
        is_alone = self.config.backend.quantization == "int8" and self.batch_size == self.streams
        return f"{self.variant}, alone" if is_alone else self.variant

    @property
    def is_checked_by_batch(self) -> bool:
        """A pipeline's sorted batches are much alike, and its winner is checked again in its own."""
        return not isinstance(self.config.scenario, PipelineOptions)

    @property
    def batch_size(self) -> int:
        return self.config.scenario.input_shapes.batch_size

    @property
    def is_a_remedy(self) -> bool:
        return isinstance(self.config.backend, GraphOptions) and any(map(self.setting, REMEDIES))

    @property
    def has_streams(self) -> bool:
        return make_backend(self.config.backend).has_streams

    @property
    def streams(self) -> int:
        scenario = self.config.scenario
        if isinstance(scenario, PipelineOptions) and self.has_streams:
            return scenario.streams_on(place(self.config.hardware).threads)
        return 1

    def setting(self, key: str) -> Any:
        return functools.reduce(getattr, key.split("."), self.config)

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
        if isinstance(self.config.scenario, PipelineOptions):
            settings["scenario.warmup_all"] = False
        settings["scenario.warmup_runs"] = min(self.config.scenario.warmup_runs, 1)
        return self.changed(settings | {"scenario.duration": 0.0, "scenario.iterations": 1})

    def as_sweep(self) -> Expansion:
        return Expansion([copy.deepcopy(self.config)], [self.hydra])
