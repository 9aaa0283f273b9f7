"""Which job of one run is which job of another."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from runner.results.columns import FREE_FORM, SETTINGS, is_hidden
from runner.results.history import base_name, csv_job, is_job_key, newest_first, setting_keys
from runner.results.row import Row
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
    pairs: list[tuple[Row, Row]]
    only_old: list[Row]
    only_new: list[Row]


@dataclass(frozen=True)
class _Run:
    row: Row
    processor: str | None
    # The processor with its number of cores, which a CSV lacks.
    machine: Hashable | None
    host: str | None
    label: Hashable
    # Its sweep's folder, if both sides have one of that name.
    folder: str | None
    # Its baseline, and how long it was measured.
    method: Hashable


def match(old: Sequence[Row], new: Sequence[Row]) -> Matches:
    """In NEW the latest try of a job counts, even if it never ended. In OLD the latest that ended does."""
    before, after = setting_keys(old), setting_keys(new)
    # A CSV has the task, threads and length that were found, where a config may leave them open.
    as_found = any(row.report.imported for row in (*old, *new))
    every = sorted(filter(is_job_key, before | after))
    # An option that one side lacks came with a later release, or was left out of a CSV. A free-form one was not set.
    shared = [key for key in every if (key in before and key in after) or (FREE_FORM.search(key) and not as_found)]
    one_sided = sorted({*every} - {*shared})
    method = sorted(key for key in before & after if key not in (*every, "run", "folder") and not is_hidden(key))
    folders = {row.folder for row in old} & {row.folder for row in new}

    def variants(rows: list[Row]) -> dict[Hashable, dict[Hashable, list[_Run]]]:
        jobs: dict[Hashable, dict[Hashable, list[_Run]]] = {}
        for row in rows:
            values = row.report.settings
            if as_found:
                values = values | {key: row.get(column) for column, key in SETTINGS.items()}
            job = jobs.setdefault(tuple(map(values.get, shared)), {})
            runs = job.setdefault(tuple(map(values.get, one_sided)), [])
            run = _run(row, method, folders)
            if not any(_replaces(later, run) for later in runs):
                runs.append(run)
        return jobs

    olds = variants(sorted(newest_first(old), key=lambda row: row.status == Status.INCOMPLETE))
    news = variants(newest_first(new))
    partner = {
        ours: theirs
        for job, runs in news.items()
        for earlier, later in _same_variants(list(olds.get(job, {}).values()), list(runs.values()), one_sided)
        for theirs, ours in _closest_runs(earlier, later)
    }
    counted = {run.row for side in (olds, news) for job in side.values() for runs in job.values() for run in runs}
    matched = set(partner.values())
    return Matches(
        [(partner[row], row) for row in new if row in partner],
        [row for row in old if row in counted and row not in matched],
        [row for row in new if row in counted and row not in partner],
    )


def is_same_measurement(one: Row, other: Row) -> bool:
    """The same folder, a copy of it, or its row in a CSV."""
    if one.report.path and one.report.path == other.report.path:
        return True
    if one.job != other.job or _outline(one) != _outline(other):
        return False
    return bool(
        one.report.imported
        or other.report.imported
        or (one.report.started_at and one.report.started_at == other.report.started_at)
    )


def without(outer: Sequence[Row], inner: Sequence[Row]) -> list[Row]:
    """What a folder holds beside the results of another that lies inside it."""
    known: dict[str, list[Row]] = {}
    for row in inner:
        known.setdefault(row.job, []).append(row)
    return [row for row in outer if not any(is_same_measurement(row, other) for other in known.get(row.job, ()))]


def _labels(row: Row) -> Hashable:
    return frozenset((key, str(value)) for key, value in row.report.settings.items() if key.startswith("meta."))


def _outline(row: Row) -> tuple[object, ...]:
    figures = map(row.get, _FIGURES)
    return row.status, *(figure and f"{figure:.9g}" for figure in figures)


def _run(row: Row, method: list[str], folders: set[str | None]) -> _Run:
    settings, processor = row.report.settings, row.processor
    return _Run(
        row,
        processor,
        processor and (processor, row.report.machine.get("cpus")),
        row.report.machine.get("host"),
        (settings.get("tag") or None, settings.get("revision"), _labels(row)),
        row.folder if row.folder in folders else None,
        tuple(map(settings.get, method)),
    )


def _replaces(later: _Run, run: _Run) -> bool:
    if later.row.report.imported or run.row.report.imported:
        return csv_job(later.row) == csv_job(run.row) and later.machine == run.machine
    if (later.label, later.folder, later.method) != (run.label, run.folder, run.method):
        return False
    # A job that never started does not say where it would have run. Within a sweep, Slurm may pick any node.
    same_host = later.host == run.host or later.row.folder == run.row.folder
    return later.machine is None or run.machine is None or (later.machine == run.machine and same_host)


def _same_variants(
    old: list[list[_Run]], new: list[list[_Run]], one_sided: list[str]
) -> Iterator[tuple[list[_Run], list[_Run]]]:
    """Jobs that differ only in options that the other side lacks. The one that leaves those alone is the same job."""
    candidates = []
    for (left, earlier), (right, later) in itertools.product(enumerate(old), enumerate(new)):
        pair = (earlier[0].row, later[0].row)
        # A job's name covers the options that are not at their defaults.
        renamed = {base_name(run.row) for run in earlier}.isdisjoint(base_name(run.row) or "" for run in later)
        asked = sum(_asked_for(row, one_sided) for row in pair)
        if not (renamed and asked) or any(row.report.imported for row in pair):
            candidates.append((renamed, asked, pair[0].job, pair[1].job, left, right))
    free_old, free_new = dict(enumerate(old)), dict(enumerate(new))
    for *_, left, right in sorted(candidates):
        if left in free_old and right in free_new:
            yield free_old.pop(left), free_new.pop(right)


def _asked_for(row: Row, keys: list[str]) -> int:
    arguments = row.report.config.get("arguments") or ()
    return len({str(argument).lstrip("+").partition("=")[0] for argument in arguments}.intersection(keys))


def _closest_runs(old: list[_Run], new: list[_Run]) -> Iterator[tuple[Row, Row]]:
    """Each machine and tag with its own. What is left over is matched more loosely, as when every run has a new tag."""
    for facts in _LIKENESS:
        if not (old and new):
            return
        latest = {tuple(getattr(run, fact) for fact in facts): run for run in reversed(old)}
        found = {run: latest.get(tuple(getattr(run, fact) for fact in facts)) for run in new}
        yield from ((theirs.row, ours.row) for ours, theirs in found.items() if theirs)
        taken = set(found.values())
        old, new = [run for run in old if run not in taken], [run for run in new if found[run] is None]
