"""Which rows are runs of the same job, which of them came last, and which rows no longer speak for their model."""

import functools
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence

from runner.results.columns import SETTINGS, is_hidden
from runner.results.report import JOB_NAME
from runner.results.row import Outdated, Row
from runner.status import Status

# These say how long, against what or under which label a job was measured, and not which job it is.
_NOT_THE_JOB = re.compile(
    r"tag|revision|baseline\w*|fail_over|check|tolerance|save_model|profile|nvtx|folder|run|(versions|machine|meta)\..+"
    r"|launcher\.(name|start_method)|hardware\.(isolation|watts_per_core|carbon_intensity|price_per_hour|slurm\..+)"
    r"|scenario\.(warmup_runs|warmup_all|iterations|duration|max_duration|target_error|memory|energy|keep_graphs)"
)
_MAKE_A_FUNCTIONS_MODEL = ("seed", "task", "forward_kwargs.", "scenario.input_shapes.", "inputs", "max_examples")
_CHOOSE_THE_EXAMPLES = ("inputs", "columns.text", "columns.text_pair", "columns.label", "columns.file")
_AFTER_ANY_TIME = "~"


@functools.cache
def is_job_key(key: str) -> bool:
    return key in SETTINGS.values() or not (is_hidden(key) or _NOT_THE_JOB.fullmatch(key))


def setting_keys(rows: Iterable[Row]) -> set[str]:
    return {key for layout in {tuple(row.report.settings) for row in rows} for key in layout}


def base_name(row: Row) -> str | None:
    """Its folder's name without the number of the run. None for a name that runner did not give."""
    return name["base"] if (name := JOB_NAME.fullmatch(row.job)) else None


def model_of(row: Row) -> tuple[str | None, str | None]:
    """Two revisions that were asked for by name are two models."""
    return row.model, row.report.settings.get("revision")


def newest_first(rows: Sequence[Row]) -> list[Row]:
    """Where times are equal or missing the contents decide, and never the order of the files."""
    ends: dict[str | None, str] = {}
    for row in rows:
        ends[row.report.folder] = max(ends.get(row.report.folder, ""), row.report.time)

    def place(row: Row) -> tuple[str, bool, int, bool, float, str]:
        time = row.report.time
        if not time and row.status == Status.INCOMPLETE:  # It was still waiting when its sweep stopped.
            time = ends[row.report.folder] or _AFTER_ANY_TIME
        # Times are in whole seconds. The winner of a race is measured in full after its rounds in that race.
        in_full = "turns" not in row.report.race
        return time, in_full, row.run, row.status != Status.OK, row.latency_ms or 0, row.job

    return sorted(rows, key=place, reverse=True)


def csv_job(row: Row) -> Hashable:
    """In a CSV, only a job's name shows that two rows are runs of one job."""
    file, name = row.report.imported.get("file"), base_name(row)
    return (file, row.report.settings.get("folder"), name) if file and name else id(row)


def outdated(rows: Sequence[Row]) -> dict[Row, Outdated]:
    """A job that has not ended replaces nothing."""
    ended = newest_first([row for row in rows if row.status != Status.INCOMPLETE])
    return {
        **dict.fromkeys(_random_beside_real(rows), Outdated.RANDOM_WEIGHTS),
        **dict(_of_older_files(ended)),
        **dict.fromkeys(_measured_again(ended), Outdated.MEASURED_AGAIN),
    }


def _measured_again(ordered: list[Row]) -> Iterator[Row]:
    keys = [*(key for key in setting_keys(ordered) if is_job_key(key) or key.startswith("meta.")), "tag", "revision"]
    machines: dict[Hashable, set[str | None]] = {}
    for row in ordered:
        job = csv_job(row) if row.report.imported else tuple(map(row.report.settings.get, keys))
        later, machine = machines.setdefault(job, set()), row.processor
        # A job that failed early does not say where it ran.
        if later and (machine is None or not later.isdisjoint((machine, None))):
            yield row
        later.add(machine)


def _of_older_files(ordered: list[Row]) -> Iterator[tuple[Row, Outdated]]:
    """What the latest job found under a name is current, whether or not that job went well."""
    current: dict[Hashable, tuple[tuple[str, int], set[str]]] = {}
    for row in ordered:
        moment = (row.report.time, row.run)
        for name, fingerprint, why in _files(row):
            if fingerprint:
                latest, found = current.setdefault(name, (moment, set()))
                if moment == latest:
                    found.add(fingerprint)
                elif fingerprint not in found:
                    yield row, why


def _files(row: Row) -> list[tuple[Hashable, str | None, Outdated]]:
    settings, others = row.report.settings, row.report.model.get("other_fingerprints", {})
    # These options decide which files a fingerprint covers. A function's also covers the inputs that it makes.
    model: Hashable = (*model_of(row), settings.get("no_weights"), settings.get("trust_remote_code"))
    if row.report.model.get("source") == "function":
        model = (model, *((key, value) for key, value in settings.items() if key.startswith(_MAKE_A_FUNCTIONS_MODEL)))
    examples = [settings.get(key) for key in _CHOOSE_THE_EXAMPLES] if "inputs" in others else ()
    return [
        ((model, "inputs", *examples), others.get("inputs"), Outdated.OLDER_EXAMPLES),
        ((model, "preprocessor"), others.get("preprocessor"), Outdated.OLDER_WEIGHTS),
        ((model, "reference", settings.get("reference")), others.get("reference"), Outdated.OLDER_WEIGHTS),
        (model, row.report.model.get("fingerprint"), Outdated.OLDER_WEIGHTS),
    ]


def has_no_weights(row: Row) -> bool:
    """Whether random weights stood in for the model's own. A built-in model has no others."""
    stood_in = str(row.get("no_weights")).lower() == "true" or row.weights == "random"
    return stood_in and not str(row.model).startswith("builtin:")


def _random_beside_real(rows: Sequence[Row]) -> list[Row]:
    if not (random := set(filter(has_no_weights, rows))):
        return []
    # A CSV's row that failed early does not say which weights it would have had.
    real = {model_of(row) for row in rows if row not in random and (row.weights or row.get("no_weights") is not None)}
    return [row for row in random if model_of(row) in real]
