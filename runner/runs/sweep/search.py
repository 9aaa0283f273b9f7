"""hydra/sweeper=optuna: Hydra's plugin chooses each next job, and we run it as an ordinary one."""

import contextlib
import math
import shlex
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import HydraException
from hydra.utils import instantiate
from omegaconf import OmegaConf, open_dict

from runner import PROGRAM
from runner.config.arguments import as_data, literal
from runner.config.expand import Expansion, expand_request
from runner.config.naming import job_name
from runner.config.overrides import MAX_JOBS, as_range
from runner.config.request import Request
from runner.errors import UsageError, short_message, suggest
from runner.results.metrics import METRICS
from runner.results.report import Report
from runner.results.row import make_row
from runner.status import FAULTS, Status

# Runs jobs under these labels, and returns their reports.
RunJobs = Callable[[Expansion, Sequence[str]], list[Report]]
_MOST_CORNERS = 256
_DIRECTIONS = {"lower": "minimize", "higher": "maximize"}


@dataclass(frozen=True)
class _Trial:
    label: str
    report: Report | None
    # Why it has no report.
    refusal: str = ""


class _Stopped(Exception):
    pass


class Search:
    def __init__(self, request: Request) -> None:
        """Raises UsageError for any mistake that the ends of the ranges show."""
        assert request.sweeper is not None
        self._settings = request.sweeper
        # The overrides that the plugin chooses from.
        self._space: list[str] = []
        fixed = []
        # By key: the two ends of its range, or its listed values.
        ends: dict[str, Sequence[Any]] = {}
        for text in _last_for_each_key([*request.params, *request.arguments]):
            if span := as_range(text):
                key, values = span
                self._space.append(text.lstrip("+"))
                ends[key] = values
                continue
            axis = request.axis(text)
            if len(axis.values) > 1:
                self._space.append(_listed(axis.key, axis.values))
                ends[axis.key] = axis.values
            else:
                fixed.append(text)
        if not ends:
            raise UsageError("There is nothing to search. Give an option several values, such as hardware.threads=1,2.")
        self._request = replace(request, arguments=fixed)
        # The jobs at the corners of the search space, which are checked before the search begins.
        self.corners = self._expand(_corners(ends), 0)
        one_trial = [_listed(key, values[:1]) for key, values in ends.items()]
        if len(self._expand(one_trial, 0).configs) > 1:
            raise UsageError("A trial must be one job. Move the sweep preset's grid to hydra.sweeper.params.")
        self.trials = self._settings.n_trials
        self._column = self._checked_column()
        self._sweeper = self._make_sweeper()
        self._tried: dict[str, _Trial] = {}
        self._folder = Path()

    def run(self, run_jobs: RunJobs, folder: Path) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._run_jobs = run_jobs
        self._folder = folder
        config = OmegaConf.create({"hydra": {"sweep": {"dir": as_data(str(folder))}}})
        # In place of the plugin's `setup`, which would make one of Hydra's launchers.
        vars(self._sweeper).update(config=config, launcher=self, hydra_context=self)
        with contextlib.suppress(_Stopped), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="optuna|hydra_plugins")
            self._sweeper.sweep(self._space)
        if not self._measured():
            (folder / "optimization_results.yaml").unlink(missing_ok=True)

    def launch(self, trials: Sequence[Sequence[str]], initial_job_idx: int) -> list[JobReturn]:
        """The plugin calls this for each batch of trials. A job that it asks for again is not run again."""
        names = []
        configs = []
        hydra = []
        # Of the jobs that have not been tried yet, by their names.
        labels: dict[str, str] = {}
        for number, overrides in enumerate(trials, initial_job_idx):
            label = " ".join(overrides)
            try:
                job = self._expand(overrides, number)
            except UsageError as error:
                names.append(label)
                self._tried[label] = _Trial(label, None, str(error))
                continue
            name = job_name(job.configs[0])
            names.append(name)
            if name not in self._tried and name not in labels:
                configs += job.configs
                hydra += job.hydra
                labels[name] = label
        reports = self._run_jobs(Expansion(configs, hydra), list(labels.values())) if labels else []
        for name, report in zip(labels, reports, strict=True):
            self._tried[name] = _Trial(labels[name], report)
        has_failed = any(report.status in (*FAULTS, Status.MISMATCH) for report in reports)
        if has_failed and self.corners.configs[0].fail_fast:
            raise _Stopped
        return [self._result(self._tried[name]) for name in names]

    def _result(self, trial: _Trial) -> JobReturn:
        value = self._value(trial)
        # The worst value, and not a failure: Optuna ignores failed trials, and would ask for them again.
        if value is None:
            value = math.inf if self._minimises else -math.inf
        return JobReturn(status=JobStatus.COMPLETED, _return_value=value)

    def conclusion(self) -> str:
        refused = [trial for trial in self._tried.values() if trial.refusal]
        note = f" {len(refused)} could not run, such as {refused[0].label}: {refused[0].refusal}" if refused else ""
        if not (measured := self._measured()):
            return f"No trial was ok and had a value for {self._column}.{note}"
        value, label = min(measured) if self._minimises else max(measured)
        return (
            f"Best {self._column} of {len(self._tried)} different trials: {value:.4g}, with {label}.{note} "
            f"Others may be tied with it: see {PROGRAM} recommend {shlex.quote(str(self._folder))}"
        )

    @property
    def _minimises(self) -> bool:
        return self._sweeper.direction == "minimize"

    def _measured(self) -> list[tuple[float, str]]:
        return [(value, trial.label) for trial in self._tried.values() if (value := self._value(trial)) is not None]

    def _value(self, trial: _Trial) -> float | None:
        row = make_row(trial.report) if trial.report else None
        return row[self._column] if row and row.is_rankable else None

    def _expand(self, overrides: Sequence[str], number: int) -> Expansion:
        request = replace(self._request, arguments=[*self._request.arguments, *overrides])
        return expand_request(request, first_number=number, trial=True)

    def _checked_column(self) -> str:
        first = self.corners.configs[0]
        columns = [name for name, metric in METRICS.items() if not metric.is_text]
        if first.objective is None:
            raise UsageError("A search needs a column to improve. Add one, such as objective=throughput_samples_s.")
        if first.objective not in columns:
            raise UsageError(f"objective={first.objective} is not a figure. {suggest(first.objective, columns)}")
        if first.dry_run or not first.waits:
            raise UsageError("A search chooses each job from earlier results. Drop dry_run and launcher.wait=false.")
        return first.objective

    def _make_sweeper(self) -> Any:
        settings = self._settings
        if not 1 <= self.trials <= MAX_JOBS or settings.n_jobs < 1:
            raise UsageError(f"hydra.sweeper.n_trials must be from 1 to {MAX_JOBS:,}, and n_jobs at least 1.")
        if settings.max_failure_rate or settings.custom_search_space or settings.search_space:
            raise UsageError(
                "hydra.sweeper.max_failure_rate, search_space and custom_search_space have no effect here. "
                "Use fail_fast=true and hydra.sweeper.params."
            )
        asked = str(getattr(settings.direction, "name", settings.direction))
        direction = _DIRECTIONS.get(METRICS[self._column].better or "", asked)
        # `minimize` is the plugin's default, so it says nothing.
        if asked not in (direction, "minimize") or direction not in _DIRECTIONS.values():
            raise UsageError(f"hydra.sweeper.direction={asked} does not suit objective={self._column}. Drop it.")
        with open_dict(settings):
            # With a seed, a resumed search asks for the same jobs again, and finds them done.
            if settings.sampler.get("seed", 0) is None:
                settings.sampler.seed = self.corners.configs[0].seed
        try:
            return instantiate(settings, direction=direction, params=None).sweeper
        except HydraException as error:
            raise UsageError(f"hydra.sweeper: {short_message(error.__cause__ or error)}. Mend that setting.") from error


def _last_for_each_key(overrides: Sequence[str]) -> list[str]:
    by_key = {text.lstrip("+").partition("=")[0]: text for text in overrides}
    return list(by_key.values())


def _corners(ends: dict[str, Sequence[Any]]) -> list[str]:
    """Overrides that sweep over the corners, or over some of them where there are too many."""
    if math.prod(map(len, ends.values())) <= _MOST_CORNERS:
        return [_listed(key, values) for key, values in ends.items()]
    varied = list(ends)[: int(math.log2(_MOST_CORNERS))]
    return [_listed(key, values[:2] if key in varied else values[:1]) for key, values in ends.items()]


def _listed(key: str, values: Sequence[Any]) -> str:
    return f"{key}={','.join(map(literal, values))}"
