"""The columns of summary.csv beside the metrics, and the config keys that have none."""

import functools
import re

from runner.schema.launchers import SlurmOptions
from runner.schema.option import walk
from runner.schema.root import NOT_SETTINGS, Config

# Column: the config key that it shows.
SETTINGS = {
    "model": "model",
    "task": "task",
    "scenario": "scenario.name",
    "backend": "backend.name",
    "dtype": "backend.dtype",
    "quantization": "backend.quantization",
    "hardware": "hardware.name",
    "threads": "hardware.threads",
    "batch_size": "scenario.input_shapes.batch_size",
    "sequence_length": "scenario.input_shapes.sequence_length",
    "strategy": "scenario.strategy",
    "new_tokens": "scenario.new_tokens",
}
OUTCOME = ("status", "stage", "error", "warnings")
# Whether a row counts, and its place.
STANDING = ("disturbed", "outdated", "rank")
LABELS = (
    "quantization_method",
    "compute_dtype",
    "examples",
    "ranks",
    "exporter",
    "checked",
    "source",
    "adapter",
    "weights",
    "baseline",
)
# These are columns only where a row has them.
OCCASIONAL = ("strategy", "new_tokens", "score", "baseline_model", "dropped")
# Keys that the user chooses, so that a job without one has left it unset.
FREE_FORM = re.compile(r"_(kwargs|config|options|arguments)\.|^(tag|experiment)$|^(meta|env)\.")


@functools.cache
def is_hidden(key: str) -> bool:
    """Keys that have a column under another name, follow from a preset's name, or cannot change a result."""
    unimportant = [key for key, _, rules in walk(Config(launcher=SlurmOptions())) if not rules.identity]
    implied = ("backend.runtime", "scenario.kind", "launcher.kind", "hardware.expects", *NOT_SETTINGS)
    return any(f"{key}.".startswith(f"{other}.") for other in (*SETTINGS.values(), *implied, *unimportant))
