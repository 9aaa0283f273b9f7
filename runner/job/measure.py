"""The third step of a job: its baseline is loaded beside it if that can be done, and a method times them."""

from dataclasses import replace

from runner.errors import JobError
from runner.job import identify
from runner.job.admission import check_backend
from runner.job.build import build
from runner.job.context import Context
from runner.job.job import Variant
from runner.job.methods import choose_method
from runner.job.methods.alone import alone
from runner.job.methods.base import Trial
from runner.job.model_process import ModelProcess, failures_of
from runner.job.monitor import LoadMonitor
from runner.job.prepare import prepare
from runner.job.results import Measured, Pairing, Prepared, Rank, what_ran
from runner.job.served import ServerLoadGenerator
from runner.job.traffic import ReplicaLoadGenerator, send_traffic
from runner.job.worker.timing import Usage
from runner.machine.gpus import Gpus
from runner.models.source import GRAPHS
from runner.results.sections import BaselineSection
from runner.results.stats.disturbance import has_disturbed_rounds
from runner.results.stats.samples import Samples
from runner.results.warnings import JobWarning, WarningKind
from runner.schema.units import MIB
from runner.status import Stage, Status

_MEMORY_MARGIN = 1.2
_CUDA_CONTEXT_BYTES = 512 * MIB


def measure(context: Context, model: ModelProcess, baseline: ModelProcess | None, monitor: LoadMonitor) -> Measured:
    job = context.job

    def between_rounds() -> None:
        monitor.between_rounds()
        context.tick()

    context.enter(Stage.RUN)
    # Each batch is timed at least once.
    schedule = replace(job.scenario, iterations=max(job.scenario.iterations, model.loaded.batches))
    # Ranks that share cores keep each other waiting, which no repeat can change.
    repeats = job.hardware.isolation != "off" and job.launch.ranks_per_node <= len(model.prepared.placement.cores)
    trial = Trial(model, baseline, len(model.ranks), schedule, between_rounds, repeats, job.fail_over)
    monitor.before_timing(
        processes=len(model.ranks) // job.launch.nodes + (job.launch.ranks_per_node if baseline else 0)
    )
    load = None
    if job.traffic:
        # One call at a time is timed only briefly, for the columns that every row has.
        brief = replace(schedule, iterations=model.loaded.batches, duration=min(schedule.duration, 0.5), max_duration=0)
        samples = alone(replace(trial, baseline=None, schedule=brief))
        if job.traffic.through_server:
            server = ServerLoadGenerator(context, model, job.traffic)
            load, baseline_s = send_traffic(context, server, baseline, between_rounds)
            load = replace(load, answers=server.finish())
        else:
            replicas = ReplicaLoadGenerator(context, model, job.traffic)
            load, baseline_s = send_traffic(context, replicas, baseline, between_rounds)
        samples = replace(samples, load=load.runs, load_baseline_s=baseline_s)
    else:
        samples = choose_method(trial)(trial)
    monitor.after_timing()
    return replace(summarise(samples, model.ranks, model.usage, monitor), load=load)


def summarise(samples: Samples, ranks: list[Rank], usage: Usage, monitor: LoadMonitor) -> Measured:
    """The rounds so far, with what the process and the machine did meanwhile."""
    samples = replace(samples, level_bytes=usage.level_bytes, peak_bytes=usage.peak_bytes)
    machine, warnings = monitor.so_far()
    disturbed = monitor.saw_other_load and has_disturbed_rounds(samples)
    return Measured(samples, ranks, usage.device_bytes, machine, warnings, disturbed)


def start_baseline(context: Context, model: ModelProcess) -> tuple[ModelProcess | None, Pairing]:
    """Gives no process if the job runs alone."""
    if (variant := context.job.baseline) is None:
        return None, Pairing()
    if context.job.launch.start_method == "inline":
        return None, _unpaired(context, "An inline job has no second process.", "Use launcher=process.")
    prepared, described = model.prepared, BaselineSection()
    try:
        with failures_of(variant):
            # Another model may have another tokenizer, or take other inputs. A converted one gets the job's.
            if context.job.baseline_model and variant.model.spec.source.kind not in GRAPHS:
                context.enter(Stage.BASELINE)
                prepared = prepare(context, prepared.placement, variant.model)
            if _gpus(model).take_one_process():
                cause = "The GPU is in exclusive-process mode, and the baseline needs a second process."
                return None, _unpaired(
                    context, cause, "Ask for a GPU in the default compute mode, or set baseline=none."
                )
            if shortage := memory_shortage(context, prepared, model):
                return None, _unpaired(
                    context, shortage, "Free some memory, or raise launcher.max_memory if it is set."
                )
            context.enter(Stage.BASELINE)
            described = _describe(context, variant)
            check_backend(context, variant, prepared.placement)
            built = build(context, prepared, variant)
        baseline = ModelProcess(context, prepared, built)
    except JobError as error:
        if error.status != Status.UNSUPPORTED:
            raise
        return None, replace(_unpaired(context, str(error), "Or choose another `baseline`."), baseline=described)
    return baseline, Pairing({**described, "ran": what_ran(built, baseline.loaded)})


def memory_shortage(context: Context, prepared: Prepared, model: ModelProcess) -> str | None:
    """Why the `prepared` model does not fit beside the loaded one, if it does not."""
    facts, limit = prepared.entry.facts, context.job.launch.max_bytes
    first = model.usage.peak_bytes - model.usage.level_bytes
    second = _MEMORY_MARGIN * max(facts.footprint_bytes, first / (len(model.ranks) if context.job.traffic else 1))
    needed, room = first + second, model.free_bytes
    if limit and needed <= room:
        # The limit counts each process's libraries too.
        needed, room = model.usage.peak_bytes + facts.level_bytes + second, limit
    if needed > room:
        return f"Two copies of the model need about {needed / MIB:.0f} MiB, and there are {room / MIB:.0f}."
    if (free := _gpus(model).free_bytes()) is None:
        return None
    # The copy may be in float32 where the loaded model is not.
    weights = 4 * (facts.parameters or 0) + _CUDA_CONTEXT_BYTES
    needed = _MEMORY_MARGIN * max(weights, model.usage.device_bytes / len(model.ranks))
    if needed > free:
        return f"A second copy needs about {needed / MIB:.0f} MiB of the GPU's memory, and {free / MIB:.0f} are free."
    return None


def _gpus(model: ModelProcess) -> Gpus:
    return Gpus(model.built.places[0].gpu_uuids)


def _unpaired(context: Context, cause: str, remedy: str) -> Pairing:
    loss = "the machine's drift cannot be corrected" if context.job.traffic else "there is no speed-up"
    return Pairing({}, JobWarning(WarningKind.UNPAIRED, f"Timed alone, so {loss}. {cause}", remedy))


def _describe(context: Context, baseline: Variant) -> BaselineSection:
    theirs = identify.versions(context, baseline.backend, baseline.python)
    ours = identify.versions(context, baseline.backend)
    described: BaselineSection = {
        "name": context.job.baseline_name,
        "python": baseline.python,
        "versions": theirs,
        "version_differences": {
            name: {"job": ours.get(name), "baseline": theirs.get(name)}
            for name in sorted({*ours, *theirs})
            if ours.get(name) != theirs.get(name)
        },
    }
    return {**described, "model": baseline.model.name} if context.job.baseline_model else described
