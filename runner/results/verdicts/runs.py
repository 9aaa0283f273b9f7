"""Which rows are runs of the same job, which of them came last, and which rows no longer speak for their model."""

import functools
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import StrEnum

from runner.results.report import JOB_NAME, Report
from runner.results.table import SETTINGS, is_hidden
from runner.results.verdicts.work import latency_ms, machine_of
from runner.status import Status

# These say how long, against what or under which label a job was measured, and not which job it is.
_NOT_THE_JOB = re.compile(
    r"tag|revision|baseline\w*|fail_over|check|tolerance|save_model|profile|nvtx|folder|run|(versions|machine|meta)\..+"
    r"|launcher\.(name|start_method)|hardware\.(isolation|watts_per_core|carbon_intensity|price_per_hour|slurm\..+)"
    r"|scenario\.(warmup_runs|iterations|duration|max_duration|target_error|memory|energy|keep_graphs)"
)
_MAKE_A_FUNCTIONS_MODEL = ("seed", "task", "forward_kwargs.", "scenario.input_shapes.", "inputs", "max_examples")
_CHOOSE_THE_EXAMPLES = ("inputs", "columns.text", "columns.text_pair", "columns.label", "columns.file")
_MAIN_KEYS = tuple(SETTINGS.values())
_AFTER_ANY_TIME = "~"


class Outdated(StrEnum):
    """The cells of the column `outdated`."""

    MEASURED_AGAIN = "measured again"
    OLDER_WEIGHTS = "older weights"
    OLDER_EXAMPLES = "older examples"
    RANDOM_WEIGHTS = "random weights"


@functools.cache
def is_job_key(key: str) -> bool:
    return key in SETTINGS.values() or not (is_hidden(key) or _NOT_THE_JOB.fullmatch(key))


def setting_keys(reports: Iterable[Report]) -> set[str]:
    return {key for layout in {tuple(report.settings) for report in reports} for key in layout}


def base_name(report: Report) -> str | None:
    """Its folder's name without the number of the run. None for a name that runner did not give."""
    return name["base"] if (name := JOB_NAME.fullmatch(report.job)) else None


def model_of(report: Report) -> tuple[str, str | None]:
    """Two revisions that were asked for by name are two models."""
    return report.row["model"], report.settings.get("revision")


def newest_first(reports: Sequence[Report]) -> list[Report]:
    """Where times are equal or missing the contents decide, and never the order of the files."""
    ends: dict[str | None, str] = {}
    for report in reports:
        ends[report.folder] = max(ends.get(report.folder, ""), _time(report))

    def place(report: Report) -> tuple[str, bool, int, bool, float, str]:
        time = _time(report)
        if not time and report.status == Status.INCOMPLETE:  # It was still waiting when its sweep stopped.
            time = ends[report.folder] or _AFTER_ANY_TIME
        # Times are in whole seconds. The winner of a race is measured afresh after its rounds in that race.
        afresh = "turns" not in report.race
        return time, afresh, report.row["run"], report.status != Status.OK, latency_ms(report.row) or 0, report.job

    return sorted(reports, key=place, reverse=True)


def csv_job(report: Report) -> Hashable:
    """In a CSV, only a job's name shows that two rows are runs of one job."""
    file, name = report.imported.get("file"), base_name(report)
    return (file, report.settings.get("folder"), name) if file and name else id(report)


def outdated(reports: Sequence[Report]) -> dict[Report, Outdated]:
    """A job that has not ended replaces nothing."""
    ended = newest_first([report for report in reports if report.status != Status.INCOMPLETE])
    return {
        **dict.fromkeys(_random_beside_real(reports), Outdated.RANDOM_WEIGHTS),
        **dict(_of_older_files(ended)),
        **dict.fromkeys(_measured_again(ended), Outdated.MEASURED_AGAIN),
        **dict(_as_imported(reports)),
    }


def _measured_again(ordered: list[Report]) -> Iterator[Report]:
    # Most rows differ in a main setting, which is much quicker to see than that all their settings are equal.
    outlines = [tuple(map(report.settings.get, _MAIN_KEYS)) for report in ordered]
    counts = Counter(outlines)
    ordered = [own for own, outline in zip(ordered, outlines, strict=True) if own.imported or counts[outline] > 1]
    keys = [*(key for key in setting_keys(ordered) if is_job_key(key) or key.startswith("meta.")), "tag", "revision"]
    machines: dict[Hashable, set[str | None]] = {}
    for report in ordered:
        job = csv_job(report) if report.imported else tuple(map(report.settings.get, keys))
        later, machine = machines.setdefault(job, set()), machine_of(report)
        # A job that failed early does not say where it ran.
        if later and (machine is None or not later.isdisjoint((machine, None))):
            yield report
        later.add(machine)


def _of_older_files(ordered: list[Report]) -> Iterator[tuple[Report, Outdated]]:
    """What the latest job found under a name is current, whether or not that job went well."""
    current: dict[Hashable, tuple[tuple[str, int], set[str]]] = {}
    for report in ordered:
        moment = (_time(report), report.row["run"])
        for name, fingerprint, why in _files(report):
            if fingerprint:
                latest, found = current.setdefault(name, (moment, set()))
                if moment == latest:
                    found.add(fingerprint)
                elif fingerprint not in found:
                    yield report, why


def _files(report: Report) -> list[tuple[Hashable, str | None, Outdated]]:
    settings, others = report.settings, report.model.get("other_fingerprints", {})
    # These options decide which files a fingerprint covers. A function's also covers the inputs that it makes.
    model: Hashable = (*model_of(report), settings.get("no_weights"), settings.get("trust_remote_code"))
    if report.model.get("source") == "function":
        model = (model, *((key, value) for key, value in settings.items() if key.startswith(_MAKE_A_FUNCTIONS_MODEL)))
    examples = [settings.get(key) for key in _CHOOSE_THE_EXAMPLES] if "inputs" in others else ()
    return [
        ((model, "inputs", *examples), others.get("inputs"), Outdated.OLDER_EXAMPLES),
        ((model, "preprocessor"), others.get("preprocessor"), Outdated.OLDER_WEIGHTS),
        ((model, "reference", settings.get("reference")), others.get("reference"), Outdated.OLDER_WEIGHTS),
        (model, report.model.get("fingerprint"), Outdated.OLDER_WEIGHTS),
    ]


def has_no_weights(report: Report) -> bool:
    """Whether random weights stood in for the model's own. A built-in model has no others."""
    row = report.row
    stood_in = str(row.get("no_weights")).lower() == "true" or row["weights"] == "random"
    return stood_in and not str(row["model"]).startswith("builtin:")


def _random_beside_real(reports: Sequence[Report]) -> list[Report]:
    if not (random := set(filter(has_no_weights, reports))):
        return []
    # A CSV's row that failed early does not say which weights it would have had.
    real = {
        model_of(report)
        for report in reports
        if report not in random and (report.row["weights"] or report.row.get("no_weights") is not None)
    }
    return [report for report in random if model_of(report) in real]


def _as_imported(reports: Sequence[Report]) -> Iterator[tuple[Report, Outdated]]:
    """A summary.csv has no fingerprints or times, but says what they showed."""
    for report in reports:
        if (cell := report.imported.get("cells", {}).get("outdated")) and cell in list(Outdated):
            yield report, Outdated(cell)


def _time(report: Report) -> str:
    return report.finished_at or report.started_at or ""
