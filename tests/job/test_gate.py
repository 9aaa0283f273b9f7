"""The gate in one command, and the baseline that runs another model, with real workers."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.running import write
from tests.support.scripts import script
from tests.support.tiny import sentences, tiny, with_tokenizer

SLEEP = "time.sleep(0.01)"


def gate(run, new, old, *more):
    return run(f"model={new}", "baseline=self", f"baseline_model={old}", *more)


@pytest.mark.slow
def test_a_slower_model_fails_and_a_faster_one_passes(run):
    slow, quick = script("slow", SLEEP), script("quick")
    failed = gate(run, slow, quick, "--fail-over", "5%")
    assert failed.code == 1
    assert failed.out.splitlines()[-1].split()[0].rstrip(":.") == "Failed"
    assert "Failed" in Path("out/gate.md").read_text()
    passed = gate(run, quick, slow, "--fail-over", "5%", "--strict", "output_dir=other")
    assert passed.code == 0
    assert passed.out.splitlines()[-1].split()[0].rstrip(":.") == "Passed"
    assert failed.row()["baseline_relative_error"] == "0.0"
    assert failed.report()["baseline"]["model"] == quick


def test_the_report_says_how_far_the_two_models_answers_differ(run):
    result = gate(run, script("new", "y = 1.1 * y"), script("old"))
    result.assert_ok(1)
    assert float(result.row()["baseline_relative_error"]) == pytest.approx(0.1, rel=1e-3)
    assert "baseline_mismatch" not in result.warnings()


@pytest.mark.slow
def test_answers_of_another_shape_are_not_compared(run):
    result = gate(run, script("new", "y = y[:, :2]"), script("old"))
    assert result.row()["baseline_relative_error"] == ""
    assert "shape" in result.warnings()["incomparable"]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "scenario"), [("bert", "inference"), ("gpt2", "generation")])
def test_a_copy_of_a_model_agrees_on_every_example_even_when_quantised(run, kind, scenario):
    model = with_tokenizer(tiny(kind)).removeprefix("model=")
    shutil.copytree(model, "old")
    more = [f"scenario={scenario}", "backend=openvino", "backend.quantization=int8", "tolerance=9"]
    more += ["scenario.new_tokens=3"] * (scenario == "generation")
    result = gate(run, model, "./old", *more, f"inputs={write('val.txt', chr(10).join(sentences(5)))}")
    result.assert_ok(1)
    assert result.row()["baseline_agreement"] == "1.0"


@pytest.mark.slow
def test_a_model_that_gives_the_opposite_label_every_time_fails(run):
    labels = {"id2label": {0: "bad", 1: "good"}, "label2id": {"bad": 0, "good": 1}}
    model = with_tokenizer(tiny("bert", "ForSequenceClassification", **labels)).removeprefix("model=")
    config = Path(shutil.copytree(model, "old"), "config.json")
    swapped = {"id2label": {0: "good", 1: "bad"}, "label2id": {"good": 0, "bad": 1}}
    write(config, json.dumps(json.loads(config.read_text()) | swapped))
    inputs = write("val.csv", "text,label\n" + "".join(f"{text},good\n" for text in sentences(5)))
    result = gate(run, model, "./old", f"inputs={inputs}", "--min-agreement", "0.9", "--max-accuracy-drop", "1")
    assert result.code == 1
    assert "changes 100% of the answers on 5 examples, which breaks" in result.out.splitlines()[-1]
    row = result.row()
    assert float(row["accuracy"]) + float(row["baseline_quality"]) == pytest.approx(1)


@pytest.mark.slow
def test_a_gate_against_another_backend_compares_the_answers(run):
    result = run(
        f"model={script('net')}", "backend=onnxruntime", "baseline=pytorch", "--fail-over", "10000%", "--strict"
    )
    assert result.code == 0
    assert "computes the same numbers" in result.out.splitlines()[-1]


@pytest.mark.slow
def test_a_changed_baseline_model_is_measured_again(run):
    new = script("new")
    gate(run, new, script("old"))
    assert "(done before)" in gate(run, new, script("old")).out
    gate(run, new, script("old", "y = -y")).assert_ok(2)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--fail-over", "5%"], "baseline_model=OLD_MODEL"),
        (["backend=openvino", "baseline=none", "--fail-over", "5%"], "needs a baseline"),
        (["backend=openvino", "--fail-over", "5"], "such as 5%"),
        (["backend=openvino", "--strict"], "needs --fail-over"),
        (["backend=openvino", "--min-agreement", "0.99"], "compares a new model with an old one"),
        (["baseline_model=builtin:bert-tiny", "check=false", "--min-agreement", "0.99"], "needs answers"),
        (["baseline_model=builtin:bert-tiny", "--max-accuracy-drop", "0.01"], "inputs=FILE"),
        (["baseline_model=./gone/old/model"], "baseline_model: the folder"),
        (["baseline_model=builtin:bert-tiny", "launcher=inline"], "other than inline"),
    ],
)
def test_a_gate_that_could_not_judge_is_refused_before_any_job(cli, arguments, named):
    result = cli(*arguments)
    assert result.code == 2, result.err
    assert named in result.err, result.err
