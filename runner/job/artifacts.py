"""Files that a job leaves on request: its model, its graph and a profile. They come last, so they change no figure."""

import contextlib
from pathlib import Path

from runner.backends import make_backend
from runner.errors import JobError
from runner.job.build import in_scratch
from runner.job.context import Context
from runner.job.folder import GRAPHS_FOLDER, MODEL_FOLDER, JobFolder
from runner.job.model_process import ModelProcess
from runner.job.package import Serving, write_package
from runner.job.results import Artifacts
from runner.job.worker.checking import WriteGraph
from runner.job.worker.profiling import Profile, ProfileOperators, ProfilePython
from runner.machine.processes.requests import Envelope
from runner.results.sections import ProfileRow, ProfileSection, SavedSection
from runner.results.warnings import JobWarning, WarningKind
from runner.status import Stage

_STANDS = "The job's figures stand."


def write_artifacts(context: Context, model: ModelProcess, folder: JobFolder) -> Artifacts:
    job, profile, warnings = context.job, ProfileSection(), []
    saved = SavedSection()
    if job.save_model:
        saved["folder"] = MODEL_FOLDER if model.built.files else None
    if saved.get("folder"):
        try:
            _save_model(context, model, folder.path.resolve() / MODEL_FOLDER)
        except JobError as error:
            message = f"The saved model has no predict.py: {error}"
            warnings.append(JobWarning(WarningKind.NO_SCRIPT, message, "Load it as report.md shows."))
        saved["code"] = make_backend(model.built.variant.backend).loading_code(folder.path / MODEL_FOLDER)
    if getattr(job.scenario, "keep_graphs", False):
        try:
            model.call(WriteGraph(folder.path.resolve() / GRAPHS_FOLDER / "runtime"))
        except JobError as error:
            warnings.append(JobWarning(WarningKind.NO_GRAPH, f"The runtime did not write its graph: {error}", _STANDS))
    if job.profile:
        context.enter(Stage.PROFILE)
        file = folder.path.resolve() / ("trace.json" if job.profile == "ops" else "profile.pstats")
        try:
            of, found = _profile(context, model, file)
            profile = {"kind": job.profile, "of": of, "file": file.name, "rows": _rows(found)}
        except JobError as error:
            warnings.append(JobWarning(WarningKind.NO_PROFILE, f"The profile failed: {error}", _STANDS))
    return Artifacts(saved, profile, warnings)


def _save_model(context: Context, model: ModelProcess, folder: Path) -> None:
    job = context.job
    changes = context.scenario.generation_changes()
    if job.traffic:
        serving = Serving.of_traffic(job.traffic, changes)
    else:
        serving = Serving(job.scenario.input_shapes.batch_size, False, changes)
    write_package(context, model, folder, serving)


def _profile(context: Context, model: ModelProcess, file: Path) -> tuple[str, Profile]:
    """Also says what was profiled."""
    if context.job.profile == "ops":
        model.restart()
        return "one call", model.call(ProfileOperators(file))[0]
    model.stop()
    if conversion := model.built.first_request:
        request = ProfilePython(Envelope.of(in_scratch(context, conversion)), file)
        with contextlib.closing(context.launcher.start(conversion.imports, forkable=conversion.forkable)) as worker:
            return "the export", worker.call(request)
    model.start_unloaded()
    loads = model.load_requests(context.scratch("caches"))
    return "loading and the first call", model.call([ProfilePython(Envelope.of(load), file) for load in loads])[0]


def _rows(profile: Profile) -> list[ProfileRow]:
    calls, whole = profile.calls, profile.seconds or 1.0
    return [
        ProfileRow(
            name=entry.name,
            count=round(entry.count / calls),
            ms=entry.seconds / calls * 1e3,
            share=entry.seconds / whole,
        )
        for entry in profile.slowest
    ]
