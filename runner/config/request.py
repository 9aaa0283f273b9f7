"""A command's arguments, and what must be known before any job is built: whether it sweeps or searches."""

from collections.abc import Sequence
from dataclasses import dataclass

from omegaconf import DictConfig

from runner.config.arguments import argument
from runner.config.builder import Builder
from runner.config.compose import HYDRA_SWEEPER, Composer, choice_overrides
from runner.config.keys import with_full_key
from runner.config.overrides import Axis, as_range, parse_override
from runner.config.presets import Presets
from runner.config.sweep_file import Settings, read_sweep, sweeper_params
from runner.errors import UsageError

_SWEEPER = "hydra.sweeper."
_PARAMS = f"{_SWEEPER}params"


@dataclass(frozen=True)
class Request:
    presets: Presets
    composer: Composer
    arguments: list[str]
    # hydra.sweeper.params, as KEY=VALUES arguments. The command line wins over them.
    params: list[str]
    sweeping: bool
    # The presets of its first job.
    choices: dict[str, str]
    # Optuna's settings, or None for a grid.
    sweeper: DictConfig | None = None

    def axis(self, text: str) -> Axis:
        return parse_override(text, self.presets, sweeping=self.sweeping)


def read_request(arguments: Sequence[str], presets: Presets, *, sweeping: bool) -> Request:
    arguments = [with_full_key(text, presets) for text in arguments]
    composer = Composer(presets)
    first = _first_values(arguments, presets)
    preset = read_sweep(first["sweep"], presets) if first.get("sweep") else None
    settings = (preset.settings if preset else {}) | first
    choices = Builder(presets, composer).choices(settings)
    node = composer.hydra_node(choices)
    mode = str(first.get("hydra.mode", node["mode"])).upper()
    if mode not in ("NONE", "RUN", "MULTIRUN"):
        raise UsageError(f"hydra.mode={mode} is not a choice. Choices: MULTIRUN, RUN.")
    params = sweeper_params(node["sweeper"].get("params")) + sweeper_params(first.get(_PARAMS))
    params += [f"{key[len(_PARAMS) + 1 :]}={text}" for key, text in first.items() if key.startswith(f"{_PARAMS}.")]
    params = [with_full_key(text, presets) for text in params]
    sweeper_settings = {
        key: value for key, value in settings.items() if key.startswith(_SWEEPER) and not key.startswith(_PARAMS)
    }
    sweeping = sweeping or mode == "MULTIRUN" or bool(first.keys() & {"sweep", "suite"})
    rest = [text for text in arguments if not text.lstrip("+").startswith(("hydra.mode=", _SWEEPER))]
    if node["sweeper"]["_target_"].endswith(".BasicSweeper"):
        if key := next(iter(sweeper_settings), None):
            raise UsageError(f"{key} has no effect on a grid. Add {HYDRA_SWEEPER}=optuna, or drop it.")
        return Request(presets, composer, rest, params if sweeping else [], sweeping, choices)
    if not node["sweeper"]["_target_"].endswith(".OptunaSweeper"):
        raise UsageError(f"{HYDRA_SWEEPER}={node['runtime']['choices'][HYDRA_SWEEPER]} is refused. Use optuna.")
    overrides = [*choice_overrides(choices), *(argument(key, value) for key, value in sweeper_settings.items())]
    sweeper = composer.load(overrides, composer.root).hydra.sweeper
    return Request(presets, composer, rest, params + (preset.params if preset else []), True, choices, sweeper)


def _first_values(arguments: Sequence[str], presets: Presets) -> Settings:
    axes = (parse_override(text, presets, sweeping=True) for text in arguments if not as_range(text))
    return {axis.key: axis.values[0] for axis in axes}
