"""report.json: everything about one job but its raw samples."""

import dataclasses
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
MAX_BYTES = 16 * 2**20

CONFIG_FILE = "config.yaml"
REPORT_FILE = "report.json"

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
        return f"{self.message} {self.remedy}"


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

    @property
    def kind(self) -> str | None:
        """Its scenario's kind, such as generation."""
        scenario = self.config.get("scenario")
        return scenario.get("kind") if isinstance(scenario, dict) else None

    def end(self, status: str, stage: str | None = None, error: str | None = None) -> None:
        self.status, self.stage, self.error, self.finished_at = status, stage, error, now()

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}, indent=1) + "\n"


_MAPPINGS = ("config", *(key.name for key in dataclasses.fields(Report) if key.default_factory is dict))


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def read_report(path: Path) -> Report:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES // 2**20} MiB")
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise NewerReport(f"{path} has format {stored['format_version']}, from a newer runner. Upgrade to read it.")
        return _checked(stored)
    except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UnreadableReport(f"{path} cannot be read ({reason}). Resume its sweep to measure it again.") from error


def _checked(stored: dict[str, Any]) -> Report:
    report = Report(**{key.name: stored[key.name] for key in dataclasses.fields(Report) if key.name in stored})
    report.warnings = [Caution(item["kind"], item["message"], item["remedy"]) for item in stored.get("warnings", [])]
    if report.status not in STATUSES:
        raise ValueError(f"its status is {report.status!r}")
    for key in _MAPPINGS:
        if not isinstance(getattr(report, key), dict):
            raise ValueError(f"its {key} is no mapping")
    if not isinstance(report.ranks, list) or not isinstance(report.model.get("examples", {}), dict):
        raise ValueError("its ranks or examples have the wrong form")
    for name, value in report.metrics.items():
        if not isinstance(value, int | float | None) and not name.endswith("_source"):
            raise ValueError(f"its {name} is no number")
    return report
