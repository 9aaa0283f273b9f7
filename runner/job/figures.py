"""Which figures a job gets, from what its steps returned. runner.results.stats declares and computes them."""

import statistics

from runner.codec import JsonObject
from runner.job.job import Job
from runner.job.job_warnings import stopped_early
from runner.job.results import Built, Checked, Measured, Results
from runner.job.traffic_report import traffic_metrics
from runner.results.metrics import METRICS
from runner.results.report import Metrics
from runner.results.stats import disturbance, energy, footprint, latency, speedup, startup, training
from runner.results.stats.samples import Samples, all_seconds
from runner.results.stats.timings import timing_metrics
from runner.schema import answer_metrics


def export_figures(job: Job, built: Built) -> Metrics:
    """These stand even if the job then fails."""
    stages = [entry.facts for entry in built.stages]
    metrics = startup.export_metrics([stage.seconds for stage in stages], built.size_bytes, stages[-1].export.operators)
    if job.scenario.memory:
        metrics |= footprint.export_memory_metrics(stage.peak_bytes for stage in stages)
    return metrics


def measured_figures(job: Job, results: Results, ran: JsonObject) -> Metrics:
    """Of a job that has been measured and checked. `ran` is what its runtime says that it did."""
    built, loaded, measured, checked = results.built, results.loaded, results.measured, results.checked
    assert built and loaded and measured and checked
    samples = measured.samples
    metrics = timing_metrics(samples, job.scenario.input_shapes.batch_size)
    metrics[latency.DRIFT.name] = latency.drift_within(samples.job)
    metrics[disturbance.CORE_WAIT_SHARE.name] = disturbance.mean_wait_share(samples)
    metrics[startup.LOAD.name] = loaded.load_s
    metrics |= startup.first_call_metrics(loaded.first_calls, samples.job, compiled="compiled_graphs" in ran)
    is_end_to_end = latency.ANSWER_P50.name in metrics
    if results.prepared and results.prepared.entry.facts.preprocess_ms is not None and not is_end_to_end:
        metrics[latency.PREPROCESS_P50.name] = results.prepared.entry.facts.preprocess_ms
        metrics[latency.PREPROCESS_P95.name] = results.prepared.entry.facts.preprocess_p95_ms
    if "trainable_parameters" in ran:
        metrics[training.TRAINABLE_PARAMETERS.name] = ran["trainable_parameters"]
    metrics |= footprint.weight_metrics(ran, built.size_bytes if built.stages else None)
    metrics |= _resources(job, measured, ran)
    metrics |= _answers(checked)
    if measured.load:
        metrics |= traffic_metrics(job, measured.load, checked.under_load)
    elif has_speedup(job, samples):
        metrics |= speedup.speedup_metrics(samples)
    elif job.baseline is None and job.baseline_name != "none":  # It is its own baseline.
        metrics[speedup.SPEEDUP.name] = 1.0
        metrics[speedup.BASELINE_LATENCY_P50.name] = metrics[latency.LATENCY_P50.name]
    if undeclared := sorted(metrics.keys() - METRICS.keys()):
        raise LookupError(f"No view would show {', '.join(undeclared)}. Declare each as a Metric.")
    return metrics


def has_speedup(job: Job, samples: Samples) -> bool:
    """Whether it took turns with a baseline that did the same work."""
    return bool(samples.baseline) and not stopped_early(job, samples)


def _resources(job: Job, measured: Measured, ran: JsonObject) -> Metrics:
    samples, hardware = measured.samples, job.hardware
    metrics: Metrics = {}
    if job.scenario.memory and samples.peak_bytes:
        metrics |= footprint.memory_metrics(samples, is_inline=job.launch.start_method == "inline")
        metrics |= footprint.device_memory_metrics(ran, measured.device_bytes)
    cpu_s = sum(item.cpu_s for item in samples.job)
    if job.scenario.energy and cpu_s:
        metrics |= energy.energy_metrics(
            joules=[item.joules for item in samples.job],
            cpu_seconds=cpu_s,
            calls=len(all_seconds(samples.job)),
            watts_per_core=hardware.watts_per_core,
            grams_per_kwh=hardware.carbon_intensity,
            source="rapl" if hardware.device == "cpu" else "nvml",
        )
    return metrics


def _answers(checked: Checked) -> Metrics:
    metrics: Metrics = {}
    # What the scenario found in its calls, such as the loss, is the mean over the ranks.
    by_rank = [inspection.scores for inspection in checked.inspections]
    for name in by_rank[0]:
        if all(name in scores for scores in by_rank):
            metrics[name] = statistics.fmean(scores[name] for scores in by_rank)
    if checked.difference:
        metrics[answer_metrics.BASELINE_AGREEMENT.name] = checked.difference.agreement
        metrics[answer_metrics.BASELINE_RELATIVE_ERROR.name] = checked.difference.relative_error
        metrics |= checked.difference.scores
    if checked.answers:
        metrics |= checked.answers.metrics()
    return metrics
