"""The settings that tell a table's rows apart, and their short names."""

from operator import itemgetter

from runner.results.report import Row
from runner.results.table import SETTINGS, Table

_SET_BY_A_RACE = [
    *(f"scenario.{name}" for name in ("warmup_runs", "iterations", "duration", "max_duration", "target_error")),
    *("save_model", "profile", "backend.hold_out"),
]
_SHORT = {
    "scenario.max_batch_size": "max_batch",
    "scenario.max_wait_ms": "wait",
    "hardware.price_per_hour": "price",
    "batch_size": "batch",
    "sequence_length": "length",
    "quantization": "quant",
    "new_tokens": "new",
}


def differing_keys(table: Table) -> list[str]:
    """Leaves out what only follows from the model, and what a job that never ran could not find out."""
    if "keys" not in table.derived:
        table.derived["keys"] = _differing_keys(table)
    return table.derived["keys"]


def _differing_keys(table: Table) -> list[str]:
    rows, keys = table.rows, []
    for key in SETTINGS:
        by_model = key in ("task", "sequence_length")
        pairs = (
            set(map(itemgetter("model", key), rows))
            if by_model
            else {(None, own) for own in {row[key] for row in rows}}
        )
        groups = {pair for pair in pairs if pair[1] is not None}
        # A quantisation is always shown, since its method differs between runtimes.
        if (
            key == "backend"
            or (key == "quantization" and groups - {(None, "none"), (None, "unknown")})
            or len(groups) > len({model for model, _ in groups})
        ):
            keys.append(key)
    # A race times its candidates briefly and alone. That tells only its winner's two rows apart.
    raced = any("turns" in report.race for report in table.reports)
    if len({row["baseline"] for row in rows} - {None, *(["none"] if raced else [])}) > 1:
        keys.append("baseline")
    if len({row["baseline_model"] for row in rows}) > 1:
        keys.append("baseline_model")
    # A preset's own options follow from its name.
    presets = ("backend", "scenario", "hardware")
    implied = [key for key in table.other_keys if any(_follows(rows, key, group) for group in presets)]
    implied += [key for key in table.other_keys if key.startswith("meta.") and len({row.get(key) for row in rows}) == 1]
    if (
        "scenario.replicas" in table.other_keys
        and "threads" in keys
        and len({own.settings.get("hardware.threads") for own in table.reports}) == 1
    ):
        keys.remove("threads")  # They follow from the replicas.
    implied += _SET_BY_A_RACE * raced
    keys += [key for key in table.other_keys if key not in (*implied, "folder")]
    if "backend.command" in keys and not _tells_apart(rows, "backend.command", [*{*keys} - {"backend.command"}]):
        keys.remove("backend.command")  # It is long.
    if table.has("source"):
        # Imported files spell out every option, most of which follow from the others or only some files have.
        keys = [key for key in keys if "." not in key or _tells_apart(rows, key, [k for k in keys if "." not in k])]
    return [*keys, "folder"] if "folder" in table.other_keys and _tells_apart(rows, "folder", keys) else keys


def _tells_apart(rows: list[Row], key: str, others: list[str]) -> bool:
    alike = [tuple(map(row.get, others)) for row in rows]
    return len(set(zip(alike, (row.get(key) for row in rows), strict=True))) > len(set(alike))


def heading(key: str, keys: list[str]) -> str:
    last = key.rpartition(".")[2]
    unique = sum(other.rpartition(".")[2] == last for other in keys) == 1
    return _SHORT.get(key) or (last if unique and last != "name" else key)


def _follows(rows: list[Row], key: str, group: str) -> bool:
    return key.startswith(f"{group}.") and len({(row[group], row.get(key)) for row in rows}) == len(
        {row[group] for row in rows}
    )
