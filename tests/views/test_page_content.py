"""What the page says of a row is true."""

import csv
from pathlib import Path

import pytest

from runner.results.warnings import JobWarning, WarningKind
from tests.support.page import only_in_chromium, ranked, traces
from tests.support.reports import store, timed
from tests.support.running import write

pytestmark = pytest.mark.browser

INT8 = "backend.quantization=int8"


def judged(*arguments, agreement, accuracy, error, **fields):
    figures = {"agreement": agreement, "accuracy": accuracy, "reference_accuracy": 0.9, "relative_error": error}
    return timed(*arguments, metrics=figures, model={"examples": {"count": 500}}, **fields)


@pytest.fixture
def precisions():
    store(
        [
            judged("backend=pytorch", ms=20, speedup=1, agreement=1, accuracy=0.9, error=0),
            judged("backend=openvino", INT8, ms=4, speedup=5, agreement=0.9, accuracy=0.85, error=0.2),
            judged("backend=onnxruntime", INT8, ms=5, speedup=4, agreement=0.996, accuracy=0.89, error=0.03),
            judged("backend.dtype=bf16", ms=40, speedup=0.5, agreement=0.99, accuracy=0.88, error=0.01),
            judged("backend.dtype=fp16", ms=50, speedup=0.4, agreement=0.998, accuracy=0.87, error=0.002),
        ]
    )


@only_in_chromium
def test_each_row_has_its_precision_and_quality_and_the_frontier_is_drawn(page, show, precisions):
    show("out", "--scores", write("scores.csv", "model,average\nbuiltin:bert-small,12\n"))
    assert ranked(page, "precision", "accuracy")[:3] == ["float32 90.0", "int8 85.0 was 90.0", "int8 89.0 was 90.0"]
    assert page.buttons("Speed-up over PyTorch")
    assert traces(page, "quality")["Frontier"]["y"] == [85, 89, 90]
    with Path("out/summary.csv").open() as file:
        assert {float(row["score"]) for row in csv.DictReader(file)} == {85, 87, 88, 89, 90}


def test_answers_sort_by_their_distance_the_download_follows_and_a_search_takes_whole_words(page, show, precisions):
    show()
    page.press("Answers")
    order = ["float32", "float16", "int8", "bfloat16", "int8"]
    assert ranked(page, "precision") == order
    assert [row["precision"] for row in page.downloaded()] == order
    for words, found in (("float16", ["float16"]), ("bfl", ["bfloat16"]), ("INT8 onnx", ["int8"])):
        page.fill("Search", words)
        assert ranked(page, "precision") == found


@only_in_chromium
def test_sweeps_over_the_task_or_the_baseline_are_told_apart(page, show):
    store([timed("task=fill-mask"), timed("task=text-classification")])
    store([timed("task=fill-mask", "backend=openvino", f"baseline={name}", speedup=2) for name in ("pytorch", "self")])
    show()
    assert [title.split(": ")[1].split(",")[0] for title in page.texts(".board h2")] == [
        "fill-mask",
        "text-classification",
    ]
    lines = page.texts(".board:first-child tbody tr")
    assert [sum(f"baseline={name}" in line for line in lines) > 0 for name in ("pytorch", "self")] == [True, True]


def test_a_failure_has_the_command_that_repeats_it_and_the_end_of_its_log(page, show):
    [file] = store([timed("launcher.max_memory=300MiB", status="oom", stage="load", error="No room.")])
    write(file.with_name("job.log"), "first\n" + "noise\n" * 1000 + "The last words.\n")
    show(at="view=failures")
    assert "launcher.max_memory=300MiB" in page.text("code")
    assert page.text("[data-label=Status]") == "out of memory"
    page.press("The end of its log")
    log = page.text("td pre")
    assert "The last words." in log
    assert "first" not in log
    assert page.buttons("Charts") == []


@only_in_chromium
def test_an_imported_speed_up_without_an_interval_is_no_baseline(page, show):
    show(write("theirs.csv", "model,backend,latency_p50_ms,speedup\nm,pytorch,20,1\nm,openvino,8,2.5\n"))
    assert ranked(page, "speedup") == ["2.50×", "baseline"]


@only_in_chromium
def test_one_computer_is_one_machine_and_no_other_program_is_named(page, show):
    busy = JobWarning(WarningKind.OTHER_LOAD, "Other processes took the job's cores: payroll (pid 4242).", "Stop them.")
    for number, backend in enumerate(("pytorch", "openvino", "onnxruntime")):
        machine = {"cpu": "EPYC", "cpus": 2, "memory_bytes": 2**34 + 4096 * number, "allowed_cores": [number]}
        store([timed(f"backend={backend}", machine=machine, versions={backend: "1"}, warnings=[busy])])
    show(at="view=information")
    assert page.count("#machines tbody tr") == 1
    written = Path("out/report.html").read_text()
    assert "Other processes took" in written
    assert "payroll" not in written
    assert "pid 4242" not in written


@only_in_chromium
def test_accuracies_on_different_examples_are_not_drawn_against_each_other(page, show):
    easier = judged("backend=openvino", INT8, ms=4, agreement=0.99, accuracy=0.95, error=0.1)
    easier.metrics["reference_accuracy"] = 0.95
    store([easier, judged("backend=pytorch", ms=20, agreement=1, accuracy=0.9, error=0)])
    show()
    assert traces(page, "agreement")["Frontier"]["y"] == [99, 100]
    assert "Limit: 99%" in page.text("body")


def test_any_text_that_a_row_shows_finds_it(page, show):
    """The names are like those in optimum-benchmark's files."""
    runs = {
        "fp16+fa2": "pytorch",
        "fp16+gptq+exllamav2": "pytorch",
        "sweep_ort_trt_fp16": "onnxruntime",
        "sweep_ort_cuda_o4": "onnxruntime",
    }
    lines = [f"org/m,{name},{runs[name]},{batch},0.{batch}\n" for name in runs for batch in (1, 16)]
    head = "model,experiment_name,backend.name,benchmark.input_shapes.batch_size,forward.latency(s)\n"
    show(write("runs.csv", head + "".join(lines)))
    cells = page.each(".board tbody tr", "line => [...line.cells].map(cell => cell.innerText)")
    assert len(cells) == 8
    page.fill("Search", " ".join(cells[-1][1:]))
    assert page.texts(".board tbody td")[1] == cells[-1][1]
    counts = {"fa2": 2, "exllama": 2, "trt": 2, "CUDA": 2, "fp16": 6, "ONNX Runtime": 4, "batch=1": 4, "160": 4}
    for words, count in (counts | {"slower": 4, "unchecked": 8, "fp32": 0}).items():
        page.fill("Search", words)
        assert page.count(".board tbody tr") == count, words
    page.press("Information")
    page.fill("Search", "exllama runs.csv")
    assert page.text("main").count("Imported from") == 2
