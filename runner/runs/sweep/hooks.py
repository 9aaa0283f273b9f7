"""What Hydra does around a job: its callbacks, and the names that hydra.sweep.subdir gives.

Callbacks run in the main process between jobs, so they disturb no timing.
"""

import contextlib
import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

from hydra.core.utils import JobReturn, JobStatus, simple_stdout_log_config
from hydra.errors import HydraException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from runner.codec import JsonObject
from runner.config.expand import Expansion
from runner.config.hydra_settings import HydraJob, resolved
from runner.errors import JobError, UsageError, short_message
from runner.files import writing
from runner.job.run import run_job
from runner.results.report import JOB_NAME, Report
from runner.results.table import build_table
from runner.runs.sweep.plan import PlannedJob
from runner.status import Status
from runner.views.cells import cells


class Hooks:
    def __init__(self, sweep: Expansion) -> None:
        """Raises UsageError for a callback that cannot be made, or a name that cannot be given."""
        self._first = sweep.configs[0]
        self._hydra = sweep.hydra[0]
        self._hydra_by_folder: dict[Path, HydraJob] = {}
        names = [job.subdir(config) for config, job in zip(sweep.configs, sweep.hydra, strict=True)]
        _check_names([name for name in names if name])
        self._callbacks: list[Any] = []
        if self._hydra.has_callbacks:
            if not self._first.waits:
                raise UsageError("hydra.callbacks need the jobs to end, and launcher.wait=false does not wait.")
            try:
                settings = resolved(self._hydra.whole_config(self._first), "hydra.callbacks")
                self._callbacks = [instantiate(one) for one in settings.values()]
            except HydraException as error:
                raise UsageError(f"hydra.callbacks: {short_message(error.__cause__ or error)}. Mend it.") from error

    @contextlib.contextmanager
    def sweep(self) -> Iterator[None]:
        if not self._callbacks:
            yield
            return
        config = self._hydra.whole_config(self._first)
        kind = "multirun" if self._hydra.multirun else "run"
        with _logging_as_hydra_does():
            self._notify(f"on_{kind}_start", config=config, config_name=config.hydra.job.config_name)
            yield
            self._notify(f"on_{kind}_end", config=config, config_name=config.hydra.job.config_name)

    def add(self, jobs: Sequence[PlannedJob], hydra: Sequence[HydraJob]) -> None:
        """A job's folder keeps its own name, by which a sweep resumes. The user's name is a link to it."""
        for job, settings in zip(jobs, hydra, strict=True):
            self._hydra_by_folder[job.folder.path] = settings
            if name := settings.subdir(job.config):
                _check_names([name])
                link = job.folder.path.parent / name
                with writing(link):
                    link.parent.mkdir(parents=True, exist_ok=True)
                    if link.is_symlink():
                        link.unlink()
                    link.symlink_to(os.path.relpath(job.folder.path, link.parent))

    def job_starts(self, job: PlannedJob) -> None:
        if self._callbacks:
            self._notify("on_job_start", config=self._config(job), task_function=run_job)

    def job_ends(self, job: PlannedJob, report: Report) -> None:
        if self._callbacks:
            config = self._config(job)
            went_well = report.status in (Status.OK, Status.UNSUPPORTED)
            result = JobReturn(
                overrides=self._hydra_by_folder[job.folder.path].overrides,
                cfg=OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]),
                hydra_cfg=OmegaConf.masked_copy(config, "hydra"),
                working_dir=str(Path.cwd()),
                task_name=config.hydra.job.name,
                status=JobStatus.COMPLETED if went_well else JobStatus.FAILED,
            )
            result.return_value = _row(report) if went_well else JobError(report.error or "", report.status)
            self._notify("on_job_end", config=config, job_return=result)

    def _notify(self, event: str, **arguments: object) -> None:
        """As in Hydra, an end is told in reverse order, and a callback that raises stops nothing."""
        for callback in reversed(self._callbacks) if event.endswith("_end") else self._callbacks:
            try:
                getattr(callback, event)(**arguments)
            except Exception as error:
                warnings.warn(f"Callback {type(callback).__name__}.{event} raised {short_message(error)}", stacklevel=2)

    def _config(self, job: PlannedJob) -> DictConfig:
        return self._hydra_by_folder[job.folder.path].whole_config(job.config, job.folder.path)


def _row(report: Report) -> JsonObject:
    table = build_table([report])
    [row] = table.rows
    return {**row.others, **dict(zip(table.columns, cells(row, table.columns), strict=True))}


def _check_names(names: list[str]) -> None:
    for name in names:
        path = PurePath(name)
        if path.is_absolute() or ".." in path.parts or not path.parts or JOB_NAME.fullmatch(path.parts[0]):
            raise UsageError(f"hydra.sweep.subdir={name} is not a new name inside the output folder. Choose another.")
    if len(set(names)) < len(names):
        raise UsageError("hydra.sweep.subdir gives two jobs the same name. Add ${hydra.job.num} to it.")


@contextlib.contextmanager
def _logging_as_hydra_does() -> Iterator[None]:
    """Callbacks log at the level INFO. A program that calls us gets its own settings back."""
    root = logging.getLogger()
    level, handlers = root.level, list(root.handlers)
    simple_stdout_log_config()
    try:
        yield
    finally:
        root.setLevel(level)
        root.handlers[:] = handlers
