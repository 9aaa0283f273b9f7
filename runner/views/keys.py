"""The settings that tell a table's rows apart, and their short names."""

import functools

from runner.results.columns import SETTINGS
from runner.results.row import Row
from runner.results.table import Table

_SET_BY_A_RACE = [
    *(f"scenario.{name}" for name in ("warmup_runs", "iterations", "duration", "max_duration", "target_error")),
    "scenario.warmup_all",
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


# Each view of one table asks for them.
@functools.lru_cache(maxsize=4)
def differing_keys(table: Table) -> list[str]:
    """Leaves out what only follows from the model, and what a job that never ran could not find out."""
    rows = table.rows
    keys = [key for key in SETTINGS if _is_shown(rows, key)]
    # A race times its candidates briefly and alone. That tells only its winner's two rows apart.
    raced = any("turns" in row.report.race for row in rows)
    if len({row.baseline for row in rows} - ({None, "none"} if raced else {None})) > 1:
        keys.append("baseline")
    if len({row.baseline_model for row in rows}) > 1:
        keys.append("baseline_model")
    same_threads_asked = len({row.report.settings.get("hardware.threads") for row in rows}) == 1
    if "scenario.replicas" in table.other_keys and "threads" in keys and same_threads_asked:
        keys.remove("threads")  # They follow from the replicas.

    left_out = ["folder", *_SET_BY_A_RACE] if raced else ["folder"]
    keys += [key for key in table.other_keys if key not in left_out and not _is_implied(rows, key)]
    if "backend.command" in keys and not _tells_apart(rows, "backend.command", [*{*keys} - {"backend.command"}]):
        keys.remove("backend.command")  # It is long.
    if table.has("source"):
        # Imported files spell out every option, most of which follow from the others or only some files have.
        main = [key for key in keys if "." not in key]
        keys = [key for key in keys if key in main or _tells_apart(rows, key, main)]
    if "folder" in table.other_keys and _tells_apart(rows, "folder", keys):
        keys.append("folder")
    return keys


def varies_within_a_model(rows: list[Row], key: str) -> bool:
    # A job that failed early has not found out its task, threads or length.
    known = {(row.model, row.get(key)) for row in rows if row.get(key) is not None}
    return len(known) > len({model for model, _ in known})


def _is_shown(rows: list[Row], key: str) -> bool:
    if key in ("task", "sequence_length"):
        return varies_within_a_model(rows, key)
    values = {row.get(key) for row in rows} - {None}
    # A quantisation is always shown, since its method differs between runtimes.
    return key == "backend" or len(values) > 1 or (key == "quantization" and bool(values - {"none", "unknown"}))


def _is_implied(rows: list[Row], key: str) -> bool:
    group = key.partition(".")[0]
    if group == "meta":
        return len({row.get(key) for row in rows}) == 1
    # A preset's options follow from its name.
    return group in ("backend", "scenario", "hardware") and not _tells_apart(rows, key, [group])


def _tells_apart(rows: list[Row], key: str, others: list[str]) -> bool:
    alike = [tuple(map(row.get, others)) for row in rows]
    return len(set(zip(alike, (row.get(key) for row in rows), strict=True))) > len(set(alike))


def heading(key: str, keys: list[str]) -> str:
    last = key.rpartition(".")[2]
    unique = sum(other.rpartition(".")[2] == last for other in keys) == 1
    return _SHORT.get(key) or (last if unique and last != "name" else key)
