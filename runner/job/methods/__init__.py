"""How a job is timed: alone, in turns with its baseline, or across ranks."""

import functools

from runner.job.methods.alone import alone
from runner.job.methods.base import Method, Trial
from runner.job.methods.ranks import across_ranks
from runner.job.methods.turns import in_turns


def choose_method(trial: Trial) -> Method:
    method = in_turns if trial.baseline else alone
    return functools.partial(across_ranks, method) if trial.ranks > 1 else method
