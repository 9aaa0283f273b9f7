"""What the page's script is given. Whatever takes a rule is decided here, where the other views share it."""

import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Hashable
from typing import Any

from runner import __version__
from runner.codec import JsonObject
from runner.decisions.funnel import STEPS
from runner.decisions.ranking import rank_table
from runner.decisions.work import (
    TRAFFIC,
    Workload,
    direction,
    is_rankable,
    is_work,
    latency_ms,
    machine_of,
    memory_mib,
    p95_column,
    speedup_of,
    throughput,
    workload,
)
from runner.results.metrics import METRICS, is_rough
from runner.results.report import Report, Row
from runner.results.table import Table
from runner.views import text
from runner.views.labels import settings_label
from runner.views.overview import differing_keys
from runner.views.remarks import answers_apart
from runner.views.sections import named_funnels, sections

_AS_THEY_ARE = (
    "job",
    "model",
    "backend",
    "dtype",
    "batch_size",
    "strategy",
    "status",
    "stage",
    "error",
    "samples",
    "score",
    "agreement",
    "speedup",
    "disturbed",
    "source",
    "ttft_p50_ms",
    "export_s",
    "cost_per_million",
)
_DERIVED = (
    "hub",
    "quantization",
    "settings",
    "run",
    "hardware",
    "workload",
    "ranked",
    "order",
    "rank",
    "unranked",
    "speedup_low",
    "speedup_high",
    "direction",
    "baseline",
    "throughput",
    "unit",
    "latency",
    "is_mean",
    "rough",
    "memory",
    "answers",
    "random",
    "distribution",
    "warnings",
    "doubts",
    "command",
    "place",
    "time",
    "latency_p95_ms",
    "load",
)
# These have a column or a control of their own.
_SHOWN = (
    "model",
    "task",
    "scenario",
    "backend",
    "dtype",
    "quantization",
    "hardware",
    "batch_size",
    "sequence_length",
    "strategy",
    "new_tokens",
    "machine.cpu",
    "baseline",
    "baseline_model",
)
# Warnings that cast doubt on a rank, and so are marked in the leaderboard.
_DOUBTS = (
    "disturbed",
    "other_load",
    "other_gpu_load",
    "steal",
    "throttled",
    "few_pairs",
    "baseline_mismatch",
    "other_architecture",
    "slow_sender",
    "unconfirmed",
    "failed_requests",
)
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


class _Numbered(dict[Hashable, int]):
    """Gives each value a number, so that thousands of rows need not repeat it."""

    def __missing__(self, value: Hashable) -> int:
        self[value] = len(self)
        return self[value]


def page_data(table: Table) -> JsonObject:
    differing = [key for key in differing_keys(table) if key not in _SHOWN and not is_work(key)]
    of_a_run = [key for key in differing if key in ("tag", "run", "folder") or key.startswith(("versions.", "meta."))]
    of_a_job = [key for key in differing if key not in of_a_run]
    hardware, standings = _hardware_labels(table), _standings(table)
    workloads, places, warnings = _Numbered(), _Numbered(), _Numbered()

    @functools.cache
    def label(values: tuple[object, ...], keys: tuple[str, ...]) -> str:
        return settings_label(dict(zip(keys, values, strict=True)), keys, differing)

    def line(row: Row, report: Report) -> list[Any]:
        speedup = speedup_of(row)
        return [
            *map(row.__getitem__, _AS_THEY_ARE),
            _is_on_the_hub(row, report),
            text.quantization(row) if row["quantization"] not in (None, "none") else None,
            *(label(tuple(map(row.get, keys)), tuple(keys)) for keys in (of_a_job, of_a_run)),
            hardware[row["hardware"], machine_of(report)],
            workloads[workload(row)],
            is_rankable(row),
            *standings.get(report, (None, None)),
            text.why_unranked(row),
            *((speedup.low, speedup.high) if speedup else (None, None)),
            direction(row),
            text.baseline_name(report) or None,
            *throughput(row),
            latency_ms(row),
            row["latency_p50_ms"] is None,
            is_rough(p95_column(row), row),
            memory_mib(row),
            text.answers(row),
            text.is_random(row),
            report.distribution,
            [warnings[note] for note in (*(own.message for own in report.warnings), _apart(row)) if note],
            [warnings[caution.message] for caution in report.warnings if caution.kind in _DOUBTS],
            text.command(report),
            places[_place(report)],
            report.finished_at,
            row[p95_column(row)],
            _load(row, report) if report.load else None,
        ]

    return {
        "version": __version__,
        "fields": [*_AS_THEY_ARE, *_DERIVED],
        "rows": [line(row, report) for row, report in zip(table.rows, table.reports, strict=True)],
        "workloads": [_described(work) for work in workloads],
        "places": [{"machine": dict(machine), "versions": dict(versions)} for machine, versions in places],  # type: ignore[misc,has-type]
        "warnings": list(warnings),
        "labels": {
            name: [METRICS[name].label, METRICS[name].unit] for name in (*_AS_THEY_ARE, *_DERIVED) if name in METRICS
        },
        "funnel": {"steps": STEPS, "counts": [[name, funnel.counts] for name, funnel in named_funnels(table).items()]},
        "sections": [dataclasses.asdict(section) for section in sections(table)],
    }


def _standings(table: Table) -> dict[Report, tuple[int, int]]:
    """Each row's position in the order of all rows, and its rank on its board, which holds every model."""
    ranking = rank_table(table)
    return {place.report: (ranking.positions[place.report], place.rank) for place in ranking.places_by_work()}


def _load(row: Row, report: Report) -> JsonObject:
    """For the chart of response time against rate, which joins a candidate's rows of different rates."""
    work = workload(row)
    others = tuple(pair for pair in work.others if pair[0] not in TRAFFIC or pair[1] == "constant")
    return {
        "curve": [point[:2] for point in report.load.get("curve", ())],
        "measured": report.load.get("measured", []),
        "limit": row["response_limit_ms"],
        "capacity": text.capacity(row),
        "request": dataclasses.replace(work, others=others).describe(),
    }


def _apart(row: Row) -> str | None:
    return (words := answers_apart(row)) and words[0].upper() + words[1:]


def _described(work: Any) -> dict[str, str]:
    assert isinstance(work, Workload)
    scenario, _, rest = work.describe().partition(", ")
    return {"scenario": scenario, "rest": rest, "family": work.describe(strategy=False)}


def _hardware_labels(table: Table) -> dict[tuple[str | None, str | None], str]:
    """One preset's name on two kinds of machine is two kinds of hardware."""
    pairs = {(row["hardware"], machine_of(report)) for row, report in zip(table.rows, table.reports, strict=True)}
    known = [name for name, machine in pairs if machine]
    return {
        (name, machine): f"{name or 'unnamed'} ({machine})" if machine and known.count(name) > 1 else name or "unnamed"
        for name, machine in pairs
    }


def _is_on_the_hub(row: Row, report: Report) -> bool:
    """A folder's name can look like an id."""
    return bool(_HUB_ID.fullmatch(row["model"] or "")) if report.imported else report.model.get("source") == "hub"


def _place(report: Report) -> Hashable:
    """Without the host's name, since the page may be published."""
    machine = report.machine
    facts = {name: machine.get(name) for name in ("cpu", "cpus", "memory_bytes", "system")}
    facts["gpus"] = ", ".join(
        f"{count} × {name}" for name, count in Counter(map(str, machine.get("gpus") or ())).items()
    )
    return tuple(facts.items()), tuple(report.versions.items())
