"""One side of a measurement: a backend with the job's model, in a timed worker."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from typing import Any

from runner.backends import make_backend
from runner.errors import JobError, Unsupported
from runner.jobs.context import Context
from runner.jobs.conversion import convert
from runner.jobs.preparation import Prepared, check_backend
from runner.jobs.workers import Worker
from runner.measure.answers import Comparison, default_tolerance
from runner.measure.clock import RoundPlan
from runner.results.samples import Round
from runner.scenarios import make_scenario
from runner.schema.groups import DTYPES
from runner.worker.channel import Message


class Contender:
    def __init__(
        self, context: Context, prepared: Prepared, options: dict[str, Any], *, baseline: bool = False
    ) -> None:
        self._context = context
        self._prepared = prepared
        self._baseline = baseline
        self._name = options["name"]
        self._python = context.config.baseline_python if baseline else None
        self._worker: Worker | None = None
        context.held.callback(self.stop)
        # Level and peak of the process that grew most.
        self.memory = (0, 0)
        with self._blamed():
            self._subject = prepared.original if baseline else prepared.subject
            self.options = _with_dtype(context, prepared, options, self._python)
            self.export = convert(context, prepared, self._subject, self.options, self._python)
            context.enter("baseline" if baseline else "load")
            self.first = self._start()

    @property
    def ran(self) -> dict[str, Any]:
        """What really ran, as the report stores it."""
        told = self.first["ran"]
        ran = {key: value for key, value in told.items() if key not in ("details", "cautions")} | told["details"]
        if self.export is None:
            return ran
        return {"weights_dtype": self.export.facts["weights_dtype"], **self.export.facts["details"], **ran}

    def restart(self) -> None:
        self.stop()
        with self._blamed():
            self._start()

    def stop(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None

    def run_round(self, plan: RoundPlan) -> Round:
        reply = self._awake("timing.run_round", timed=True, core=self._context.last_core, **vars(plan))
        self._context.last_core = reply["core"]
        self._note_memory(reply)
        return Round(**reply["round"])

    def inspect(self) -> None:
        self.first["ran"]["details"] |= self._awake("timing.inspect")

    def check_answers(self) -> Comparison:
        """Comes after the last round, so that the reference is not in the worker's peak."""
        asked = None if self._baseline else self._context.config.tolerance
        tolerance = default_tolerance(self.ran) if asked is None else asked
        entry = self._prepared.entry
        return Comparison(
            **self._awake(
                "timing.check_answers", prepared=str(entry.folder), task=entry.facts["task"], tolerance=tolerance
            )
        )

    def _start(self) -> Message:
        context, prepared, backend = self._context, self._prepared, make_backend(self.options)
        imports = prepared.imports(make_scenario(context.scenario).imports(backend))
        context.warm(imports, python=self._python, forkable=backend.forkable)
        started = time.monotonic()
        self._worker = context.start(imports, python=self._python, forkable=backend.forkable)
        loaded = self._worker.call(
            "timing.load",
            spec=self._subject.spec,
            backend=self.options,
            scenario=context.scenario,
            placement=dataclasses.asdict(prepared.placement),
            export=str(self.export.folder) if self.export else None,
            prepared=str(prepared.entry.folder),
        )
        self._verify(loaded["ran"])
        self._note_memory(self._worker.call("timing.warm_up", calls=context.config.scenario.warmup_runs))
        self._worker.pause()
        self.start_s = time.monotonic() - started
        return loaded

    def _verify(self, ran: dict[str, Any]) -> None:
        """Runtimes replace settings in silence. A timing under the wrong label is worse than none."""
        place = self._prepared.placement
        asked = {"device": place.device, "dtype": self.options["dtype"], "threads": place.threads}
        if place.inter_op_threads:
            asked["inter_op_threads"] = place.inter_op_threads
        for key, value in asked.items():
            if ran[key] != value:
                raise Unsupported(
                    f"Asked for {key}={value}, but {self.options['runtime']} chose {ran[key]}. Ask for that instead.",
                    "load",
                )
        if not set(ran["cores"]) <= set(place.cores):
            raise Unsupported(f"Asked for cores {place.cores}, but its threads may run on {ran['cores']}.", "load")

    def _awake(self, step: str, **arguments: Any) -> Message:
        assert self._worker is not None
        with self._blamed():
            self._worker.resume()
            reply = self._worker.call(step, **arguments)
            self._worker.pause()
        return reply

    def _note_memory(self, reply: Message) -> None:
        self.memory = max(self.memory, (reply["level_bytes"], reply["peak_bytes"]), key=lambda span: span[1] - span[0])

    @contextlib.contextmanager
    def _blamed(self) -> Iterator[None]:
        with blaming_baseline(self._name) if self._baseline else contextlib.nullcontext():
            yield


def _with_dtype(context: Context, prepared: Prepared, options: dict[str, Any], python: str | None) -> dict[str, Any]:
    """The options with `auto` resolved."""
    if options["dtype"] == "auto" and (saved := prepared.entry.facts["saved_dtype"]) in DTYPES:
        with contextlib.suppress(JobError):
            check_backend(context, options | {"dtype": saved}, prepared.placement, python)
            return options | {"dtype": saved}
    return options | {"dtype": "float32"} if options["dtype"] == "auto" else options


@contextlib.contextmanager
def blaming_baseline(name: str) -> Iterator[None]:
    try:
        yield
    except JobError as error:
        raise JobError(f"In the baseline, {name}: {error}", error.status, "baseline") from error
