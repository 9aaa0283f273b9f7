import json
import pstats
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from runner.cli.web.task_guess import guess_task
from runner.config.presets import Presets
from runner.config.suites import Suites
from tests.support.running import BACKENDS, REPOSITORY, needs_gpu, write
from tests.support.scripts import script

EXPORT = ("scenario=export", "scenario.iterations=2")
DYNAMIC = (*EXPORT, "scenario.dynamic=true")
LINEAR = "model=suite:explicit/linear"
slow = pytest.mark.slow


@slow
@pytest.mark.parametrize(
    ("backend", "model"),
    [
        ("pytorch-export", "bert"),
        ("pytorch-export-nostrict", "resnet"),
        ("onnxruntime", "resnet"),
        ("onnxruntime-torchscript", "ast"),
        ("openvino", "bert"),
    ],
)
def test_text_vision_and_audio_models_export_for_two_shapes(run, backend, model):
    result = run(*DYNAMIC, "suite=huggingface", f"models={model}", f"backend={backend}")
    result.assert_ok(1)
    row = result.row()
    assert float(row["dynamic_relative_error"]) < 1e-4
    assert min(float(row[name]) for name in ("export_s", "export_size_mib", "export_peak_memory_mib")) > 0
    assert sum(result.report()["export"]["operators"].values()) == int(row["nodes"]) > 10
    assert not list(result.folder.glob("*/.scratch"))


@slow
@pytest.mark.parametrize(("backend", "model"), [("pytorch-compile", "embedding"), ("pytorch-aoti", "linear")])
def test_the_compilers_serve_two_shapes(run, backend, model):
    result = run(*DYNAMIC, f"model=suite:explicit/{model}", f"backend={backend}")
    result.assert_ok(1)
    assert float(result.row()["dynamic_relative_error"]) < 1e-4
    assert result.report()["ran"]["shapes"] == "dynamic"
    if backend == "pytorch-compile":
        assert result.report()["ran"]["compiled_graphs"] > 0
    else:
        assert result.row()["exporter"].endswith("AOTInductor")


@slow
def test_an_export_that_bakes_in_a_shape_is_a_mismatch_on_the_second_one(run):
    backends = "backend=pytorch-export-nostrict,onnxruntime-torchscript,openvino"
    result = run(*EXPORT, "model=suite:issues/baked_shape", backends, "scenario.dynamic=false,true")
    for row in result.rows:
        dynamic = row["scenario.dynamic"] == "True"
        assert (row["status"], row["error"][:28]) == (
            ("mismatch", "On the second shape, 3×21×16") if dynamic else ("ok", "")
        )
        assert float(row["relative_error"]) < 1e-5


@slow
def test_a_batch_of_one_and_a_length_at_the_limit_still_have_a_second_shape(run, saved):
    shapes = ("scenario.input_shapes.batch_size=1", "scenario.input_shapes.sequence_length=64")
    run(*DYNAMIC, f"model={saved / 'enc'}", "backend=pytorch-export", *shapes).assert_ok(1)


@slow
def test_an_export_is_never_taken_from_the_cache_and_is_paired_with_eager(run):
    for tag in "ab":
        result = run(*EXPORT, LINEAR, "backend=pytorch-export", "baseline=pytorch", f"tag={tag}")
    assert [result.report(tag=tag)["export"]["cached"] for tag in "ab"] == [False, False]
    assert len({row["export_s"] for row in result.rows}) == 2
    assert all(float(row["speedup_low"]) <= float(row["speedup_high"]) for row in result.rows)


@slow
def test_a_failure_names_its_stage_without_absolute_paths(run):
    fault = "raise RuntimeError('see ' + __file__)"
    write("unloadable.py", "def make(shapes): raise ValueError('no')")
    models = {"load": "unloadable.py:make", "eager": script("a", fault, "reference")}
    models["export"] = script("b", fault, "export")
    result = run(*EXPORT, f"model={','.join(models.values())}", "backend=pytorch-export-nostrict")
    assert {row["stage"]: row["model"] for row in result.rows} == models
    assert result.row(stage="export")["error"] == "RuntimeError: see b.py"


@slow
def test_a_compiler_that_fails_does_so_at_compile(run):
    write("conf/backend/bad.yaml", "defaults: [pytorch-compile]\ntorch_compile_config: {fullgraph: true}")
    result = run(*EXPORT, "model=suite:issues/branch_on_data", "backend=bad")
    assert result.row()["status"] == "failed"
    assert result.row()["stage"] == "compile"


@slow
def test_the_fallback_says_which_exporter_worked(run):
    result = run(*EXPORT, "suite=issues", "models=branch_on_data,own_gradient", "backend=onnxruntime-fallback")
    result.assert_ok(2)
    assert re.search(r"onnxruntime-fallback +2 +2 +2 +2 ", result.out)
    assert [row["exporter"] for row in result.rows] == [
        f"torch.onnx ({name}, opset 18)" for name in ("TorchScript", "dynamo")
    ]
    assert "data-dependent" in result.report(model="suite:issues/branch_on_data")["ran"]["failed_exporters"]["dynamo"]


@slow
def test_opset_and_optimisation_do_what_they_say_and_the_graphs_are_kept(run):
    import onnx

    jobs = ["{tag: raw, backend.optimize: false}", "{tag: all, backend.optimize: true, backend.opset: 21}"]
    jobs.append("{tag: some, backend.disabled_passes: [rewrite, fold_constants], backend.runtime_optimization: false}")
    write("sweeps/mine.yaml", f"jobs: [{', '.join(jobs)}]")
    result = run(
        *EXPORT, "sweep=mine", "model=suite:explicit/convolution", "backend=onnxruntime", "scenario.keep_graphs=true"
    )
    result.assert_ok(3)

    def graph(tag, stage):
        return onnx.load(result.file(f"graphs/{stage}/model.onnx", tag=tag))

    def normalises(tag, stage):
        return "BatchNormalization" in {node.op_type for node in graph(tag, stage).graph.node}

    assert [normalises("all", stage) for stage in ("exported", "optimized")] == [True, False]
    assert [normalises("raw", stage) for stage in ("exported", "runtime")] == [True, False]
    assert [normalises("some", stage) for stage in ("optimized", "runtime")] == [True, True]
    assert {entry.domain: entry.version for entry in graph("all", "optimized").opset_import}[""] == 21
    assert 0 < float(result.row(tag="all")["optimize_s"]) < float(result.row(tag="all")["export_s"])


@slow
def test_an_exported_program_has_its_dtype_and_holds_no_pickle(run):
    result = run(*EXPORT, LINEAR, "backend=pytorch-export", "backend.dtype=bfloat16", "save_model=true")
    result.assert_ok(1)
    assert 1e-4 < float(result.row()["relative_error"]) < 0.1
    with zipfile.ZipFile(result.file("model/model.pt2")) as archive:
        assert not [name for name in archive.namelist() if archive.read(name).startswith((b"PK", b"\x80\x02"))]


@pytest.mark.parametrize(
    "arguments",
    [
        ("backend=onnxruntime-torchscript", "backend.opset=21"),
        ("backend=onnxruntime-torchscript", "scenario=generation"),
        ("backend=openvino", "backend.runtime_optimization=false"),
        ("backend=openvino", "backend.static_shapes=true", "scenario.dynamic=true"),
        ("backend=pytorch-export", "backend.optimize=true"),
        ("backend=pytorch-aoti", "backend.quantization=int8"),
    ],
)
def test_an_impossible_combination_is_unsupported_before_any_loading(run, arguments):
    row = run("scenario=export", f"model={script('net', 'sys.exit(3)')}", *arguments).row()
    assert row["status"] == "unsupported"
    assert row["stage"] == "config"


@slow
def test_suites_work_with_the_other_scenarios(run):
    run("suite=huggingface", "models=gpt2", "scenario=generation", "scenario.new_tokens=3").assert_ok(1)
    training = ("scenario=training", "scenario.iterations=2", "scenario.dataset_size=4")
    small = ("scenario.input_shapes.height=64", "scenario.input_shapes.width=64")
    run("suite=timm,torchvision", "models=resnet18", *training, *small).assert_ok(3)


@slow
def test_every_model_of_the_small_suites_runs_in_eager(run):
    result = run(
        "suite=huggingface,explicit,issues", "scenario.iterations=1", "scenario.memory=false", "launcher=inline"
    )
    result.assert_ok(sum(len(Suites(Presets()).members(name)) for name in ("huggingface", "explicit", "issues")))
    # The web form tells a task by names alone.
    assert [
        row["model"] for row in result.rows if guess_task(row["model"], Presets()) not in (row["task"], "auto")
    ] == []


@pytest.mark.parametrize(
    "work", [("model=builtin:bert-tiny",), ("model=builtin:gpt2-tiny", "scenario=generation", "scenario.new_tokens=8")]
)
@slow
def test_the_slowest_operators_of_three_runtimes_stand_in_one_table(run, work):
    result = run(*work, BACKENDS, "profile=ops", "scenario.iterations=2")
    result.assert_ok(3)
    table = result.out.partition("Slowest operators")[2]
    for row in result.rows:
        rows = result.report(job=row["job"])["profile"]["rows"]
        assert rows[0]["name"] in table
        assert any(re.search("addmm|MatMul|Gemm|FullyConnected", item["name"]) for item in rows)
        assert 0 < sum(item["ms"] for item in rows) < 50 * float(row["latency_p50_ms"])
        events = json.loads(result.file("trace.json", job=row["job"]).read_text())["traceEvents"]
        assert sum(event.get("ph") == "X" for event in events) > 20


@slow
def test_a_python_profile_covers_the_export_or_else_the_loading(run):
    result = run(LINEAR, "backend=pytorch,pytorch-export", "profile=python")
    for backend, function in (("pytorch", "load_model"), ("pytorch-export", "_produce_aten_artifact")):
        stats = pstats.Stats(str(result.file("profile.pstats", backend=backend)))
        assert function in stats.get_stats_profile().func_profiles
    assert "Slowest Python functions" in result.out


# The least of a profiler: NVTX loads it, and hands it each range's name.
_LISTENER = """
#include <stdio.h>
#include <stddef.h>
#include <stdint.h>
struct Callbacks { size_t size; int (*table)(int, void ****, unsigned *); };
static void *domain(const char *name) { return (void *)1; }
static void *note(void *domain, const char *name) {
    FILE *log = fopen(LOG, "a"); fprintf(log, "%s\\n", name); fclose(log); return (void *)1;
}
extern "C" int InitializeInjectionNvtx2(const void *(*find)(uint32_t)) {
    void ***table; unsigned size;
    ((const Callbacks *)find(1))->table(5, &table, &size);
    *table[10] = (void *)note; *table[12] = (void *)domain;
    return 1;
}
"""


@slow
def test_nvtx_marks_the_steps_and_stages(start, converted):
    log, library = Path("ranges.txt").resolve(), Path("listener.so").resolve()
    subprocess.run(["g++", "-shared", "-fPIC", f'-DLOG="{log}"', "-o", library, write("a.cpp", _LISTENER)], check=True)
    start(*converted, "nvtx=true", env={"NVTX_INJECTION64_PATH": str(library)}).finish().assert_ok(1)
    assert {"load", "run", "warm_up", "run_round", "check_answers"} <= set(log.read_text().split())


@slow
def test_the_docs_example_of_an_exporter_installs_and_runs(run, site):
    page = (REPOSITORY / "docs/export.md").read_text().partition("## Your own exporter")[2]
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL):
        write(Path("package", name), text)
    write("package/my_exporter/__init__.py", "")
    install = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps", "--no-index", "--quiet"]
    subprocess.run([*install, "--target", site, "./package"], check=True)
    result = run(*DYNAMIC, LINEAR, "backend=decomposing")
    result.assert_ok(1)
    assert result.row()["exporter"] == "core operators"


@needs_gpu
@pytest.mark.parametrize("backend", ["pytorch-export", "pytorch-aoti", "pytorch-compile"])
def test_an_export_runs_on_a_gpu_and_its_kernels_are_profiled(run, backend):
    gpu = ("hardware=cuda", "backend.dtype=bfloat16", "profile=ops", "baseline=pytorch")
    result = run(*DYNAMIC, "model=suite:huggingface/llama", f"backend={backend}", *gpu)
    result.assert_ok(1)
    report = result.report()
    assert report["ran"]["device"] == "cuda:0"
    assert report["metrics"]["peak_device_allocated_mib"] > 0
    assert report["profile"]["rows"][0]["ms"] > 0
