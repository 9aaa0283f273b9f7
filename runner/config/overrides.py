"""KEY=VALUE arguments. Hydra's grammar applies, except that text needs no second pair of quotes."""

import functools
import itertools
import os
import re
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, QuotedString
from hydra.errors import HydraException

from runner import PROGRAM
from runner.config.keys import backend_rules
from runner.config.presets import Presets
from runner.errors import UsageError
from runner.schema.root import GROUPS

MAX_JOBS = 10_000
# The value of `~key`: back to the default.
UNSET = object()

_PATHS = ("output_dir", "cache_dir", "hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir")
_LABELS = ("meta.", "env.", "hydra.job.env_set.")
_FREE_TEXT = (*_PATHS, "tag", "hardware.name", "hardware.cores", "hardware.device_ids", "hardware.slurm.partition")
_TEXT = (
    *_FREE_TEXT,
    "model",
    "reference",
    "inputs",
    "revision",
    "baseline_python",
    "hardware.slurm.time",
    "hardware.slurm.constraint",
)


@dataclass
class Axis:
    key: str
    values: list[Any]


def parse_override(argument: str, presets: Presets, *, sweeping: bool) -> Axis:
    key, equals, text = argument.partition("=")
    if key.startswith("~"):
        return Axis(key[1:], [UNSET])
    key = key.lstrip("+")
    if not equals or not key:
        raise UsageError(f"{argument} is not KEY=VALUE. See `{PROGRAM} --help`.")
    if key == "models":  # Its commas make one choice, and not a sweep.
        return Axis(key, [None if text == "null" else text.strip("'\"")])
    values = _text_values(key, text, sweeping) if _is_text(key) else _values(key, text, presets)
    if len(values) > 1 and not sweeping:
        raise UsageError(f"{argument} has several values. Add -m to run a job for each.")
    return Axis(key, values)


def as_range(argument: str) -> tuple[str, list[Any]] | None:
    """The key and the two ends of an interval or a range, which a search may sample. None for any other argument."""
    key, _, text = argument.lstrip("+").partition("=")
    parsed = _parse(text)
    if parsed is None or not (parsed.is_interval_sweep() or parsed.is_range_sweep()):
        return None
    span: Any = parsed.value()
    return key, [span.start, span.end if parsed.is_interval_sweep() else span.stop]


def _is_text(key: str) -> bool:
    return key in _TEXT or key.startswith(_LABELS) or any(rules.verbatim for rules in backend_rules(key).values())


def _keeps_commas(key: str, sweeping: bool) -> bool:
    if key in _PATHS or any(not rules.sweepable for rules in backend_rules(key).values()):
        return True
    return not sweeping and (key in _FREE_TEXT or key.startswith(_LABELS))


def _text_values(key: str, text: str, sweeping: bool) -> list[Any]:
    """Spaces, accents, brackets and leading zeros stay as typed."""
    if text == "null" and key != "tag":
        return [None]
    if text and os.path.exists(re.sub(r"(?<=\.py):\w+$", "", text)):  # noqa: PTH110  Path raises on a long name.
        return [text.replace("${", "\\${")]
    quoted = any(part.startswith(("'", '"')) for part in text.split(","))
    is_list = key in ("hardware.cores", "hardware.device_ids") and text.startswith("[")
    if (quoted or is_list or "${" in text or text.startswith("choice(")) and (parsed := _parse(text)):
        return _listed(key, parsed)
    if _keeps_commas(key, sweeping):
        return [text]
    return list(text.split(","))


def _values(key: str, text: str, presets: Presets) -> list[Any]:
    parsed = _parse(text)
    if parsed is None:
        # Not Hydra's grammar, so plain text; the schema says whether text will do.
        return list(text.split(","))
    if isinstance(glob := parsed._value, Glob):
        names = glob.filter(list(presets.files(key))) if key in (*GROUPS, "sweep", "suite") else []
        if not names:
            raise UsageError(f"{key}={text} matches no preset. See `{PROGRAM} list`.")
        return list(names)
    return _listed(key, parsed)


def _listed(key: str, parsed: Override) -> list[Any]:
    if not parsed.is_sweep_override():
        return [_plain(parsed._value)]
    if not parsed.is_discrete_sweep():
        raise UsageError(f"{key}: an interval has no end of values. List them, or use range(START,STOP,STEP).")
    values = [_plain(value) for value in itertools.islice(parsed.sweep_iterator(), MAX_JOBS + 1)]
    if not values:
        raise UsageError(f"{key} has no value to sweep over. Check its range.")
    return values


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.text if isinstance(value, QuotedString) else value


def _parse(text: str) -> Override | None:
    try:
        return _parser().parse_overrides([f"key={text}"])[0]
    except (HydraException, RecursionError):
        return None


@functools.cache
def _parser() -> OverridesParser:
    return OverridesParser.create()
