"""The second step of a job: the model is converted, and then optimised or quantised. Each stage is cached."""

import contextlib
import inspect
from dataclasses import replace
from pathlib import Path

from runner.backends import make_backend
from runner.backends.base import Converts, Refines
from runner.codec import JsonObject
from runner.errors import JobError, Unsupported
from runner.files import digest, file_digest
from runner.job import identify
from runner.job.admission import check_backend, places_of
from runner.job.cache import Entry
from runner.job.context import Context
from runner.job.folder import GRAPHS_FOLDER
from runner.job.job import Variant
from runner.job.prepare import code_digest, model_key, prepare
from runner.job.results import Built, Prepared
from runner.job.worker.convert import Conversion, Converted, Export, FindMargin, Refine
from runner.job.worker.files import INPUTS
from runner.job.worker.setup import Redo, Setup
from runner.machine.host import cpu_name, gpu_names
from runner.models.source import GRAPHS
from runner.schema.groups import DTYPES
from runner.status import Stage, Status

Shapes = dict[str, list[int | None]]


def build(context: Context, prepared: Prepared, variant: Variant) -> Built:
    variant = _with_known_dtype(context, prepared, variant)
    spec = replace(identify.fetch(context, variant.model), adapter=variant.backend.adapter)
    setup = Setup(spec, variant.backend, context.job.scenario, prepared.placement, prepared.entry.folder)
    builder = _Builder(context, prepared, variant, setup)
    backend, stages, settings = builder.backend, [], None
    if isinstance(backend, Converts):
        stages.append(builder.export(backend))
    if isinstance(backend, Refines) and (settings := backend.refine_options()) is not None:
        stages.append(builder.refine(backend, settings, stages[0] if stages else None))
        asked = variant.backend.quantization
        if asked != "none" and "quantization" not in stages[-1].facts.export.details:
            raise Unsupported(
                f"Asked for {asked}, but 0 operators were quantised: the model has no layer that "
                f"{variant.backend.runtime} quantises that way. Use backend.quantization=none."
            )
    places = places_of(context, variant, prepared.placement)
    size = stages[-1].size() if stages else 0
    redo = builder.redo(stages[0], stages[-1]) if getattr(variant.backend, "redo_share", 0) else None
    if redo:
        size += stages[0].size()
    return Built(variant, spec, places, stages, settings is not None, size, builder.first_request, redo)


def _with_known_dtype(context: Context, prepared: Prepared, variant: Variant) -> Variant:
    """`auto` is the checkpoint's own precision where the backend has it, and otherwise float32."""
    if variant.backend.dtype != "auto":
        return variant
    if (saved := prepared.entry.facts.saved_dtype) in DTYPES:
        as_saved = replace(variant, backend=replace(variant.backend, dtype=saved))
        with contextlib.suppress(JobError):
            check_backend(context, as_saved, prepared.placement)
            return as_saved
    return replace(variant, backend=replace(variant.backend, dtype="float32"))


class _Builder:
    def __init__(self, context: Context, prepared: Prepared, variant: Variant, setup: Setup) -> None:
        self._context, self._prepared, self._variant, self._setup = context, prepared, variant, setup
        self.backend = make_backend(variant.backend)
        self.first_request: Conversion | None = None

    def export(self, backend: Converts) -> Entry[Converted]:
        """One export serves all shapes. Where the model or the exporter fixes a size, the job gets one of its own."""
        kind, scenario = self._setup.spec.source.kind, self._context.scenario
        key: list[object] = [backend.export_options(), scenario.export_options(self.backend)]
        # A vision-language model is exported with its image, or without one.
        key.append("pixel_values" in self._prepared.entry.facts.inputs)
        if not self.backend.portable:
            key.append({"cpu": cpu_name(), "gpus": self._setup.placement.gpu is None or gpu_names()})

        def export(shapes: Shapes | None) -> Entry[Converted]:
            self.first_request = Export(self._setup, backend.export_imports, Path(), exact=shapes is not None)
            return self._run(self.first_request, [key, shapes], "exported", "")

        if not scenario.exports_exact_shapes:
            return export(None)
        needed = self._prepared.entry.facts.inputs
        if scenario.batch_size_varies:
            needed = {name: [None, *shape[1:]] for name, shape in needed.items()}
        if kind in GRAPHS:
            given = export(None)
            _must_serve(given.facts.export.input_shapes, needed)
            return given
        # A vision-language model splits its images in Python, which fixes the batch size without the graph saying so.
        splits_images = {"pixel_values", "input_ids"} <= needed.keys() and self._prepared.entry.facts.generates
        if scenario.measures_export or (splits_images and not scenario.batch_size_varies):
            return export(needed)
        varies = any(None in shape for shape in needed.values())
        refused = self._context.sweep.failed_exports
        if kind != "function" and (varies or digest(self._key(key)) not in refused):
            try:
                general = export(None)
                if _serves(general.facts.export.input_shapes, needed):
                    return general
            except JobError as error:
                if varies or error.status not in (Status.FAILED, Status.UNSUPPORTED):
                    raise
                refused.add(digest(self._key(key)))
        if scenario.batch_size_varies:
            raise Unsupported("Its export takes one batch size. Drop scenario.max_batch_size, or use backend=pytorch.")
        if varies:
            raise Unsupported("Its export takes one shape, and the examples have several. Give a sequence_length.")
        return export(needed)

    def refine(self, backend: Refines, settings: JsonObject, exported: Entry[Converted] | None) -> Entry[Converted]:
        setup, options, source = self._setup, self._variant.backend, exported.folder if exported else None
        inputs = getattr(options, "needs_inputs", False) and setup.prepared.name
        if inputs and (part := self._context.job.held_out):
            setup = self._calibrating_on(part, exported)
            inputs = file_digest(setup.prepared / INPUTS)
        # A function may build another module for other shapes.
        shapes = vars(setup.spec.shapes) if setup.spec.source.kind == "function" else None
        # Quantisers choose their ranges and pack their weights for the processor that they run on.
        machine = [cpu_name(), setup.placement.gpu is None, self._context.scenario.generates]
        request = Refine(setup, backend.refine_imports, Path(), source)
        self.first_request = self.first_request or request
        key = [settings, source and source.name, inputs, shapes, machine]
        return self._run(request, key, "optimized", f", {options.dtype}, quantization {options.quantization}")

    def redo(self, exported: Entry[Converted], quantized: Entry[Converted]) -> Redo:
        """Finds the margin below which `redo_share` of the examples that were set aside lie."""
        grading, part = self._prepared.entry.facts.grading, self._context.job.held_out
        if grading is None or not grading.decoder.has_near_ties or part is None:
            raise Unsupported("backend.redo_share needs a classifier that picks one label, and examples. Drop it.")
        setup = self._calibrating_on(part, exported)
        return Redo(exported.folder, self._context.ask_once(FindMargin(setup, quantized.folder)))

    def _calibrating_on(self, part: slice, exported: Entry[Converted] | None) -> Setup:
        """One example at a time where the graph allows, so that one quantised model serves every batch size."""
        setup, model = self._setup, self._context.job.original
        shapes = setup.spec.shapes
        if exported and all(shape[:1] == [None] for shape in exported.facts.export.input_shapes.values()):
            shapes = replace(shapes, batch_size=1)
        found = prepare(self._context, setup.placement, replace(model, spec=replace(model.spec, shapes=shapes)), part)
        return replace(setup, spec=replace(setup.spec, shapes=shapes), prepared=found.entry.folder)

    def _key(self, of_the_stage: object) -> list[object]:
        context, variant = self._context, self._variant
        model = model_key(identify.fingerprint(context, variant.model), self._setup.spec)
        code = [code_digest(Path(inspect.getfile(kind))) for kind in (type(self.backend), *self.backend.builds_on)]
        if self.backend.needs_tokenizer:
            model.append(identify.tokenizer_fingerprint(context, self._setup.spec))
        return [
            model,
            variant.backend.runtime,
            code,
            identify.versions(context, variant.backend, variant.python),
            of_the_stage,
        ]

    def _run(self, request: Conversion, key: object, graph_name: str, precision: str) -> Entry[Converted]:
        context, variant = self._context, self._variant
        context.enter(Stage.EXPORT)
        if context.scenario.measures_export and not variant.is_baseline:
            # What is measured must not come from a cache, ours or a compiler's.
            request = in_scratch(context, request)
            entry = Entry(request.folder, context.launcher.ask(request, variant.python), cached=False)
            if getattr(context.job.scenario, "keep_graphs", False) and context.folder:
                # At once, since a graph that then fails to run is the one that the user wants to see.
                context.folder.keep(entry, f"{GRAPHS_FOLDER}/{graph_name}")
            return entry
        label = f"{variant.model.name} for {variant.backend.runtime}{precision}"
        return context.cached(
            "exports",
            self._key(key),
            label,
            Converted,
            lambda folder: context.launcher.ask(replace(request, folder=folder), variant.python),
        )


def in_scratch(context: Context, request: Conversion) -> Conversion:
    setup = replace(request.setup, empty_caches=context.scratch("caches"))
    return replace(request, setup=setup, folder=context.scratch("export"))


def _must_serve(taken: Shapes, needed: Shapes) -> None:
    for name, shape in taken.items():
        if not _serves({name: shape}, needed):
            fixed, ours = (" × ".join(str(size or "any") for size in sizes) for sizes in (shape, needed[name]))
            raise Unsupported(
                f"The graph's {name} has the fixed shape {fixed}, and the job's is {ours}. "
                "Set scenario.input_shapes to match, such as its batch_size or sequence_length."
            )


def _serves(taken: Shapes, needed: Shapes) -> bool:
    return all(
        fixed in (None, size)
        for name, shape in taken.items()
        for fixed, size in zip(shape, needed.get(name, ()), strict=False)
    )
