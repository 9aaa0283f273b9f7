"""A sweep that has begun, to which jobs can be added."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from runner.config.expand import Expansion
from runner.job.cache import cache_root
from runner.job.context import SweepResources
from runner.results.report import Report
from runner.runs.sweep.hooks import Hooks
from runner.runs.sweep.local import run_here
from runner.runs.sweep.plan import PlannedJob, announce, plan
from runner.runs.sweep.summary import Summary
from runner.schema.root import Config
from runner.views.progress import ProgressView


@dataclass
class RunningSweep:
    summary: Summary
    resources: SweepResources
    progress: ProgressView
    hooks: Hooks
    jobs: list[PlannedJob] = field(default_factory=list)

    def add(self, batch: Expansion, labels: Sequence[str] = ()) -> list[PlannedJob]:
        """From here on each has a row."""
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
        run_here(jobs, self.resources, self.summary, self.progress, self.hooks)
        return reports_of(jobs)


def use_folder(configs: Sequence[Config], folder: Path) -> None:
    for config in configs:
        config.output_dir, config.cache_dir = str(folder), str(cache_root(config.cache_dir))


def reports_of(jobs: Sequence[PlannedJob]) -> list[Report]:
    """A job without a readable report counts as incomplete."""
    return [job.folder.report() or Report(job.folder.path.name, asdict(job.config)) for job in jobs]
