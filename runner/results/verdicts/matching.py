"""Which job of one run is which job of another."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from runner.results.report import Report
from runner.results.table import FREE_FORM, SETTINGS, is_hidden
from runner.results.verdicts.runs import base_name, csv_job, is_job_key, newest_first, setting_keys
from runner.results.verdicts.work import machine_of
from runner.status import Status

# What two runs of a job should have in common, from the closest match to the loosest.
_LIKENESS = (
    ("machine", "label", "host", "folder", "method"),
    ("machine", "label", "host", "folder"),
    ("machine", "label", "folder", "method"),
    ("machine", "label", "folder"),
    ("machine", "label", "method"),
    ("machine", "label"),
    ("processor", "label"),
    ("machine", "host", "folder"),
    ("machine", "folder"),
    ("processor",),
    ("label", "folder"),
    ("label",),
    (),
)
# Two measurements are never equal in all of these.
_FIGURES = (
    "latency_p50_ms",
    "latency_mean_ms",
    "latency_p95_ms",
    "throughput_samples_s",
    "output_tokens_s",
    "speedup",
    "agreement",
    "accuracy",
    "process_memory_mib",
)


@dataclass(frozen=True)
class Matches:
    pairs: list[tuple[Report, Report]]
    only_old: list[Report]
    only_new: list[Report]


@dataclass(frozen=True)
class _Run:
    report: Report
    processor: str | None
    # The processor with its number of cores, which a CSV lacks.
    machine: Hashable | None
    host: str | None
    label: Hashable
    # Its sweep's folder, if both sides have one of that name.
    folder: str | None
    # Its baseline, and how long it was measured.
    method: Hashable


def match(old: Sequence[Report], new: Sequence[Report]) -> Matches:
    """In NEW the latest try of a job counts, even if it never ended. In OLD the latest that ended does."""
    before, after = setting_keys(old), setting_keys(new)
    # A CSV has the task, threads and length that were found, where a config may leave them open.
    as_found = any(report.imported for report in (*old, *new))
    every = sorted(filter(is_job_key, before | after))
    # An option that one side lacks came with a later release, or was left out of a CSV. A free-form one was not set.
    shared = [key for key in every if (key in before and key in after) or (FREE_FORM.search(key) and not as_found)]
    one_sided = sorted({*every} - {*shared})
    method = sorted(key for key in before & after if key not in (*every, "run", "folder") and not is_hidden(key))
    folders = {report.row["folder"] for report in old} & {report.row["folder"] for report in new}

    def variants(reports: list[Report]) -> dict[Hashable, dict[Hashable, list[_Run]]]:
        jobs: dict[Hashable, dict[Hashable, list[_Run]]] = {}
        for report in reports:
            values = report.settings
            if as_found:
                values = values | {key: report.row[column] for column, key in SETTINGS.items()}
            job = jobs.setdefault(tuple(map(values.get, shared)), {})
            runs = job.setdefault(tuple(map(values.get, one_sided)), [])
            run = _run(report, method, folders)
            if not any(_replaces(later, run) for later in runs):
                runs.append(run)
        return jobs

    olds = variants(sorted(newest_first(old), key=lambda report: report.status == Status.INCOMPLETE))
    news = variants(newest_first(new))
    partner = {
        ours: theirs
        for job, own in news.items()
        for earlier, later in _same_variants(list(olds.get(job, {}).values()), list(own.values()), one_sided)
        for theirs, ours in _closest_runs(earlier, later)
    }
    counted = {run.report for side in (olds, news) for job in side.values() for runs in job.values() for run in runs}
    matched = set(partner.values())
    return Matches(
        [(partner[report], report) for report in new if report in partner],
        [report for report in old if report in counted and report not in matched],
        [report for report in new if report in counted and report not in partner],
    )


def is_same_measurement(one: Report, other: Report) -> bool:
    """The same folder, a copy of it, or its row in a CSV."""
    if one.path and one.path == other.path:
        return True
    if one.job != other.job or _outline(one) != _outline(other):
        return False
    return bool(one.imported or other.imported or (one.started_at and one.started_at == other.started_at))


def without(outer: Sequence[Report], inner: Sequence[Report]) -> list[Report]:
    """What a folder holds beside the results of another that lies inside it."""
    known: dict[str, list[Report]] = {}
    for report in inner:
        known.setdefault(report.job, []).append(report)
    return [own for own in outer if not any(is_same_measurement(own, other) for other in known.get(own.job, ()))]


def _labels(report: Report) -> Hashable:
    return frozenset((key, str(value)) for key, value in report.settings.items() if key.startswith("meta."))


def _outline(report: Report) -> tuple[object, ...]:
    figures = map(report.row.get, _FIGURES)
    return report.status, *(figure and f"{figure:.9g}" for figure in figures)


def _run(report: Report, method: list[str], folders: set[str | None]) -> _Run:
    settings, processor = report.settings, machine_of(report)
    return _Run(
        report,
        processor,
        processor and (processor, report.machine.get("cpus")),
        report.machine.get("host"),
        (settings.get("tag") or None, settings.get("revision"), _labels(report)),
        report.row["folder"] if report.row["folder"] in folders else None,
        tuple(map(settings.get, method)),
    )


def _replaces(later: _Run, run: _Run) -> bool:
    if later.report.imported or run.report.imported:
        return csv_job(later.report) == csv_job(run.report) and later.machine == run.machine
    if (later.label, later.folder, later.method) != (run.label, run.folder, run.method):
        return False
    # A job that never started does not say where it would have run. Within a sweep, Slurm may pick any node.
    same_host = later.host == run.host or later.report.folder == run.report.folder
    return later.machine is None or run.machine is None or (later.machine == run.machine and same_host)


def _same_variants(
    old: list[list[_Run]], new: list[list[_Run]], one_sided: list[str]
) -> Iterator[tuple[list[_Run], list[_Run]]]:
    """Jobs that differ only in options that the other side lacks. The one that leaves those alone is the same job."""
    candidates = []
    for (left, earlier), (right, later) in itertools.product(enumerate(old), enumerate(new)):
        pair = (earlier[0].report, later[0].report)
        # A job's name covers the options that are not at their defaults.
        renamed = {base_name(run.report) for run in earlier}.isdisjoint(base_name(run.report) or "" for run in later)
        asked = sum(_asked_for(report, one_sided) for report in pair)
        if not (renamed and asked) or any(report.imported for report in pair):
            candidates.append((renamed, asked, pair[0].job, pair[1].job, left, right))
    free_old, free_new = dict(enumerate(old)), dict(enumerate(new))
    for *_, left, right in sorted(candidates):
        if left in free_old and right in free_new:
            yield free_old.pop(left), free_new.pop(right)


def _asked_for(report: Report, keys: list[str]) -> int:
    arguments = report.config.get("arguments") or ()
    return len({str(argument).lstrip("+").partition("=")[0] for argument in arguments}.intersection(keys))


def _closest_runs(old: list[_Run], new: list[_Run]) -> Iterator[tuple[Report, Report]]:
    """Each machine and tag with its own. What is left over is matched more loosely, as when every run has a new tag."""
    for facts in _LIKENESS:
        if not (old and new):
            return
        latest = {tuple(getattr(run, fact) for fact in facts): run for run in reversed(old)}
        found = {run: latest.get(tuple(getattr(run, fact) for fact in facts)) for run in new}
        yield from ((theirs.report, ours.report) for ours, theirs in found.items() if theirs)
        taken = set(found.values())
        old, new = [run for run in old if run not in taken], [run for run in new if found[run] is None]
