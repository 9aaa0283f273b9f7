"""One job's folder. A result in it is never touched again. A try that failed or was disturbed moves to attempts/."""

import contextlib
import dataclasses
import shutil
from pathlib import Path
from typing import Any

import yaml

from runner.errors import StorageError
from runner.files import locked, write_atomically, writing
from runner.job.cache import Entry
from runner.results.report import (
    CONFIG_FILE,
    LOG_FILE,
    REPORT_FILE,
    SAMPLES_FILE,
    NewerReport,
    Report,
    UnreadableReport,
    read_report,
    samples_json,
)
from runner.results.stats.samples import Samples
from runner.schema.root import Config
from runner.status import MEASURED
from runner.views.markdown import job_markdown

TICKET_FILE = "slurm.json"
SCRATCH_FOLDER = ".scratch"
# While the job runs, this holds its stage.
STAGE_FILE = ".stage"
GRAPHS_FOLDER = "graphs"
_MARKDOWN_FILE = "report.md"
MODEL_FOLDER = "model"


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.log = path / LOG_FILE

    def report(self) -> Report | None:
        try:
            return read_report(self.path / REPORT_FILE)
        except UnreadableReport:
            return None

    def holds_a_result(self) -> bool:
        try:
            report = read_report(self.path / REPORT_FILE)
        except UnreadableReport as error:
            return isinstance(error, NewerReport)
        return report.status in MEASURED and not report.disturbed

    def claim(self, *, wait: bool = False) -> contextlib.AbstractContextManager[bool]:
        """Yields False while another process runs this job."""
        return locked(self.path / ".lock", wait=wait)

    def is_claimed(self) -> bool:
        with contextlib.suppress(StorageError), self.claim() as free:
            return not free
        return False

    def queue(self, config: Config, *, submitted: bool = False) -> Report:
        """Writes the config, and a report that says `incomplete` until the job ends, however it ends.

        A `submitted` job is now on its node, and keeps the record of its submission.
        """
        report = Report(self.path.name, dataclasses.asdict(config))
        with writing(self.path):
            self.path.mkdir(exist_ok=True)
            # Drafts that a killed writer left. A submitted job's ticket may be being written just now.
            if not submitted:
                for draft in self.path.glob(".*.tmp"):
                    draft.unlink()
            self._keep_attempt()
        text = yaml.dump(
            report.config, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), sort_keys=False, allow_unicode=True
        )
        write_atomically(self.path / CONFIG_FILE, text)
        self.note(report)
        for name in (LOG_FILE, _MARKDOWN_FILE, SAMPLES_FILE, STAGE_FILE):
            (self.path / name).unlink(missing_ok=True)
        if not submitted:
            (self.path / TICKET_FILE).unlink(missing_ok=True)
        for name in (MODEL_FOLDER, GRAPHS_FOLDER, SCRATCH_FOLDER):
            shutil.rmtree(self.path / name, ignore_errors=True)
        return report

    def keep(self, files: Entry[Any], name: str) -> None:
        with writing(self.path / name):
            files.copy_to(self.path / name)

    def note(self, report: Report) -> None:
        write_atomically(self.path / REPORT_FILE, report.to_json())

    def save(self, report: Report, samples: Samples | None = None) -> None:
        """report.json comes last, so that one which says `ok` has all its files."""
        shutil.rmtree(self.path / SCRATCH_FOLDER, ignore_errors=True)
        (self.path / STAGE_FILE).unlink(missing_ok=True)
        if samples:
            write_atomically(self.path / SAMPLES_FILE, samples_json(samples), durable=True)
        write_atomically(self.path / _MARKDOWN_FILE, job_markdown(report))
        write_atomically(self.path / REPORT_FILE, report.to_json(), durable=True)

    def _keep_attempt(self) -> None:
        if not (self.path / REPORT_FILE).exists():
            return
        report = self.report()
        if report and not (report.started_at or report.finished_at):
            return
        attempts = self.path / "attempts"
        last = max((int(path.name) for path in attempts.glob("*") if path.name.isdigit()), default=0)
        attempt = attempts / str(last + 1)
        attempt.mkdir(parents=True)
        for file in self.path.iterdir():
            if file.is_file() and not file.name.startswith("."):
                shutil.copy2(file, attempt)
