"""Fills a folder with a job's model and all that it needs to run elsewhere, and tries the result."""

from dataclasses import replace
from pathlib import Path

from runner.backends import make_backend
from runner.backends.base import RunContext, Shipped
from runner.files import writing
from runner.jobs import identify
from runner.jobs.context import Context
from runner.jobs.job import Variant
from runner.jobs.model_process import ModelProcess
from runner.jobs.prepare import with_examples
from runner.machine.cores import Placement
from runner.shipping.interface import WriteInterface
from runner.shipping.script import Interface, write_requirements, write_script
from runner.shipping.trial import Tried, TryScript
from runner.worker.checking import NameOutputs, WriteAnswers


def shipped_as(variant: Variant, placement: Placement, *, generates: bool) -> Shipped | None:
    backend = make_backend(variant.backend)
    backend.run_context = RunContext(placement, spec=variant.model.spec)
    return backend.shipped(placement, generates=generates)


def write_package(context: Context, model: ModelProcess, folder: Path, threads: int, batch_size: int) -> Interface:
    """It has a predict.py if its backend can be shipped."""
    built, facts, job, generates = model.built, model.prepared.entry.facts, context.job, context.scenario.generates
    shipped = shipped_as(built.variant, built.places[0], generates=generates)
    with writing(folder):
        if built.files:
            built.files.copy_to(folder)
        outputs = ["tokens"] if generates else model.call(NameOutputs(facts.task))[0] if shipped else []
        context.pause_last()
        spec = identify.fetch(context, job.original, preprocessor=True)
        new_tokens = getattr(job.scenario, "new_tokens", 0) * generates
        interface = context.launcher.ask(WriteInterface(spec, facts, folder, new_tokens, built.files is None))
        if shipped is None:
            write_requirements(folder, [*make_backend(built.variant.backend).packages, "torch", "transformers"])
            return interface
        taken = built.files.facts.export.input_shapes if built.files and not generates else {}
        settings = interface.settings | shipped.settings | {"outputs": outputs, "reader": interface.reader}
        settings["fixed_batch_size"] = next((shape[0] for shape in taken.values() if shape), None)
        if length := taken.get("input_ids", [None])[-1]:
            settings |= {"fixed_length": length, "max_length": length}
        interface = replace(interface, settings=settings)
        write_script(folder, interface, shipped.runtime, threads, 1 if generates else batch_size)
        write_requirements(folder, [*interface.packages, *shipped.packages])
    return interface


def try_package(context: Context, model: ModelProcess, folder: Path, interface: Interface) -> Tried:
    """Raises JobError unless its predict.py answers as `model` does."""
    entry, answers, job = model.prepared.entry, context.scratch("answers") / "answers.npz", context.job
    model.call(WriteAnswers(entry.folder, None, answers))
    model.stop()
    spec = with_examples(context, identify.fetch(context, job.original, preprocessor=True))
    # A few tokens show a wrong prompt or model, and more would only add near-ties.
    new_tokens = min(getattr(job.scenario, "new_tokens", 0), 4) * context.scenario.generates
    return context.launcher.ask(TryScript(folder, interface, spec, entry.folder, answers, new_tokens))
