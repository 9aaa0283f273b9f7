"""report.json, which holds everything about one job but its timed calls, and samples.json, which holds those."""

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

from runner.codec import JsonObject, decode, encode
from runner.results.sections import (
    BaselineSection,
    ExportSection,
    ImportedSection,
    LoadSection,
    ModelSection,
    ProfileSection,
    RaceSection,
    SavedSection,
)
from runner.results.stats.samples import Samples, all_seconds
from runner.results.warnings import JobWarning, WarningKind
from runner.schema.machine import MachineInfo
from runner.schema.root import NOT_SETTINGS
from runner.status import Stage, Status

FORMAT_VERSION = 1
MAX_BYTES = 16 * 2**20

CONFIG_FILE = "config.yaml"
REPORT_FILE = "report.json"
SAMPLES_FILE = "samples.json"
LOG_FILE = "job.log"

# <readable-name>-<hash>, and -2, -3 for a job that was measured again.
JOB_NAME = re.compile(r"(?P<base>.+-[0-9a-f]{10})(?:-(?P<run>[0-9]+))?")


class UnreadableReport(Exception):
    pass


class NewerReport(UnreadableReport):
    pass


# One line of the table: a column's name, and its cell.
Row = dict[str, Any]
# By column name. Only the columns that end in _source hold text.
Metrics = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Report:
    job: str
    config: JsonObject
    status: Status = Status.INCOMPLETE
    stage: Stage | None = Stage.QUEUE
    error: str | None = "Not started."
    warnings: list[JobWarning] = field(default_factory=list)
    metrics: Metrics = field(default_factory=dict)
    model: ModelSection = field(default_factory=ModelSection)
    shapes: dict[str, int] = field(default_factory=dict)
    # What the runtime says that it did. Each backend adds keys of its own.
    ran: JsonObject = field(default_factory=dict)
    export: ExportSection = field(default_factory=ExportSection)
    saved: SavedSection = field(default_factory=SavedSection)
    profile: ProfileSection = field(default_factory=ProfileSection)
    baseline: BaselineSection = field(default_factory=BaselineSection)
    # Each rank's own figures, where there are several.
    ranks: list[JsonObject] = field(default_factory=list)
    machine: MachineInfo = field(default_factory=MachineInfo)
    versions: dict[str, str] = field(default_factory=dict)
    started_at: str | None = None
    finished_at: str | None = None
    # The least latency in ms, its 5th, 25th, 50th, 75th and 95th percentiles, and the greatest.
    distribution: list[float] = field(default_factory=list)
    # Other processes kept its threads from their cores, so its timings show nothing about the model.
    disturbed: bool = False
    # These three are not stored: the job's folder, a short name of its sweep's, and the source of an imported row.
    path: str = ""
    folder: str | None = None
    imported: ImportedSection = field(default_factory=ImportedSection)
    load: LoadSection = field(default_factory=LoadSection)
    race: RaceSection = field(default_factory=RaceSection)

    @functools.cached_property
    def row(self) -> Row:
        from runner.results.table import make_row  # That module needs this class.

        return make_row(self)

    @functools.cached_property
    def settings(self) -> JsonObject:
        """Its config, by dotted keys."""
        # An older report lacks this key. It must still count as a run of the same job.
        flat: JsonObject = {"chat_template": "auto"} if "own_lengths" in self.config else {}
        for key, value in self.config.items():
            if key not in NOT_SETTINGS:
                if type(value) in (dict, list):
                    flat.update(_flat_section(key, value))
                else:
                    flat[key] = value
        return flat

    @functools.cached_property
    def derived(self) -> dict[str, Any]:
        """What decisions have worked out from its row, so that the next view need not."""
        return {}

    @property
    def kind(self) -> str | None:
        """Its scenario's kind, such as generation."""
        return self.settings.get("scenario.kind") or self.settings.get("scenario.name")

    def ended(self, status: Status, stage: Stage | None, error: str) -> "Report":
        return dataclasses.replace(self, status=status, stage=stage, error=error, finished_at=now())

    def to_json(self) -> str:
        stored = {"format_version": FORMAT_VERSION} | {key: getattr(self, key) for key in _STORED}
        stored = {key: value for key, value in stored.items() if value or key not in ("load", "race")}
        return encode(stored, indent=1) + "\n"


_STORED = [key.name for key in dataclasses.fields(Report) if key.name not in ("path", "folder", "imported")]
_MAPPINGS = [key for key, empty in vars(Report("", {})).items() if empty == {}]
_RECENT_SECTIONS: dict[str, list[tuple[Any, JsonObject]]] = {}


def samples_json(samples: Samples) -> str:
    return encode({"format_version": FORMAT_VERSION, **vars(samples)}, separators=(",", ":")) + "\n"


def read_samples(report: Report) -> Samples | None:
    """None where its folder has none that can be read."""
    try:
        samples = decode(Samples, json.loads(Path(report.path, SAMPLES_FILE).read_bytes()))
        return samples if report.path and min(all_seconds(samples.job)) > 0 else None
    except (OSError, ValueError, TypeError, AttributeError):
        return None


def flatten(tree: Mapping[str, Any], prefix: str = "") -> JsonObject:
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


def _flat_section(key: str, section: Any) -> JsonObject:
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


def read_report(path: Path | str, *, compact: bool = False, folder: str | None = None) -> Report:
    """`compact` reads more slowly, and shares the keys with other reports, which saves over a third of its memory."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123  Path is slow, over thousands of jobs.
            if os.fstat(file.fileno()).st_size > MAX_BYTES:
                raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
            stored = json.loads(file.read(), object_pairs_hook=_with_shared_keys if compact else None)
        if stored["format_version"] > FORMAT_VERSION:
            raise NewerReport(f"{path} has format {stored['format_version']}, from a newer runner. Upgrade to read it.")
        return from_stored(stored, path=os.fspath(path).rpartition("/")[0], folder=folder)
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UnreadableReport(f"{path} cannot be read ({reason}). Resume its sweep to measure it again.") from error


def _with_shared_keys(pairs: list[tuple[str, Any]]) -> JsonObject:
    return {sys.intern(key): value for key, value in pairs}


def from_stored(stored: JsonObject, **unstored: Any) -> Report:
    """Raises ValueError, TypeError or KeyError for a report of the wrong form."""
    values = {key: stored[key] for key in _STORED if key in stored}
    values["status"] = Status(stored.get("status", Status.INCOMPLETE))
    if stored.get("stage") is not None:
        values["stage"] = Stage(stored["stage"])
    values["warnings"] = [
        JobWarning(WarningKind(item["kind"]), item["message"], item["remedy"]) for item in stored.get("warnings", [])
    ]
    report = Report(**values, **unstored)
    for key in _MAPPINGS:
        if not isinstance(getattr(report, key), dict):
            raise ValueError(f"its {key} is no mapping")
    if not isinstance(report.ranks, list) or not isinstance(report.model.get("examples", {}), dict):
        raise ValueError("its ranks or examples have the wrong form")
    if type(report.disturbed) is not bool or type(report.baseline.get("pairs", 0)) is not int:
        raise ValueError("its disturbed or its baseline's pairs have the wrong form")
    for points, width in ((report.load.get("curve", []), 4), (report.load.get("measured", []), 2)):
        if any(len(point) != width or not {*map(type, point)} <= {int, float, type(None)} for point in points):
            raise ValueError("its load has the wrong form")
    others, theirs = report.model.get("other_fingerprints", {}), report.baseline.get("versions") or {}
    if {type(others), type(theirs), type(report.config.get("baseline_backend") or {})} != {dict}:
        raise ValueError("its fingerprints or its baseline are no mappings")
    for name, value in report.metrics.items():
        if type(value) is float:
            report.metrics[name] = value if math.isfinite(value) else None
        elif not (value is None or type(value) is int or (name.endswith("_source") and type(value) is str)):
            raise ValueError(f"its {name} is no number")
    texts = (report.error, report.started_at, report.finished_at, *report.versions.values())
    if report.race:
        texts += (report.race.get("dropped"), *report.race.get("turns", ()))
        if answer := report.race.get("answer"):
            texts += (answer["sentence"], answer["rivals"], answer["limits"], answer["until"], *answer["doubts"])
    texts += (report.model.get("fingerprint"), report.machine.get("host"), *others.values(), *theirs.values())
    if not isinstance(report.job, str) or not {type(text) for text in texts} <= {str, type(None)}:
        raise ValueError("its name, error, times, versions or fingerprints are no text")
    return report
