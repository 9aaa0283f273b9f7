"""samples.json: every timed call, in seconds, round by round."""

import json
from dataclasses import dataclass, field

from runner.results.report import FORMAT_VERSION

SAMPLES_FILE = "samples.json"


@dataclass
class Round:
    seconds: list[float]
    # Which pair of processes ran it.
    pair: int = 0
    cpu_s: float = 0.0
    joules: float | None = None


@dataclass
class Samples:
    """In a paired job, `job[i]` and `baseline[i]` ran back to back: the job first when i is even."""

    job: list[Round] = field(default_factory=list)
    baseline: list[Round] = field(default_factory=list)
    # The job's resident memory before loading and at its peak, for the process that grew most.
    level_bytes: int = 0
    peak_bytes: int = 0

    def to_json(self) -> str:
        stored = {
            **vars(self),
            "job": [vars(item) for item in self.job],
            "baseline": [vars(item) for item in self.baseline],
        }
        return json.dumps({"format_version": FORMAT_VERSION, **stored}, separators=(",", ":")) + "\n"


def all_seconds(rounds: list[Round]) -> list[float]:
    return [seconds for item in rounds for seconds in item.seconds]
