"""Settings that runtimes replace in silence."""

import os
from pathlib import Path

import pytest

from tests.support.running import BACKENDS, needs_gpu
from tests.support.scripts import script

TINY = "model=builtin:bert-tiny"
CORES = sorted(os.sched_getaffinity(0))


@pytest.mark.slow
def test_openvino_computes_and_stores_float32(run):
    result = run(TINY, "backend=openvino", "cache_dir=cache")
    report = result.report()
    assert report["ran"]["dtype"] == "float32"
    assert report["ran"]["weights_dtype"] == "float32"
    assert report["export"]["exporter"] == "optimum-intel"
    [weights] = Path("cache").glob("exports/*/model.bin")
    assert weights.stat().st_size > 3.9 * report["model"]["parameters"]


@pytest.mark.slow
def test_openvino_runs_bfloat16_or_names_both_precisions(run):
    result = run(TINY, "backend=openvino", "backend.dtype=bfloat16")
    row = result.row()
    if row["status"] == "ok":
        assert result.report()["ran"]["dtype"] == "bfloat16"
        assert float(row["relative_error"]) > 1e-5
    else:
        assert row["status"] == "unsupported"
        assert row["latency_p50_ms"] == ""
        assert "bfloat16" in row["error"]
        assert "float32" in row["error"]


@pytest.mark.slow
def test_pytorch_computes_in_the_precision_asked_for(run):
    result = run(TINY, "backend.dtype=float32,bfloat16")
    result.assert_ok(2)
    assert result.report(dtype="bfloat16")["ran"]["dtype"] == "bfloat16"
    assert (
        float(result.row(dtype="bfloat16")["relative_error"])
        > 1e-4
        > float(result.row(dtype="float32")["relative_error"])
    )


@pytest.mark.parametrize("asking", ["backend.provider=CUDAExecutionProvider", "hardware=cuda"])
def test_the_cuda_provider_of_a_cpu_wheel_is_unsupported(run, asking):
    row = run(TINY, "backend=onnxruntime", asking).row()
    assert row["status"] == "unsupported"
    assert row["latency_p50_ms"] == ""
    assert "CUDAExecutionProvider" in row["error"]
    assert "CPUExecutionProvider" in row["error"]


def test_a_missing_gpu_is_one_line(run):
    result = run(TINY, "backend=pytorch,openvino", "hardware.device=cuda:63")
    assert result.code == 1
    assert result.statuses == ["unsupported"] * 2
    assert all("cuda:63" in row["error"] for row in result.rows)


@pytest.mark.slow
def test_threads_are_read_back_and_one_thread_uses_one_core(run):
    counts = sorted({1, min(2, len(CORES))})
    shape = (
        "scenario.input_shapes.batch_size=16",
        "scenario.input_shapes.sequence_length=128",
        "scenario.duration=0.3",
    )
    result = run(TINY, BACKENDS, f"hardware.threads={','.join(map(str, counts))}", *shape)
    result.assert_ok(3 * len(counts))
    for backend in ("pytorch", "onnxruntime", "openvino"):
        assert [result.report(backend=backend, threads=count)["ran"]["threads"] for count in counts] == counts
        assert result.report(backend=backend, threads=1)["ran"]["cpu_per_wall"] <= 1.2


@pytest.mark.slow
def test_threads_that_openvino_clamps_are_unsupported(run):
    row = run(TINY, "backend=openvino", f"hardware.threads={len(CORES) + 5}").row()
    assert row["status"] == "unsupported"
    assert row["latency_p50_ms"] == ""
    assert f"threads={len(CORES) + 5}, but openvino chose" in row["error"]


@pytest.mark.slow
def test_more_threads_than_cores_is_a_warning_where_the_runtime_obeys(run):
    assert "oversubscribed" in run(TINY, "backend=onnxruntime", f"hardware.threads={len(CORES) + 1}").warnings()


@pytest.mark.slow
def test_inter_op_threads_are_set_or_refused(run):
    result = run(TINY, BACKENDS, "hardware.inter_op_threads=3")
    assert result.statuses == ["ok", "unsupported", "ok"]
    assert [result.report(backend=name)["ran"]["inter_op_threads"] for name in ("pytorch", "onnxruntime")] == [3, 3]


@pytest.mark.slow
def test_every_thread_of_a_pinned_job_stays_on_its_cores(run):
    result = run(TINY, BACKENDS, f"hardware.cores={CORES[-1]}")
    result.assert_ok(3)
    for row in result.rows:
        ran = result.report(job=row["job"])["ran"]
        assert ran["cores"] == [CORES[-1]]
        assert ran["threads"] == 1


@pytest.mark.slow
def test_nan_on_one_backend_is_a_mismatch_that_keeps_its_timings(run):
    model = script("net", "if torch.jit.is_tracing(): y = y * float('nan')")
    result = run(f"model={model}", "backend=openvino,pytorch")
    assert result.code == 1
    assert result.statuses == ["mismatch", "ok"]
    row = result.row(backend="openvino")
    assert row["stage"] == "check"
    assert "NaN" in row["error"]
    assert float(row["latency_p50_ms"]) > 0


@pytest.mark.slow
def test_tolerance_and_check_do_what_they_say(run):
    wrong = (f"model={script('net', 'if torch.jit.is_tracing(): y = y * 1.01')}", "backend=openvino")
    assert float(run(*wrong).row(status="mismatch")["relative_error"]) == pytest.approx(0.01, rel=0.01)
    assert run(*wrong, "tolerance=0.02").code == 0
    unchecked = run(*wrong, "check=false")
    assert unchecked.row(check=False)["relative_error"] == ""
    assert "unchecked" in unchecked.out


@pytest.mark.slow
def test_torch_compile_counts_its_graphs_and_keeps_compiling_out_of_the_samples(run):
    # tests/scenarios/test_export.py compiles with Inductor.
    compiled = ("backend=pytorch-compile", "backend.torch_compile_config.backend=aot_eager")
    result = run(f"model={script('net', 'y = y.sin() + 1')}", *compiled)
    result.assert_ok(1)
    report = result.report()
    assert report["ran"]["compiled_graphs"] == 1
    assert report["metrics"]["first_call_s"] * 1e3 > report["metrics"]["latency_p99_ms"]


@needs_gpu
def test_pytorch_runs_on_a_gpu(run):
    result = run(TINY, "hardware=cuda")
    result.assert_ok(1)
    assert result.report()["ran"]["device"] == "cuda:0"
