"""The few words that tell a row from the others."""

from collections.abc import Sequence

from runner.results.row import Row
from runner.views import text
from runner.views.keys import heading


def settings_label(row: Row, keys: Sequence[str], among: Sequence[str] | None = None) -> str:
    """As `key=value` pairs. `among` are all the keys that are shown, which decides how short a name may be."""
    words = []
    for key in keys:
        if (value := row.get(key)) in (None, "") or (key == "quantization" and value == "none"):
            continue
        if (key, value) == ("dtype", "float32") and "quantization" in keys and row.quantization not in (None, "none"):
            continue
        bare = key in ("model", "backend", "dtype", "experiment")
        shown = text.quantization(row) if key == "quantization" else text.plain(value)
        words.append(shown if bare or key == "quantization" else f"{heading(key, list(among or keys))}={shown}")
    return " ".join(words)
