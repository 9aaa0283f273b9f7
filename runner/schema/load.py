"""The options of scenario=load."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from runner.errors import UsageError, suggest
from runner.schema.groups import MAX_SECONDS, InputShapes, ScenarioOptions
from runner.schema.option import option

AUTO = "auto"
POISSON, CONSTANT, CLOSED = PATTERNS = ("poisson", "constant", "closed")
# Every request's times are kept, so one run sends no more than this.
MAX_REQUESTS = 1_000_000
MAX_IN_FLIGHT = 1024
# Without a limit on response time, it is this many times the median of a request alone.
DEFAULT_LIMIT = 5
_MAX_MS = MAX_SECONDS * 1000


@dataclass(frozen=True)
class ResponseLimits:
    """What 95% of requests must meet, in milliseconds. None is no limit."""

    response_ms: float | None = None
    ttft_ms: float | None = None
    tpot_ms: float | None = None


@dataclass
class LoadOptions(ScenarioOptions):
    input_shapes: InputShapes = field(default_factory=lambda: InputShapes(batch_size=1))
    warmup_runs: int = option(1, "Untimed calls after the first one.", low=0, high=1_000_000)
    iterations: int = option(20, "Send at least this many requests in a run.", low=1, high=MAX_REQUESTS)
    duration: float = option(20.0, "Send requests for at least this many seconds.", low=0, high=MAX_SECONDS)
    max_duration: float = option(50.0, "Stop searching for the capacity after this long.", low=0, high=MAX_SECONDS)
    request: str = option(
        AUTO, "What a request asks for; auto generates if the model does.", choices=(AUTO, "inference", "generation")
    )
    rate: Any = option(AUTO, "Requests a second; auto finds the capacity, or keeps a file's own pace.")
    arrivals: str = option(POISSON, "poisson, constant, closed, or a file of arrival times such as times.csv.")
    concurrency: int = option(
        1, "For arrivals=closed: clients that each send a request when their last has ended.", low=1, high=MAX_IN_FLIGHT
    )
    max_p95_ms: float | None = option(
        None, "The limit on response time; null is 5 times that of a request alone.", low=0.001, high=_MAX_MS
    )
    max_ttft_ms: float | None = option(None, "The limit on the time to the first token.", low=0.001, high=_MAX_MS)
    max_tpot_ms: float | None = option(None, "The limit on the time for each later token.", low=0.001, high=_MAX_MS)
    replicas: int = option(1, "Copies of the model, which share out the cores and have one queue.", low=1, high=256)
    max_batch_size: int = option(
        1, "Requests in one call, at most. With 1, an engine batches as it does by default.", low=1, high=MAX_IN_FLIGHT
    )
    max_wait_ms: float = option(0.0, "How long a request may wait for its batch to fill.", low=0, high=60_000)
    through_server: bool = option(False, "Send the requests over HTTP to the serve.py that --ship would write.")
    new_tokens: int = option(64, "Tokens to generate for each request, greedily.", low=1, high=131_072)

    @property
    def arrivals_file(self) -> str | None:
        return None if self.arrivals in PATTERNS else self.arrivals

    @property
    def fixed_rate(self) -> float | None:
        return None if self.rate == AUTO else self.rate

    @property
    def finds_capacity(self) -> bool:
        return self.rate == AUTO and self.arrivals in (POISSON, CONSTANT)

    def validate(self) -> None:
        if self.arrivals.lower() in PATTERNS:
            self.arrivals = self.arrivals.lower()
        # The web app takes only single words, so this keeps its visitors from naming a file.
        elif not re.search(r"/|\.[A-Za-z]", self.arrivals):
            choices = suggest(self.arrivals, PATTERNS)
            raise UsageError(f"scenario.arrivals={self.arrivals} is unknown. {choices} Write a file as ./NAME.")
        if self.input_shapes.batch_size != 1:
            raise UsageError(
                "A request of scenario=load is one example. Drop scenario.input_shapes.batch_size, and gather "
                "requests into batches with scenario.max_batch_size."
            )
        self.rate = AUTO if str(self.rate).lower() == AUTO else self._checked_rate()

    def idle_options(self) -> dict[str, str]:
        idle = {"target_error": "a scenario that has a speed-up, such as scenario=inference"}
        if self.arrivals == CLOSED:
            idle["rate"] = "open arrivals, such as scenario.arrivals=poisson"
        else:
            idle["concurrency"] = "scenario.arrivals=closed"
        if self.max_batch_size == 1:
            idle["max_wait_ms"] = "scenario.max_batch_size"
        if self.request == "inference":
            idle |= self.of_generation()
        return idle

    def of_generation(self) -> dict[str, str]:
        """The options that only a request which generates has, each with what it needs."""
        return dict.fromkeys(("new_tokens", "max_ttft_ms", "max_tpot_ms"), "a request that generates")

    def _checked_rate(self) -> float:
        try:
            rate = float(str(self.rate))
        except ValueError:
            rate = math.nan
        if not 0 < rate < math.inf:
            raise UsageError(f"scenario.rate={self.rate}: give auto, or a number of requests a second above 0.")
        if self.arrivals in (POISSON, CONSTANT) and rate * self.duration > MAX_REQUESTS:
            raise UsageError(
                f"scenario.rate × scenario.duration is beyond the limit of {MAX_REQUESTS:,} requests. Lower one."
            )
        if self.iterations / rate > MAX_SECONDS:
            raise UsageError(f"scenario.rate={self.rate}: {self.iterations} requests would take over a day. Raise it.")
        return rate
