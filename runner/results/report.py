"""report.json: everything about one job but its raw samples."""

import copy
import dataclasses
import functools
import json
import math
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from runner.schema.root import NOT_SETTINGS

FORMAT_VERSION = 1
MAX_BYTES = 16 * 2**20

CONFIG_FILE = "config.yaml"
REPORT_FILE = "report.json"

# <readable-name>-<hash>, and -2, -3 for a job that was measured again.
JOB_NAME = re.compile(r"(?P<base>.+-[0-9a-f]{10})(?:-(?P<run>[0-9]+))?")

MEASURED = ("ok", "mismatch")
FAULTS = ("failed", "crashed", "oom", "timeout")
STATUSES = (*MEASURED, "unsupported", *FAULTS, "incomplete")


class UnreadableReport(Exception):
    pass


class NewerReport(UnreadableReport):
    pass


@dataclass(frozen=True)
class Caution:
    """A warning. `kind` is stable, for programs; the rest is for people."""

    kind: str
    message: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}".rstrip()


@dataclass(eq=False)
class Report:
    job: str
    config: dict[str, Any]
    status: str = "incomplete"
    stage: str | None = "queue"
    error: str | None = "Not started."
    warnings: list[Caution] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)
    shapes: dict[str, int] = field(default_factory=dict)
    ran: dict[str, Any] = field(default_factory=dict)
    export: dict[str, Any] = field(default_factory=dict)
    saved: dict[str, Any] = field(default_factory=dict)
    profile: dict[str, Any] = field(default_factory=dict)
    baseline: dict[str, Any] = field(default_factory=dict)
    # Each rank's own figures, where there are several.
    ranks: list[dict[str, Any]] = field(default_factory=list)
    machine: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    started_at: str | None = None
    finished_at: str | None = None
    # The least latency in ms, its 5th, 25th, 50th, 75th and 95th percentiles, and the greatest.
    distribution: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        # These are not stored. The job's folder, and a short name of its sweep's:
        self.path = ""
        self.folder: str | None = None
        # For a row from a file that is no job's report: its `source`, and what has no place above.
        self.imported: dict[str, Any] = {}
        # Its row, once it is in a table.
        self.row: dict[str, Any] = {}

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """Its config, by dotted keys."""
        flat = {}
        for key, value in self.config.items():
            if key not in NOT_SETTINGS:
                if type(value) in (dict, list):
                    flat.update(_flat_section(key, value))
                else:
                    flat[key] = value
        return flat

    @property
    def kind(self) -> str | None:
        """Its scenario's kind, such as generation."""
        return self.settings.get("scenario.kind") or self.settings.get("scenario.name")

    def end(self, status: str, stage: str | None = None, error: str | None = None) -> None:
        self.status, self.stage, self.error, self.finished_at = status, stage, error, now()

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}, indent=1) + "\n"


_FIELDS = tuple(key.name for key in dataclasses.fields(Report))
_RECENT_SECTIONS: dict[str, list[tuple[Any, dict[str, Any]]]] = {}
_MAPPINGS = ("config", *(key.name for key in dataclasses.fields(Report) if key.default_factory is dict))


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted keys, with lists as JSON."""
    flat = {}
    for key, value in tree.items():
        if (kind := type(value)) is dict:
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = (
                value if kind is not list else json.dumps(value, ensure_ascii=False) if value else "[]"
            )
    return flat


def _flat_section(key: str, section: Any) -> dict[str, Any]:
    """A sweep's jobs share most of their sections, and comparing one is much quicker than flattening it."""
    recent = _RECENT_SECTIONS.setdefault(key, [])
    for known, flat in recent:
        if known == section:
            return flat
    flat = flatten({key: section})
    recent[:] = [(copy.deepcopy(section), flat), *recent[:15]]
    return flat


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def read_report(path: Path | str, *, compact: bool = False) -> Report:
    """`compact` reads more slowly, and shares the keys with other reports, which saves over a third of its memory."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123  Path is slow, over thousands of jobs.
            if os.fstat(file.fileno()).st_size > MAX_BYTES:
                raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
            stored = json.loads(file.read(), object_pairs_hook=_with_shared_keys if compact else None)
        if stored["format_version"] > FORMAT_VERSION:
            raise NewerReport(f"{path} has format {stored['format_version']}, from a newer runner. Upgrade to read it.")
        return _checked(stored)
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UnreadableReport(f"{path} cannot be read ({reason}). Resume its sweep to measure it again.") from error


def _with_shared_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {sys.intern(key): value for key, value in pairs}


def _checked(stored: dict[str, Any]) -> Report:
    report = Report(**{key: stored[key] for key in _FIELDS if key in stored})
    report.warnings = [Caution(item["kind"], item["message"], item["remedy"]) for item in stored.get("warnings", [])]
    if report.status not in STATUSES:
        raise ValueError(f"its status is {report.status!r}")
    for key in _MAPPINGS:
        if not isinstance(getattr(report, key), dict):
            raise ValueError(f"its {key} is no mapping")
    if not isinstance(report.ranks, list) or not isinstance(report.model.get("examples", {}), dict):
        raise ValueError("its ranks or examples have the wrong form")
    for name, value in report.metrics.items():
        if type(value) is float:
            report.metrics[name] = value if math.isfinite(value) else None
        elif not (value is None or type(value) is int or (name.endswith("_source") and type(value) is str)):
            raise ValueError(f"its {name} is no number")
    texts = (report.stage, report.error, report.started_at, report.finished_at, *report.versions.values())
    if not isinstance(report.job, str) or not {type(text) for text in texts} <= {str, type(None)}:
        raise ValueError("its name, error, times or versions are no text")
    return report
