"""Whether this machine and backend can run a job, and on which cores and GPUs. No model is downloaded or loaded."""

from dataclasses import replace

from runner.backends import make_backend, runtimes_that_adopt
from runner.backends.base import Adopts, Refines
from runner.errors import Unsupported
from runner.extras import require_extra
from runner.job.context import Context
from runner.job.job import Variant
from runner.job.worker.checking import CheckBackend, ListGpus
from runner.machine.cores import Placement, share_out
from runner.machine.host import claim
from runner.models.source import GRAPHS
from runner.schema.groups import UNKNOWN


def admit(context: Context) -> Placement:
    """Returns the job's place on this machine, or raises Unsupported."""
    job, placement = context.job, claim(context.job.hardware)
    check_backend(context, job.subject, placement)
    if job.profile == "ops" and not make_backend(job.subject.backend).profiles:
        raise Unsupported(f"backend={job.subject.backend.name} does not time its operators. Use profile=python.")
    return placement


def check_backend(context: Context, variant: Variant, placement: Placement) -> None:
    options, kind = variant.backend, variant.model.spec.source.kind
    backend = make_backend(options)
    for extra in extras_of(variant):
        require_extra(extra, f"backend={options.name}")
    if kind in GRAPHS and not (isinstance(backend, Adopts) and kind in backend.formats):
        runs = " or ".join(runtimes_that_adopt(kind))
        raise Unsupported(f"{options.name} cannot run a model that is converted already. That needs {runs}.")
    context.scenario.admit(backend)
    if not variant.is_baseline:
        context.scenario.admit_subject(backend)
    if (traffic := context.job.traffic) and not variant.is_baseline:
        backend.admit_load(traffic)
        if traffic.through_server and not variant.model.spec.examples:
            raise Unsupported("scenario.through_server sends your examples. Give some with inputs=FILE.")
    backend.admit(generates=context.scenario.generates, dynamic=context.scenario.dynamic)
    if options.quantization not in ("none", UNKNOWN) and not isinstance(backend, Refines):
        raise Unsupported(f"backend={options.name} does not quantise. Use backend.quantization=none.")
    # The last rank has the highest GPU.
    context.ask_once(CheckBackend(options, _shared_out(context, variant, placement)[-1]), variant.python)


def extras_of(variant: Variant) -> list[str]:
    """The optional parts of this environment that it needs, as far as they show without the model's files."""
    reads_onnx = variant.model.spec.source.kind == "onnx"
    needed = (make_backend(variant.backend).extra(), "onnxruntime" if reads_onnx else None)
    return [extra for extra in needed if extra and variant.python is None]


def places_of(context: Context, variant: Variant, placement: Placement) -> list[Placement]:
    """One for each rank or replica."""
    places = _shared_out(context, variant, placement)
    if placement.gpu is None:
        return places
    uuids = context.ask_once(ListGpus())
    # Another node's GPUs are not known here.
    for place in places[: len(places) // context.job.launch.nodes]:
        numbers = (place.gpus or range(len(uuids))) if getattr(variant.backend, "device_map", None) else [place.gpu]
        place.gpu_uuids = [name for number, name in enumerate(uuids) if number in numbers]
    return places


def _shared_out(context: Context, variant: Variant, placement: Placement) -> list[Placement]:
    launch, traffic = context.job.launch, context.job.traffic
    if traffic and traffic.replicas > 1 and not variant.is_baseline:
        # Unlike ranks, replicas know nothing of each other, and share one GPU.
        shares = share_out(replace(placement, gpu=None), traffic.replicas, 1, context.job.hardware.threads)
        return [replace(placement, cores=share.cores, threads=share.threads) for share in shares]
    if launch.ranks_per_node * launch.nodes == 1:
        return [replace(placement)]
    return share_out(placement, launch.ranks_per_node, launch.nodes, context.job.hardware.threads)
