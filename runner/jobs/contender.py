"""One side of a measurement: a backend with the job's model, in a timed worker or in several ranks."""

import contextlib
import dataclasses
import math
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runner.backends import make_backend
from runner.backends.base import Backend
from runner.checks.answers import Comparison, default_tolerance
from runner.errors import JobError, Unsupported
from runner.jobs.context import Context
from runner.jobs.conversion import Conversion
from runner.jobs.preparation import Prepared, check_backend, places_of
from runner.machine.clock import LEAD_IN_S, ROUND_S, RoundPlan
from runner.machine.cores import Placement
from runner.processes.channel import Message
from runner.processes.ranks import Alone, Ranks
from runner.processes.workers import WorkerProcess
from runner.scenarios import make_scenario
from runner.schema.groups import DTYPES
from runner.schema.units import MIB
from runner.stats.samples import Round, together


class Contender:
    def __init__(
        self, context: Context, prepared: Prepared, options: dict[str, Any], *, baseline: bool = False
    ) -> None:
        """Converts the model. `load` then starts it."""
        self._context = context
        self._prepared = prepared
        self._baseline = baseline
        self._name = options["name"]
        self._python = context.config.baseline_python if baseline else None
        self._team: Alone | Ranks | None = None
        context.held.callback(self.stop)
        # Level and peak of the process that grew most, or the sums of those of the ranks.
        self.memory = (0, 0)
        self.device_bytes = 0
        # What is known of each rank beside its timings, and the metrics that the scenario found.
        self.ranks: list[dict[str, Any]] = []
        self.scores: dict[str, float] = {}
        with self._blamed():
            subject = prepared.original if baseline else prepared.subject
            adapter = make_backend(options).options.adapter
            self._subject = dataclasses.replace(subject, spec=subject.spec | {"adapter": adapter})
            self._places = places_of(context, prepared.placement, options)
            self.options = _with_dtype(context, prepared, options, self._python)
            self._fresh = make_scenario(context.scenario).measures_export and not baseline
            self._conversion = Conversion(
                context, prepared, self._subject, self.options, self._python, fresh=self._fresh
            )
            self.export = self._conversion.run()

    def load(self) -> None:
        context = self._context
        context.enter("baseline" if self._baseline else "compile" if self._fresh and self.export else "load")
        self._scratch = str(context.scratch("caches")) if self._fresh else None
        with self._blamed():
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
        if self._team:
            self._team.close()
            self._team = None

    def run_round(self, plan: RoundPlan) -> Round:
        wanted = {"calls": plan.calls, "seconds": plan.seconds, "lead_in": None, "core": self._context.last_core}
        if len(self._places) > 1:
            # Ranks cannot each go by their own clock, so the last call's time decides for all.
            call_s = self._call_s
            calls = max(1, min(int(ROUND_S / call_s), max(plan.calls, math.ceil(plan.seconds / call_s))))
            lead_in = math.ceil(LEAD_IN_S / call_s) if call_s < ROUND_S else 0
            wanted = {"calls": calls, "seconds": 0, "lead_in": lead_in, "core": None}
        replies = self._awake("timing.run_round", timed=True, first=plan.first, **wanted)
        self._context.last_core = replies[0]["core"]
        self._note(replies)
        return together([Round(**reply["round"]) for reply in replies])

    def inspect(self, *, copy_fits: bool) -> None:
        replies = self._awake("timing.inspect", copy_fits=copy_fits)
        self.first["ran"]["details"] |= replies[0]["details"]
        for rank, reply in zip(self.ranks, replies, strict=True):
            rank |= reply["scores"] | {
                key: value for key, value in reply["details"].items() if key == "trained_weights"
            }
        common = set.intersection(*(set(reply["scores"]) for reply in replies))
        self.scores = {name: statistics.fmean(reply["scores"][name] for reply in replies) for name in sorted(common)}

    def disagreement(self) -> str | None:
        if len({rank.get("trained_weights") for rank in self.ranks}) > 1:
            return "The ranks ended with different weights. Check that the model trains the same layers on each."
        return None

    def check_answers(self) -> Comparison:
        """Comes after the last round, so that the reference is not in the worker's peak. The worst rank counts."""
        asked = None if self._baseline else self._context.config.tolerance
        tolerance = default_tolerance(self.ran) if asked is None else asked
        entry = self._prepared.entry
        wanted = {"prepared": str(entry.folder), "task": entry.facts["task"], "tolerance": tolerance}
        comparisons = [Comparison(**reply) for reply in self._awake("timing.check_answers", **wanted)]
        return max(comparisons, key=lambda found: (found.mismatch is not None, found.relative_error or 0))

    def write_graph(self, folder: Path) -> None:
        self._awake("timing.write_graph", folder=str(folder.resolve()))

    def profile_operators(self, file: Path) -> Message:
        self.restart()
        return self._awake("profiling.operators", file=str(file.resolve()))[0]

    def profile_python(self, file: Path) -> tuple[str, Message]:
        """What was profiled, and the reply."""
        self.stop()
        if reply := self._conversion.profile(file):
            return "the export", reply
        self._scratch = str(self._context.scratch("caches"))
        _, team = self._assemble(make_backend(self.options))
        each = [{"arguments": arguments} for arguments in self._loading()]
        replies = team.call("profiling.python", each, of="timing.load", file=str(file.resolve()))
        return "loading and the first call", replies[0]

    def _loading(self) -> list[dict[str, Any]]:
        """Each rank's arguments."""
        shared = {"spec": self._subject.spec, "backend": self.options, "scenario": self._context.scenario}
        folders = {"export": self.export and str(self.export.folder), "prepared": str(self._prepared.entry.folder)}
        return [
            {"placement": dataclasses.asdict(place), "scratch": self._scratch, **shared, **folders}
            for place in self._places
        ]

    def _start(self) -> Message:
        context = self._context
        started, team = self._assemble(make_backend(self.options))
        loaded = team.call("timing.load", self._loading())
        for place, reply in zip(self._places, loaded, strict=True):
            self._verify(reply["ran"], place)
        self.ranks = [
            {"node": team.nodes.get(rank), **{key: reply["ran"][key] for key in ("device", "threads", "cores")}}
            for rank, reply in enumerate(loaded)
        ]
        self._note(team.call("timing.warm_up", calls=context.config.scenario.warmup_runs))
        team.pause()
        self.start_s = time.monotonic() - started
        return loaded[0]

    def _assemble(self, backend: Backend) -> tuple[float, Alone | Ranks]:
        """The processes, and the time from which the cost of starting them counts."""
        context = self._context
        imports = self._prepared.imports(make_scenario(context.scenario).imports(backend))
        if len(self._places) == 1 and context.config.launcher.kind != "torchrun":
            context.warm(imports, python=self._python, forkable=backend.forkable)
            started = time.monotonic()
            self._team = Alone(context.start(imports, python=self._python, forkable=backend.forkable))
        else:
            started, agent = time.monotonic(), context.start(())
            assert isinstance(agent, WorkerProcess)
            self._team = Ranks(agent, *context.config.ranks(), context.supervision)
            self._team.call("steps.preload", modules=[module for group in imports for module in group])
            if context.config.nvtx:
                self._team.call("steps.mark")
        return started, self._team

    def _verify(self, ran: dict[str, Any], place: Placement) -> None:
        """Runtimes replace settings in silence. A timing under the wrong label is worse than none."""
        asked = {"device": place.device, "dtype": self.options["dtype"], "threads": place.threads}
        if place.inter_op_threads:
            asked["inter_op_threads"] = place.inter_op_threads
        for key, value in asked.items():
            if ran[key] != value:
                raise Unsupported(
                    f"Asked for {key}={value}, but {self.options['runtime']} chose {ran[key]}. Ask for that instead.",
                    "load",
                )
        on_first_node = place.rank == place.local_rank
        if on_first_node and not set(ran["cores"]) <= set(place.cores):
            raise Unsupported(f"Asked for cores {place.cores}, but its threads may run on {ran['cores']}.", "load")

    def _awake(self, step: str, **arguments: Any) -> list[Message]:
        assert self._team is not None
        with self._blamed():
            replies = self._team.call(step, **arguments)
            self._team.pause()
        return replies

    def _note(self, replies: list[Message]) -> None:
        level, peak, device = (
            sum(reply[f"{key}_bytes"] or 0 for reply in replies) for key in ("level", "peak", "device")
        )
        self.memory = max(self.memory, (level, peak), key=lambda span: span[1] - span[0])
        self.device_bytes = max(self.device_bytes, device)
        self._call_s: float = max(reply["last_call_s"] for reply in replies)
        for rank, reply in zip(self.ranks, replies, strict=True):
            rank["peak_memory_mib"] = (reply["peak_bytes"] - reply["level_bytes"]) / MIB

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
