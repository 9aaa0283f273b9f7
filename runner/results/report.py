"""report.json, which holds everything about one job but its timed calls, and samples.json, which holds those."""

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
from typing import Any, TypedDict

import msgspec

from runner.codec import JsonObject, decode, encode
from runner.results.sections import (
    BaselineSection,
    ExportSection,
    ImportedSection,
    LoadSection,
    ModelSection,
    Outcome,
    ProfileSection,
    RaceSection,
    SavedSection,
)
from runner.results.stats.samples import Samples, all_seconds
from runner.results.warnings import JobWarning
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
    def settings(self) -> JsonObject:
        """Its config, by dotted keys."""
        # An older report lacks this key. It must still count as a run of the same job.
        flat: JsonObject = {"chat_template": "auto"} if "own_lengths" in self.config else {}
        return flat | flatten({key: value for key, value in self.config.items() if key not in NOT_SETTINGS})

    @property
    def is_checked_in_full(self) -> bool:
        """A race checks most of its candidates on a sample of the examples."""
        return self.race.get("checked_all", True)

    @property
    def was_dropped(self) -> bool:
        """Whether `decide` chose another candidate, or none."""
        if result := self.race.get("result"):
            return result.outcome != Outcome.CHOSEN
        return bool(self.race.get("dropped"))

    @property
    def time(self) -> str:
        """When it ended, or else when it began. Empty for a job that never started."""
        return self.finished_at or self.started_at or ""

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


class _Ran(TypedDict, total=False):
    """The keys of `ran` that become cells."""

    threads: int | None
    dtype: str | None
    kernel_dtype: str | None
    quantization: str | None
    quantization_method: str | None
    adapter: str | None


class _Config(TypedDict, total=False):
    baseline_backend: JsonObject | None
    idle_options: list[str] | None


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
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        elif isinstance(value, list):
            flat[f"{prefix}{key}"] = json.dumps(value, ensure_ascii=False)
        else:
            flat[f"{prefix}{key}"] = value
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
    checked = msgspec.convert(values, Report)
    msgspec.convert(checked.config, _Config)
    msgspec.convert(checked.ran, _Ran)
    for name, value in checked.metrics.items():
        if isinstance(value, float):
            checked.metrics[name] = value if math.isfinite(value) else None
        elif not (value is None or type(value) is int or (name.endswith("_source") and isinstance(value, str))):
            raise ValueError(f"its {name} is no number")
    # msgspec drops the keys that a section does not declare, and another release may have stored some.
    sections: JsonObject = {
        key: value for key, value in values.items() if isinstance(value, dict) and key not in ("metrics", "race")
    }
    return dataclasses.replace(checked, **sections, **unstored)
