"""The presets and options that a visitor may choose, from their declarations. A new one appears by itself."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from runner import backends, registry
from runner.codec import field_types
from runner.config.compose import Composer
from runner.config.presets import Presets
from runner.config.typed import to_config
from runner.errors import UsageError
from runner.job import scenarios
from runner.schema.groups import BackendOptions, ScenarioOptions
from runner.schema.hardware import HardwareOptions
from runner.schema.launchers import ProcessOptions
from runner.schema.option import Rules, walk
from runner.schema.root import GROUPS, Config

# A visitor gets less than the command line allows.
LIMITS: dict[str, float] = {
    "scenario.duration": 60,
    "scenario.max_duration": 120,
    "scenario.iterations": 10_000,
    "scenario.warmup_runs": 1000,
    "scenario.new_tokens": 1024,
    "scenario.num_beams": 16,
    "scenario.replicas": 8,
    "scenario.max_batch_size": 128,
    "scenario.concurrency": 128,
    "scenario.max_p95_ms": 60_000,
    "scenario.dataset_size": 10_000,
    "scenario.pad_to_multiple_of": 1024,
    "scenario.input_shapes.batch_size": 128,
    "scenario.input_shapes.sequence_length": 4096,
    "scenario.input_shapes.decoder_sequence_length": 4096,
    "scenario.input_shapes.num_choices": 16,
    "scenario.input_shapes.height": 2048,
    "scenario.input_shapes.width": 2048,
    "scenario.input_shapes.audio_sequence_length": 960_000,
    "scenario.input_shapes.nb_max_frames": 6000,
    "backend.pad_to_multiple_of": 1024,
    "backend.calibration_samples": 1024,
    "hardware.threads": 256,
    "hardware.inter_op_threads": 256,
    "launcher.timeout": 1800,
}
# Where a key's own words would not tell a newcomer what it is.
_LABELS = {
    "inputs": "Your examples",
    "reference": "Original model",
    "baseline": "Compare with",
    "check": "Check the answers",
    "no_weights": "Random weights",
    "forward_kwargs": "More arguments for the model",
    "columns.text": "Column of the text",
    "columns.text_pair": "Column of the second text",
    "columns.label": "Column of the label",
    "columns.file": "Column of the file",
    "backend.dtype": "Precision",
    "backend.quantization": "Quantisation",
    "backend.ov_config": "OpenVINO's own settings",
    "scenario.duration": "Seconds to time, at least",
    "scenario.max_duration": "Seconds to time, at most",
    "scenario.iterations": "Calls to time, at least",
    "scenario.warmup_runs": "Calls before timing",
    "scenario.target_error": "Precision of the speed-up",
    "scenario.memory": "Measure memory",
    "scenario.energy": "Measure energy",
    "scenario.generate_kwargs": "More arguments for generating",
    "scenario.input_shapes.sequence_length": "Length in tokens",
    "scenario.input_shapes.nb_max_frames": "Audio frames",
    "hardware.inter_op_threads": "Operators at once",
    "hardware.isolation": "If other programs run",
    "launcher.timeout": "Seconds without progress",
}
# These stand at the top of the form.
MAIN = ("model", "task", "scenario", "backend", "hardware")


@dataclass
class Option:
    key: str
    default: Any
    rules: Rules
    type: Any
    # The runtime or kind of scenario that declares the option; empty for an option that all share.
    owner: str = ""

    @property
    def name(self) -> str:
        return f"{self.owner}:{self.key}" if self.owner else self.key

    @property
    def label(self) -> str:
        words = self.key.rpartition(".")[2].replace("_", " ")
        return _LABELS.get(self.key) or re.sub(r" ms$", " (ms)", words.capitalize())


@dataclass
class Group:
    title: str
    options: list[Option]
    # Such as "backend" and ["openvino"]: the options apply only if one of these presets is chosen.
    only_for: str = ""
    presets: Sequence[str] = ()


@dataclass
class Catalogue:
    presets: Presets
    # By group and name.
    configs: dict[str, dict[str, Config]] = field(default_factory=dict)
    groups: list[Group] = field(default_factory=list)


def read_catalogue(presets: Presets) -> Catalogue:
    catalogue = Catalogue(presets)
    composer = Composer(presets)
    for group in ("backend", "scenario", "hardware"):
        catalogue.configs[group] = {}
        for name in presets.files(group):
            # A preset may hold an interpolation, which only a whole job resolves.
            with contextlib.suppress(UsageError):
                catalogue.configs[group][name] = to_config(composer.compose({group: name}))
    general = [option for option in _options(Config, "") if option.key.partition(".")[0] not in (*GROUPS, *MAIN)]
    for option in general:
        if option.key == "baseline":
            option.rules = dataclasses.replace(option.rules, choices=(*catalogue.configs["backend"], "self", "none"))
    kinds = {name: config.scenario.kind for name, config in catalogue.configs["scenario"].items()}
    runtimes = {name: config.backend.runtime for name, config in catalogue.configs["backend"].items()}
    timing = _options(ScenarioOptions, "scenario.")
    conversion = _options(BackendOptions, "backend.")
    catalogue.groups = [
        Group("Batch size, input size and timing", timing),
        *_specific_groups("scenario", scenarios.__name__, kinds, timing),
        Group("Precision and conversion", conversion),
        *_specific_groups("backend", backends.__name__, runtimes, conversion),
        Group("Examples and checks", general),
        Group("Threads, energy and price", _options(HardwareOptions, "hardware.")),
        Group("Processes", _options(ProcessOptions, "launcher.")),
    ]
    return catalogue


def _specific_groups(section: str, package: str, owners: dict[str, str], common: list[Option]) -> Iterator[Group]:
    """One for each runtime or kind of scenario that adds options to the `common` ones. `owners` is by preset."""
    common_keys = {option.key for option in common}
    for owner in registry.names(package):
        schema = registry.find(package, owner, section).Options
        options = [option for option in _options(schema, f"{section}.", owner) if option.key not in common_keys]
        presets = [name for name in owners if owners[name] == owner]
        if options and presets:
            yield Group(f"Only for {owner}", options, section, presets)


def _options(schema: type, prefix: str, owner: str = "") -> list[Option]:
    options = []
    for key, default, rules in walk(schema(), prefix):
        if rules.operator:
            continue
        kind = schema
        for part in key.removeprefix(prefix).split("."):
            kind = field_types(kind)[part]
        options.append(Option(key, default, dataclasses.replace(rules, high=LIMITS.get(key, rules.high)), kind, owner))
    return options
