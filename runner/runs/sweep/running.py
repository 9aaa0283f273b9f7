"""A sweep that has begun. Jobs can be added to it, and run on this machine, one at a time."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from runner.config.expand import Expansion
from runner.job.cache import cache_root
from runner.job.context import SweepResources
from runner.job.run import run_job
from runner.results.report import Report, now
from runner.runs.sweep.hooks import Hooks
from runner.runs.sweep.plan import PlannedJob, announce, plan
from runner.runs.sweep.summary import Summary
from runner.schema.root import Config
from runner.status import Status
from runner.views.progress import ProgressView

_POLL_S = 0.5


@dataclass
class RunningSweep:
    summary: Summary
    resources: SweepResources
    progress: ProgressView
    hooks: Hooks
    jobs: list[PlannedJob] = field(default_factory=list)

    def add(self, batch: Expansion, labels: Sequence[str] = ()) -> list[PlannedJob]:
        """From here on, each of the jobs has a row."""
        use_folder(batch.configs, self.summary.folder)
        planned = plan(batch.configs, self.summary.folder, self.resources)
        for job, label in zip(planned, labels, strict=False):
            job.label = label
        self.jobs += planned
        announce(planned, self.summary.folder)
        self.hooks.add(planned, batch.hydra)
        self.summary.update()
        return planned

    def run_here(self, jobs: Sequence[PlannedJob]) -> list[Report]:
        began = now()
        waiting = deque(jobs)
        taken_in_a_row = 0
        while waiting:
            job = waiting.popleft()
            report = job.done or self._run_unless_taken(job, began)
            if report is None:
                # Another sweep into this folder is running it. Look again after the others.
                waiting.append(job)
                taken_in_a_row += 1
                if taken_in_a_row >= len(waiting):
                    self.progress.begin(job.label)
                    self.progress.stage("waiting for another sweep")
                    time.sleep(_POLL_S)
                continue
            taken_in_a_row = 0
            self.progress.end(job.label, report, " (done before)" if job.done else "")
            if not job.done:
                self.summary.update()
            if not self.resources.has_more_jobs:
                self._delete_downloads_unless_needed_by(waiting)
            if job.stops_the_sweep(report):
                self.progress.say("Stopped at the first failure, as fail_fast asks.")
                break
        return reports_of(jobs)

    def _run_unless_taken(self, job: PlannedJob, sweep_began: str) -> Report | None:
        with job.folder.claim() as claimed:
            if not claimed:
                return None
            if report := job.folder.report():
                ended_meanwhile = report.status != Status.INCOMPLETE and (report.finished_at or "") > sweep_began
                if ended_meanwhile or job.folder.holds_a_result():
                    job.done = report
                    return report
            inline = job.config.launcher.kind == "inline"
            self.progress.begin(job.label, None if inline else job.folder.log)
            self.hooks.job_starts(job)
            report = run_job(job.config, job.folder, self.resources, self.progress)
            self.hooks.job_ends(job, report)
            return report

    def _delete_downloads_unless_needed_by(self, jobs: Sequence[PlannedJob]) -> None:
        for repo in self.resources.downloads.repos():
            if not any(repo in (job.config.model, job.config.reference, job.config.baseline_model) for job in jobs):
                self.resources.downloads.delete(repo)


def use_folder(configs: Sequence[Config], folder: Path) -> None:
    for config in configs:
        config.output_dir = str(folder)
        config.cache_dir = str(cache_root(config.cache_dir))


def reports_of(jobs: Sequence[PlannedJob]) -> list[Report]:
    """A job without a readable report counts as incomplete."""
    return [job.folder.report() or Report(job.folder.path.name, asdict(job.config)) for job in jobs]
