"""Requests that profile. They run in processes of their own, after all that is measured."""

import cProfile
import functools
import os
import pstats
from dataclasses import dataclass
from pathlib import Path

from runner.backends.base import Operator, Profiles
from runner.errors import Unsupported, trim_paths
from runner.job.worker.timing import LoadedModel
from runner.machine.processes.requests import Envelope, Request, WorkerState

_MOST_ROWS = 25
_CALLS = 5


@dataclass(frozen=True)
class Profile:
    # Over this many calls: the time of everything, and the operators or functions that took the longest.
    calls: int
    seconds: float
    slowest: list[Operator]


@dataclass(frozen=True)
class ProfilePython(Request[Profile]):
    """Runs another request under cProfile. Functions are ranked by their own time.

    On Python 3.13, cProfile loses the calls that enclose dynamo's tracing, so cumulative times would mislead.
    """

    request: Envelope
    file: Path

    def run(self, worker: WorkerState) -> Profile:
        request = self.request.open()
        with cProfile.Profile() as profiler:
            request.run(worker)
        if _is_first_rank():
            profiler.dump_stats(self.file)
        functions = [
            Operator(name if path == "~" else f"{name} ({trim_paths(path)}:{line})", calls, self_s)
            for (path, line, name), (_, calls, self_s, *_) in vars(pstats.Stats(profiler))["stats"].items()
        ]
        return _profile(functions, 1)


@dataclass(frozen=True)
class ProfileOperators(Request[Profile]):
    file: Path

    def run(self, worker: WorkerState) -> Profile:
        model: LoadedModel = worker.kept
        if not isinstance(session := model.session, Profiles):
            raise Unsupported("This runtime does not time its operators. Use profile=python.")
        # Ranks must make the same number of calls, so they cannot go by their clocks.
        calls = _CALLS if model.last_call_s < 0.2 and "RANK" not in os.environ else 1
        trace = self.file if _is_first_rank() else Path(f"{self.file}.{os.environ['RANK']}")
        bind = functools.partial(model.scenario.bind_again, model.session, model.rotation.calls[0], model.batches[0])
        return _profile(session.profile(bind, calls, trace), calls)


def _is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"


def _profile(timed: list[Operator], calls: int) -> Profile:
    slowest = sorted(timed, key=lambda item: -item.seconds)[:_MOST_ROWS]
    return Profile(calls, sum(item.seconds for item in timed), slowest)
