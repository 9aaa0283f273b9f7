"""Gathers a report's warnings: about the model, what ran, the machine and the figures."""

import statistics
from collections.abc import Iterator

from runner.backends.base import CPU_KERNELS, INT8_FALLBACKS, SIMULATED
from runner.job import timing_warnings
from runner.job.job import Job
from runner.job.results import Built, Checked, Measured, Prepared, Results
from runner.job.scenarios import scenario_class
from runner.job.traffic_report import traffic_warnings
from runner.job.worker.prepare import ModelFacts
from runner.job.worker.timing import Loaded
from runner.results.report import Report
from runner.results.stats.disturbance import CORE_WAIT_SHARE
from runner.results.stats.samples import Samples, noted_calls
from runner.results.stats.speedup import estimate_speedup
from runner.results.warnings import JobWarning, WarningKind
from runner.schema.examples import ExampleCounts
from runner.schema.groups import InputShapes


def job_warnings(job: Job, results: Results, report: Report) -> list[JobWarning]:
    found = [
        JobWarning(
            WarningKind.IDLE_OPTION, f"{key} is idle: it has no effect without {needed}.", "Add that, or drop it."
        )
        for key, needed in job.idle_options.items()
    ]
    if results.prepared:
        found += _of_the_model(job, results.prepared.entry.facts)
    if results.prepared and results.built and results.loaded:
        found += _of_the_runtime(job, results.prepared, results.built, results.loaded)
    if results.pairing.obstacle:
        found.append(results.pairing.obstacle)
    if results.built and results.measured and results.checked:
        found += [*results.measured.warnings, *_of_the_answers(results.built, results.checked, report)]
        found += _of_the_kernels(report)
        found += _of_the_figures(job, results.measured, report)
    return found + results.artifacts.warnings


def stopped_early(job: Job, samples: Samples) -> list[float]:
    """The new tokens of each call of a side that made fewer than were asked for. Otherwise empty."""
    for side in (samples.job, samples.baseline):
        counts = [note["new_tokens"] for _, note in noted_calls(side) if "new_tokens" in note]
        if counts and min(counts) < getattr(job.scenario, "new_tokens", 0):
            return counts
    return []


def _of_the_model(job: Job, facts: ModelFacts) -> Iterator[JobWarning]:
    if missing := facts.random_parameters:
        message = f"The checkpoint lacks {len(missing)} of the model's tensors, such as {missing[0]}; they are random."
        yield JobWarning(WarningKind.RANDOM_PARAMETERS, message, "Check `task`, or use a fine-tuned model.")
    for name, size in vars(job.scenario.input_shapes).items():
        if name not in facts.shapes and name != "batch_size" and size != getattr(InputShapes, name):
            message = f"No input of this model has {name}={size}."
            yield JobWarning(WarningKind.UNUSED_SHAPE, message, "Set only the shapes that it takes.")
    if job.check and not facts.has_reference:
        message = "The model is converted or quantised already, so its answers are unchecked."
        yield JobWarning(WarningKind.NO_REFERENCE, message, "Name its original with reference=MODEL.")
    if job.check and job.original.spec.source.kind == "gguf" and job.reference is None:
        message = "Its answers are checked against the file's own weights, so they do not show what quantising cost."
        yield JobWarning(WarningKind.NO_REFERENCE, message, "Name its original with reference=MODEL.")
    if facts.left_out:
        message = f"This job leaves out {'; and '.join(facts.left_out)}."
        yield JobWarning(WarningKind.LEFT_OUT, message, "If that is not meant, check `task` and `inputs`.")
    if facts.examples:
        yield from _of_the_examples(job, facts, facts.examples)


def _of_the_examples(job: Job, facts: ModelFacts, counts: ExampleCounts) -> Iterator[JobWarning]:
    options, length = job.subject.model.spec.examples, facts.shapes.get("sequence_length")
    if options and options["own_lengths"] and length:
        message = f"The graph takes exactly {length} tokens, so each text was padded to that, for the baseline too."
        yield JobWarning(WarningKind.FIXED_LENGTH, message, "A graph with a free length is faster on short texts.")
    if counts["truncated"]:
        limit = f"{counts['seconds']:g} s" if "seconds" in counts else f"{counts['longest']} tokens"
        message = f"{counts['truncated']:,} of {counts['count']:,} examples were cut to {limit}."
        yield JobWarning(WarningKind.TRUNCATED, message, "Their ends count in no figure.")
    if counts["ignored_labels"] and facts.task == "automatic-speech-recognition":
        message = "One forward pass makes no transcript, so there is no word error rate."
        yield JobWarning(WarningKind.UNUSED_LABELS, message, "Use scenario=generation.")
    elif counts["ignored_labels"]:
        message = "The examples have labels that this model's answers cannot be compared with, so they are unused."
        yield JobWarning(WarningKind.UNUSED_LABELS, message, "Check `task`, or add columns.label=none.")
    if job.blank_examples:
        message = f"Blank examples were skipped: {job.blank_examples:,}."
        yield JobWarning(WarningKind.LEFT_OUT, message, "If that is not meant, fill them in, or check columns.text.")
    if job.unused_columns:
        message = f"These columns of the examples are unused: {', '.join(job.unused_columns)}."
        remedy = "If one matters, name it with columns.label=NAME or columns.text_pair=NAME."
        yield JobWarning(WarningKind.UNUSED_COLUMNS, message, remedy)


def _of_the_runtime(job: Job, prepared: Prepared, built: Built, loaded: Loaded) -> Iterator[JobWarning]:
    for cautions in (*(stage.facts.export.cautions for stage in built.stages), loaded.runtime.cautions):
        yield from (JobWarning(WarningKind.RUNTIME, message, remedy) for message, remedy in cautions)
    threads = built.places[0].threads * len(built.places) // job.launch.nodes
    cores = len(prepared.placement.cores)
    if threads > cores:
        yield JobWarning(
            WarningKind.OVERSUBSCRIBED,
            f"{threads} threads shared {cores} cores.",
            f"Lower hardware.threads{' or scenario.replicas' if job.traffic else ''}.",
        )


def _of_the_kernels(report: Report) -> Iterator[JobWarning]:
    if on_cpu := report.ran.get(CPU_KERNELS):
        message = f"{sum(on_cpu.values())} of its products ran on the CPU, not on the GPU: {', '.join(on_cpu)}."
        yield JobWarning(WarningKind.RUNTIME, message, "On a GPU, use float16, or int8-static with TensorRT.")
    if refused := report.ran.get(INT8_FALLBACKS):
        message = f"{refused} of its int8 products missed the GPU's int8 kernel, and ran in float32 or on the CPU."
        remedy = "That kernel needs over 16 rows, and widths that divide by 8. Use a larger batch, or weights only."
        yield JobWarning(WarningKind.RUNTIME, message, remedy)


def _of_the_answers(built: Built, checked: Checked, report: Report) -> Iterator[JobWarning]:
    if checked.baseline_answers and (mismatch := checked.baseline_answers.mismatch):
        message = f"The baseline's own answers are wrong. {mismatch}"
        yield JobWarning(WarningKind.BASELINE_MISMATCH, message, "Choose another `baseline`.")
    if checked.answers and checked.answers.label_warning:
        remedy = "Check the labels; names are safer than indices."
        yield JobWarning(WarningKind.BELOW_CHANCE, checked.answers.label_warning, remedy)
    if checked.difference and (problem := checked.difference.mismatch):
        message = f"The two models' answers cannot be compared, with the baseline as the reference. {problem}"
        yield JobWarning(WarningKind.INCOMPARABLE, message, "Check that they have the same task, labels and tokenizer.")
    if report.ran.get("quantization_method") == SIMULATED:
        kind = report.ran["quantization"]
        message = f"{kind} is only simulated: the values are rounded, and then held and computed as floats."
        yield JobWarning(WarningKind.SIMULATED, message, "Its answers count, but not its speed or memory.")
    if built.is_refined and getattr(built.variant.backend, "calibrates", False) and "examples" not in report.model:
        message = "It was calibrated on synthetic inputs, so its errors say little about real ones."
        yield JobWarning(WarningKind.SYNTHETIC_CALIBRATION, message, "Give your own with inputs=FILE.")


def _of_the_figures(job: Job, measured: Measured, report: Report) -> Iterator[JobWarning]:
    samples = measured.samples
    if (counts := stopped_early(job, samples)) and not measured.load:
        message = (
            f"The server stopped early, after {statistics.fmean(counts):.1f} tokens on average. Its rates count those, "
            "its latency is that of shorter answers, and there is no speed-up."
        )
        remedy = "Lower scenario.new_tokens, or make it go on with backend.extra_body."
        yield JobWarning(WarningKind.STOPPED_EARLY, message, remedy)
    if measured.disturbed:
        message = (
            f"Other processes kept its threads from their cores for {report.metrics[CORE_WAIT_SHARE.name]:.0%} of the "
            "time, so its speed says nothing."
        )
        yield JobWarning(
            WarningKind.DISTURBED, message, "Stop them, and run the same command into the same output_dir."
        )
    elif samples.baseline and job.fail_over is None and not counts:
        yield from timing_warnings.wide_interval(estimate_speedup(samples), job.scenario.target_error)
    if job.scenario.memory and report.ran["device"].startswith("cuda") and not measured.device_bytes:
        message = "NVML does not tell this process's share of the GPU, as in a container with its own process ids."
        yield JobWarning(WarningKind.NO_DEVICE_MEMORY, message, "Run it with --pid=host, or read the reserved peak.")
    if measured.load and job.traffic:
        yield from traffic_warnings(job.traffic, measured.load, report.metrics)
        return
    yield from timing_warnings.derived_first_token(report.metrics)
    yield from timing_warnings.unsteady(samples.job)
    if not scenario_class(job.scenario.kind).measures_export:
        yield from timing_warnings.few_samples(report.metrics)
