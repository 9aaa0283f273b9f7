"""The files that a backend runs: the model converted, and then optimised or quantised. Each stage is cached."""

import dataclasses
import inspect
from pathlib import Path
from typing import Any

from runner.backends import make_backend
from runner.backends.base import TORCH_IMPORTS, Converts, Refines
from runner.errors import JobError, Unsupported
from runner.files import digest, writing
from runner.jobs import identify
from runner.jobs.cache import Entry
from runner.jobs.context import Context
from runner.jobs.folder import GRAPHS_FOLDER
from runner.jobs.preparation import Prepared, Subject, code_digest, use
from runner.machine.host import describe_machine, gpu_names
from runner.models.source import GRAPHS
from runner.processes.channel import Message
from runner.scenarios import make_scenario
from runner.status import Status

# Details of an export that still hold once it is refined.
_KEPT = {"failed_exporters"}


class Conversion:
    """A `fresh` one neither reads nor fills the cache."""

    def __init__(
        self,
        context: Context,
        prepared: Prepared,
        subject: Subject,
        options: dict[str, Any],
        python: str | None,
        *,
        fresh: bool,
    ) -> None:
        self._context, self._prepared, self._subject, self._python = context, prepared, subject, python
        self._options, self._backend, self._scenario = options, make_backend(options), make_scenario(context.scenario)
        self._fresh = fresh
        # The imports, step and arguments of the first stage that gave the result.
        self._first_step: tuple[tuple[str, ...], str, dict[str, Any]] | None = None

    def profile(self, file: Path) -> Message | None:
        """Does its first stage again, under cProfile. None if it had none."""
        if self._first_step is None:
            return None
        imports, step, arguments = self._first_step
        arguments = arguments | {name: str(self._context.scratch(name)) for name in ("folder", "scratch")}
        wanted: dict[str, Any] = {"of": step, "arguments": arguments, "file": str(file.resolve())}
        return self._context.ask((TORCH_IMPORTS, imports), "profiling.python", python=self._python, **wanted)

    def run(self) -> Entry | None:
        backend = self._backend
        export = self._export(backend) if isinstance(backend, Converts) else None
        if isinstance(backend, Refines) and (settings := backend.refine_options()) is not None:
            export = self._refine(backend, settings, export)
            if (asked := self._options["quantization"]) != "none" and "quantization" not in export.facts["details"]:
                raise Unsupported(
                    f"Asked for {asked}, but 0 operators were quantised: the model has no layer that "
                    f"{self._options['runtime']} quantises that way. Use backend.quantization=none."
                )
        return export

    def _export(self, backend: Converts) -> Entry:
        """One export serves all shapes. Where the model or the exporter fixes a size, the job gets one of its own."""
        kind = self._subject.spec["source"]["kind"]
        key = [backend.export_options(), self._scenario.export_options(self._backend)]
        if not self._backend.portable:
            key.append({"cpu": describe_machine()["cpu"], "gpus": self._prepared.placement.gpu is None or gpu_names()})

        def export(shapes: dict[str, list[int | None]] | None) -> Entry:
            exact = None if shapes is None else str(self._prepared.entry.folder)
            return self._entry([key, shapes], backend.export_imports, "convert.export", exact=exact)

        if kind in GRAPHS or not self._scenario.exports_exact_shapes:
            return export(None)
        needed = self._prepared.entry.facts["inputs"]
        if self._scenario.measures_export:
            return export(needed)
        varies = any(None in shape for shape in needed.values())
        refused = self._context.shared.once("exports that failed for general shapes", set[str])
        if kind != "function" and (varies or digest(self._key(key)) not in refused):
            try:
                if _serves(general := export(None), needed):
                    return general
            except JobError as error:
                if varies or error.status not in (Status.FAILED, Status.UNSUPPORTED):
                    raise
                refused.add(digest(self._key(key)))
        if varies:
            raise Unsupported("Its export takes one shape, and the examples have several. Give a sequence_length.")
        return export(needed)

    def _refine(self, backend: Refines, settings: dict[str, Any], export: Entry | None) -> Entry:
        calibrates = getattr(self._backend.options, "calibrates", False)
        inputs = self._prepared.entry.folder
        # A function may build another module for other shapes.
        built_for = self._subject.spec["shapes"] if self._subject.spec["source"]["kind"] == "function" else None
        needs_inputs = getattr(self._backend.options, "needs_inputs", False)
        # Quantisers choose their ranges and pack their weights for the processor that they run on.
        machine = [describe_machine()["cpu"], self._prepared.placement.gpu is None, self._scenario.generates]
        key = [settings, export and export.folder.name, needs_inputs and inputs.name, built_for, machine]
        arguments = {"source": export and str(export.folder), "prepared": str(inputs)}
        entry = self._entry(key, backend.refine_imports, "convert.refine", **arguments)
        facts: dict[str, Any] = entry.facts | {"calibrated": calibrates}
        if export:
            before = export.facts
            facts |= {"optimize_s": facts["export_s"], "exported_operators": before["operators"]}
            kept = {key: value for key, value in before["details"].items() if key in _KEPT}
            facts["details"] = kept | facts["details"]
            facts |= {key: before[key] for key in ("exporter", "input_shapes")}
            facts |= {key: before[key] + facts[key] for key in ("export_s", "cautions")}
            facts["peak_bytes"] = max(before["peak_bytes"], facts["peak_bytes"])
        return dataclasses.replace(entry, facts=facts)

    def _key(self, own: object) -> list[object]:
        runtime = self._options["runtime"]
        code = code_digest(Path(inspect.getfile(type(self._backend))))
        return [self._subject.key(), runtime, code, identify.versions(self._context, runtime, self._python), own]

    def _entry(self, key: object, imports: tuple[str, ...], step: str, **arguments: Any) -> Entry:
        context = self._context
        context.enter("export")
        arguments |= {"spec": self._subject.spec, "backend": self._options, "scenario": context.scenario}
        arguments["placement"] = dataclasses.asdict(self._prepared.placement)
        arguments["scratch"] = str(context.scratch("caches")) if self._fresh else None
        if step.endswith("export") or self._first_step is None:
            self._first_step = imports, step, arguments

        def build(folder: Path) -> dict[str, Any]:
            return context.ask((TORCH_IMPORTS, imports), step, python=self._python, folder=str(folder), **arguments)

        if self._fresh:
            entry = Entry(folder := context.scratch("export"), build(folder), cached=False)
            if getattr(context.config.scenario, "keep_graphs", False):
                # At once, since a graph that then fails to run is the one that is wanted.
                kept = context.folder / GRAPHS_FOLDER / ("exported" if step.endswith("export") else "optimized")
                with writing(kept):
                    entry.copy_to(kept)
            return entry
        label = f"{context.config.model} for {self._options['runtime']}"
        if step.endswith("refine"):
            label += f", {self._options['dtype']}, quantization {self._options['quantization']}"
        return use(context, "exports", self._key(key), label, build)


def _serves(export: Entry, needed: dict[str, list[int | None]]) -> bool:
    return all(
        taken in (None, size)
        for name, shape in export.facts["input_shapes"].items()
        for taken, size in zip(shape, needed.get(name, ()), strict=False)
    )
