"""Whether a job can take turns with its baseline, and what its report says of that baseline."""

from runner.backends import make_backend
from runner.errors import JobError
from runner.jobs import identify
from runner.jobs.contender import Contender, blaming_baseline
from runner.jobs.context import Context
from runner.jobs.preparation import Prepared, check_backend
from runner.results.report import Report
from runner.results.warnings import JobWarning, WarningKind
from runner.schema.units import MIB
from runner.status import Status

_MARGIN = 1.2


def start_baseline(
    context: Context, prepared: Prepared, job: Contender, free_bytes: int, report: Report
) -> Contender | None:
    """None if the job runs alone. `free_bytes` is what the machine had before the job was loaded."""
    config = context.config
    options = config.baseline_backend
    if options is None:
        return None
    obstacle = _obstacle(context, prepared, job, free_bytes)
    if obstacle is None:
        context.enter("baseline")
        try:
            with blaming_baseline(options["name"]):
                _describe(context, report)
                check_backend(
                    context, options, prepared.placement, config.baseline_python, config.reference or config.model
                )
            baseline = Contender(context, prepared, options, baseline=True)
            baseline.load()
        except JobError as error:
            if error.status != Status.UNSUPPORTED:
                raise
            obstacle = (str(error), "Or choose another `baseline`.")
        else:
            report.baseline["ran"] = baseline.ran
            return baseline
    report.warnings.append(
        JobWarning(WarningKind.UNPAIRED, f"Timed alone, so there is no speed-up. {obstacle[0]}", obstacle[1])
    )
    return None


def check_baseline(context: Context, baseline: Contender, report: Report) -> None:
    # Another version of a library may draw other random weights from the same seed.
    if context.config.baseline_python and report.model["weights"] != "pretrained":
        return
    # The reference carries the job's adapter.
    if make_backend(baseline.options).options.adapter != context.config.backend.adapter:
        return
    if mismatch := baseline.check_answers().mismatch:
        message = f"The baseline's own answers are wrong. {mismatch.partition('. ')[0].rstrip('.')}."
        report.warnings.append(JobWarning(WarningKind.BASELINE_MISMATCH, message, "Choose another `baseline`."))


def _obstacle(context: Context, prepared: Prepared, job: Contender, free_bytes: int) -> tuple[str, str] | None:
    if context.process is None:
        return "An inline job has no second process.", "Use launcher=process."
    return lack_of_room(context, prepared, job, free_bytes)


def lack_of_room(context: Context, prepared: Prepared, job: Contender, free_bytes: int) -> tuple[str, str] | None:
    """Why a second copy of the model does not fit, and the remedy."""
    level, peak = job.memory
    facts = prepared.entry.facts
    growth = _MARGIN * max(facts["footprint_bytes"], peak - level)
    needed, room = peak - level + growth, free_bytes
    limit = context.supervision.max_bytes
    if limit and needed <= room:
        # The limit counts each process's libraries too.
        needed, room = peak + facts["level_bytes"] + growth, limit
    if needed > room:
        message = f"Two copies of the model need about {needed / MIB:.0f} MiB, and there are {room / MIB:.0f}."
        return message, "Free some memory, or raise launcher.max_memory if it is set."
    return None


def _describe(context: Context, report: Report) -> None:
    config = context.config
    runtime = config.baseline_backend["runtime"]
    theirs = identify.versions(context, runtime, config.baseline_python)
    ours = identify.versions(context, runtime)
    report.baseline = {
        "name": config.baseline,
        "python": config.baseline_python,
        "versions": theirs,
        "version_differences": {
            name: {"job": ours.get(name), "baseline": theirs.get(name)}
            for name in sorted({*ours, *theirs})
            if ours.get(name) != theirs.get(name)
        },
    }
