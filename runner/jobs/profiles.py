"""`profile=python` and `profile=ops`. They come last, in new processes, so that they touch no figure."""

from runner.errors import JobError
from runner.jobs.contender import Contender
from runner.jobs.context import Context
from runner.results.report import Caution, Report

_FILES = {"python": "profile.pstats", "ops": "trace.json"}


def add_profile(context: Context, job: Contender, report: Report) -> None:
    if (kind := context.config.profile) is None:
        return
    file = context.folder / _FILES[kind]
    context.enter("profile")
    try:
        of, reply = job.profile_python(file) if kind == "python" else ("one call", job.profile_operators(file))
    except JobError as error:
        report.warnings.append(Caution("no_profile", f"The profile failed: {error}", "The job's figures stand."))
    else:
        report.profile = {"kind": kind, "of": of, "file": file.name, "rows": reply["rows"]}
