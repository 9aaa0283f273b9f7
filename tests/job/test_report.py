"""The report is a pure function of the steps' results, so these start no process."""

import dataclasses
import json
from pathlib import Path

import pytest

from runner.backends.base import Export, RuntimeInfo
from runner.config.expand import expand
from runner.config.presets import Presets
from runner.errors import JobError
from runner.job.cache import Entry
from runner.job.job import resolve
from runner.job.report import make_report
from runner.job.results import Built, Checked, Fingerprints, Measured, Prepared, Rank, Results
from runner.job.worker.checking import Inspection
from runner.job.worker.convert import Converted
from runner.job.worker.prepare import ModelFacts
from runner.job.worker.timing import Loaded, Usage
from runner.machine.cores import Placement
from runner.models.checks.answers import Comparison
from runner.results.report import Report, from_stored
from runner.results.stats.samples import Round, Samples
from runner.schema.units import MIB

PLACE = Placement([0, 1], 2)
FACTS = ModelFacts("text-classification", {"batch_size": 2, "sequence_length": 16}, {}, 0, has_reference=True)
LOADED = Loaded(0.5, [(0, 0.2)], 1, RuntimeInfo("cpu", "float32", 2, details={"hint": "latency"}), [0, 1])
EXPORTED = Converted(Export("tracer", "float32", {}, operators={"MatMul": 4}), 3.0, 100 * MIB)
QUANTIZED = Converted(Export("nncf", "int8", {}, {"quantization": "int8"}, [("Mind.", "Do.")], {"Q": 6}), 1.0, 50 * MIB)


def report_of(*arguments, fault=None, **changes):
    [config] = expand(["backend=openvino", *arguments], Presets(), sweeping=False)
    job = resolve(config)
    stages = [Entry(Path(), stage, cached=False) for stage in (EXPORTED, QUANTIZED)]
    sides = ([Round([seconds] * 100, pair) for pair in range(8)] for seconds in (0.01, 0.03))
    results = Results(
        {"torch": "2"},
        Fingerprints("abc", {}),
        Prepared(PLACE, Entry(Path(), FACTS, cached=False)),
        Built(job.subject, job.subject.model.spec, [PLACE], stages, True, 8 * MIB),
        LOADED,
        measured=Measured(Samples(*sides, MIB, 3 * MIB), [Rank(None, LOADED, Usage(0, 0, 0, 0))], 0, {}, []),
        checked=Checked([Inspection({"kernels": "avx"}, {})], Comparison(0.1, 0.01, 1.0)),
    )
    started = Report("job", dataclasses.asdict(config))
    return make_report(started, job, dataclasses.replace(results, **changes), fault, "then")


def test_the_figures_follow_from_the_results():
    report = report_of()
    expected = {"latency_p50_ms": 10, "speedup": 3, "throughput_samples_s": 200, "peak_memory_mib": 2, "agreement": 1}
    expected |= {"export_s": 4, "optimize_s": 1, "export_peak_memory_mib": 100, "weights_mib": 8, "nodes": 6}
    assert {name: report.metrics[name] for name in expected} == pytest.approx(expected)
    assert report.status == "ok"
    assert report.stage is None
    assert report.error is None
    assert report.finished_at == "then"
    assert {"weights_dtype": "int8", "hint": "latency", "kernels": "avx"}.items() <= report.ran.items()
    assert report.export["exporter"] == "tracer"
    assert report.export["exported_operators"] == {"MatMul": 4}
    assert list(map(str, report.warnings)) == ["Mind. Do."]


def test_a_figure_that_is_not_declared_is_never_stored():
    checked = Checked([Inspection({}, {})], Comparison(scores={"bleu": 0.3}))
    with pytest.raises(LookupError, match="bleu"):
        report_of(checked=checked)


def test_it_is_the_same_each_time_and_reads_back():
    text = report_of().to_json()
    assert report_of().to_json() == from_stored(json.loads(text)).to_json() == text


def test_other_answers_are_a_mismatch_that_keeps_its_timings():
    report = report_of(checked=Checked([Inspection({}, {})], Comparison(mismatch="It differs.")))
    assert report.status == "mismatch"
    assert report.stage == "check"
    assert report.error == "It differs."
    assert report.metrics["latency_p50_ms"] == pytest.approx(10)


def test_a_job_that_fails_reports_as_far_as_it_got():
    report = report_of(fault=JobError("No room.", "oom", "load"), loaded=None, measured=None, checked=None)
    assert report.status == "oom"
    assert report.stage == "load"
    assert report.ran == {}
    assert report.model["fingerprint"] == "abc"
    assert set(report.metrics) == {"export_s", "optimize_s", "export_size_mib", "export_peak_memory_mib", "nodes"}


@pytest.mark.parametrize(
    ("arguments", "idle"),
    [
        (["backend.use_cache=false"], ["backend.use_cache"]),
        (["backend.use_cache=false", "scenario=generation"], []),
        (["scenario.target_error=0.1", "baseline=none"], ["scenario.target_error"]),
        (["scenario.target_error=0.1", "backend=pytorch"], ["scenario.target_error"]),
        (["scenario.target_error=0.1"], []),
        (["scenario=export", "baseline=none"], []),
    ],
)
def test_an_option_that_does_nothing_is_reported_as_idle(arguments, idle):
    report = report_of(*arguments)
    assert [item.message.split()[0] for item in report.warnings if item.kind == "idle_option"] == idle
    assert set(idle) <= set(report.config["idle_options"])
