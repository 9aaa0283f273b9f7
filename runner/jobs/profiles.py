"""Looks inside a job: profiles, and the runtime's graph. They come last, and cannot change or cost it its figures."""

from runner.errors import JobError
from runner.jobs.contender import Contender
from runner.jobs.context import Context
from runner.jobs.folder import GRAPHS_FOLDER
from runner.results.report import Report
from runner.results.warnings import JobWarning, WarningKind

_STANDS = "The job's figures stand."
_FILES = {"python": "profile.pstats", "ops": "trace.json"}


def keep_runtime_graph(context: Context, job: Contender, report: Report) -> None:
    if getattr(context.config.scenario, "keep_graphs", False):
        try:
            job.write_graph(context.folder / GRAPHS_FOLDER / "runtime")
        except JobError as error:
            report.warnings.append(
                JobWarning(WarningKind.NO_GRAPH, f"The runtime did not write its graph: {error}", _STANDS)
            )


def add_profile(context: Context, job: Contender, report: Report) -> None:
    if (kind := context.config.profile) is None:
        return
    file = context.folder / _FILES[kind]
    context.enter("profile")
    try:
        of, reply = job.profile_python(file) if kind == "python" else ("one call", job.profile_operators(file))
    except JobError as error:
        report.warnings.append(JobWarning(WarningKind.NO_PROFILE, f"The profile failed: {error}", _STANDS))
    else:
        report.profile = {"kind": kind, "of": of, "file": file.name, "rows": reply["rows"]}
