"""`decide` with real workers. The models sleep, so that the right answer is known however slow the machine is."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import runner
from tests.support.running import QUICK, Command, snapshot, wait_for, write
from tests.support.scripts import script
from tests.support.tiny import build, sentences, with_tokenizer

BATCH = "scenario.input_shapes.batch_size"
EAGER = ("backend=pytorch", "hardware.threads=1")
# 20 ms at batch 1 and 230 ms at batch 64, so a larger batch is always quicker for each example.
SLEEP = "time.sleep(0.017 + len(x) / 300)"


@pytest.fixture
def common(cache_dir):
    return (*QUICK, "scenario.iterations=2", "output_dir=out", f"cache_dir={cache_dir}")


@pytest.fixture
def decide(cli, common):
    return lambda *arguments: cli("decide", *common, *arguments)


def choice(result):
    [found] = json.loads(result.out)["choices"]
    return found


def words(text):
    return " ".join(text.split())


@pytest.mark.slow
def test_the_fastest_within_the_limits_is_measured_in_full_and_every_candidate_has_a_row(decide, cli):
    job = (f"model={script('m', SLEEP)}", *EAGER, f"{BATCH}=1,8,64", "--json")
    result = decide(*job, "--max-p95-ms", "180")
    chosen = result.row(job=choice(result)["job"])
    assert result.code == 0
    assert chosen["batch_size"] == "8"
    assert chosen["dropped"] == ""
    assert chosen["outdated"] == ""
    assert result.row(batch_size=8, outdated="measured again")["dropped"] == ""
    assert result.row(batch_size=1)["dropped"] == "slower"
    assert "has a p95 of" in result.row(batch_size=64)["dropped"]
    assert "the same answers on synthetic inputs" in words(result.err)
    assert (
        json.loads(cli("recommend", "out", "--max-p95-ms", "180", "--json").out)["choices"][0]["job"] == chosen["job"]
    )

    before = {path: own for path, own in snapshot(Path("out")).items() if path.name in ("report.json", "samples.json")}
    again = decide(*job, "--max-p95-ms", "180")
    assert choice(again)["job"] == chosen["job"]
    assert len(again.rows) == 4
    assert before.items() <= snapshot(Path("out")).items()

    impossible = decide(*job, "--max-p95-ms", "5")
    assert impossible.code == 1
    assert choice(impossible)["job"] is None
    assert "batch 1, 1 thread, has a p95" in choice(impossible)["reason"]
    assert "Raise --max-p95-ms from 5 to" in choice(impossible)["reason"]


def test_equal_candidates_are_tied_and_python_gets_the_same_answer(cli, common):
    model = script("m", "time.sleep(0.05)")
    found = runner.decide(*common, {BATCH: 1, "backend.use_cache": [True, False]}, *EAGER, model=model, min_agreement=1)
    [chosen] = found["choices"]
    assert len(chosen["tied"]) == 1
    assert "It is tied with" in chosen["reason"]
    assert found["output_dir"] == "out"
    with pytest.raises(runner.UsageError, match="min_agreement=99"):
        runner.decide(model=model, min_agreement=99)


@pytest.mark.slow
def test_a_winner_that_fails_in_full_gives_way_and_a_crash_is_a_row(decide):
    # Each process that is timed leaves a file. At batch 8, the second is the one that measures it in full.
    action = f"""{SLEEP}
if len(x) == 3: os.kill(os.getpid(), signal.SIGKILL)
(HERE / f'{{len(x)}}-{{os.getpid()}}.timed').touch()
if len(list(HERE.glob('8-*.timed'))) > 1 and len(x) == 8: time.sleep(0.4)"""
    result = decide(f"model={script('m', action, 'timing')}", *EAGER, f"{BATCH}=8,1,3", "--max-p95-ms", "300", "--json")
    assert result.row(job=choice(result)["job"])["batch_size"] == "1"
    assert "has a p95 of" in result.row(batch_size=8, outdated="")["dropped"]
    assert result.row(batch_size=3)["status"] == "crashed"
    assert "might have won" in words(result.err)


@pytest.mark.slow
def test_a_budget_ends_it_with_the_best_so_far_and_it_resumes(decide):
    model = script("m", "while len(x) == 8 and not (HERE / 'open').exists(): time.sleep(0.05)")
    job = (f"model={model}", *EAGER, "--json")
    decide(*job, f"{BATCH}=1")
    result = decide(*job, f"{BATCH}=1,8", "--budget", "6s")
    assert result.code == 0
    assert choice(result)["out_of_time"] is True
    assert "1 candidate untried" in words(result.err)
    assert result.row(batch_size=8)["status"] == "incomplete"
    assert result.row(batch_size=8)["dropped"] == "out of time"
    Path("open").touch()
    assert set(decide(*job, f"{BATCH}=1,8").statuses) == {"ok"}
    nothing = decide(*job, "--budget", "0.001s", "output_dir=other")
    assert nothing.code == 1
    assert choice(nothing)["reason"].startswith("Cannot tell")


@pytest.mark.slow
def test_a_killed_race_leaves_no_process_and_keeps_those_that_had_lost(decide, common):
    action = (
        f"{SLEEP}\nwhile len(x) == 2 and not (HERE / 'open').exists(): (HERE / 'reached').touch(); time.sleep(0.05)"
    )
    job = (f"model={script('m', action, 'timing')}", *EAGER, f"{BATCH}=16,1,2")
    command = Command(["decide", *common, *job])
    try:
        wait_for(Path("reached").exists)
    finally:
        command.process.kill()
        command.process.communicate()
    command.assert_nothing_left()
    Path("open").touch()
    result = decide(*job, "verbose=true")
    assert result.out.count("(done before)") == 1
    assert result.statuses == ["ok"] * 4
    assert "Settings: batch 16," in result.out


@pytest.mark.slow
def test_with_a_rate_it_chooses_batching_and_counts_machines(decide):
    job = (f"model={script('m', 'time.sleep(0.01)')}", *EAGER, "scenario.replicas=1", "scenario.iterations=40")
    result = decide(*job, "--rate", "5000", "--max-p95-ms", "2000", "--json")
    found = choice(result)
    assert result.row(job=found["job"])["scenario.max_batch_size"] == "8"
    assert found["machines"] > 1
    assert "1 replica of 1 thread, batches of up to 8" in found["reason"]


@pytest.mark.slow
def test_int8_that_changes_answers_is_rescued_on_other_examples_and_shipped(decide):
    model = build("bert", "ForSequenceClassification", hidden_size=256, intermediate_size=2048, initializer_range=0.05)
    # One huge value in one layer's input, which that layer ignores, leaves its other values no step of int8.
    layer = model.bert.encoder.layer[1]
    layer.intermediate.dense.bias.data[0], layer.output.dense.weight.data[:, 0] = 1e4, 0
    model.save_pretrained("m")
    write("val.txt", "\n".join(sentences(200, 30)))
    job = (with_tokenizer("model=./m"), "inputs=val.txt", "backend=onnxruntime", "backend.quantization=int8")
    result = decide(
        *job, "hardware.threads=1", f"{BATCH}=4", "tolerance=0.2", "--min-agreement", "0.9", "--ship", "to ship"
    )
    ending = result.out.rpartition("\n\n")[2].splitlines()
    assert ending[0].startswith("Ship ONNX Runtime int8 with 15% in float: "), result.out
    assert ending[-1].endswith(" 'to ship/predict.py' 'a fine film'")
    assert len(ending) <= 6
    assert "Settings: batch 4," in Path("out/summary.md").read_text()
    final = result.row(outdated="", status="ok", dropped="")
    assert final["examples"] == "100"
    assert float(final["quantized_share"]) < 1

    folder = Path("to ship")
    assert {file.stat().st_mode & 0o044 for file in folder.iterdir()} == {0o044}
    assert [line.partition("==")[0] for line in (folder / "requirements.txt").read_text().split()] == [
        "numpy",
        "onnxruntime",
        "tokenizers",
    ]
    running = json.loads((folder / "settings.json").read_text())["runtime"]
    assert running["threads"] == 1
    assert running["batch_size"] == 4
    assert str(Path.cwd()) not in (folder / "decision.json").read_text() + (folder / "README.md").read_text()
    # Neither PyTorch nor this project can be imported.
    alone = "import sys, runpy; sys.modules.update(torch=None, runner=None, transformers=None); sys.argv.pop(0); "
    command = [sys.executable, "-c", alone + "runpy.run_path(sys.argv[0], run_name='__main__')", folder / "predict.py"]
    printed = subprocess.run([*command, "a fine film", "dull"], capture_output=True, check=True).stdout.splitlines()
    assert [set(json.loads(line)) for line in printed] == [{"label", "score"}] * 2

    write(folder / "predict.py", "# mine")
    refused = decide(*job, "--ship", folder)
    assert refused.code == 2
    assert "predict.py was added or changed" in refused.err


@pytest.mark.slow
def test_each_batch_size_is_judged_on_its_own_answers(decide):
    build("bert", "ForSequenceClassification").save_pretrained("m")
    write("val.txt", "\n".join(sentences(24, 30)))
    job = (with_tokenizer("model=./m"), "inputs=val.txt", "backend=onnxruntime", "backend.quantization=int8")
    unproven = decide(*job, "hardware.threads=1", f"{BATCH}=1", "output_dir=unproven", "--ship", "ship")
    assert unproven.code == 1
    assert "Nothing fits" in unproven.out
    assert not Path("ship").exists()

    job = (*job, "scenario=inference", "--min-agreement", "0")
    result = decide(*job, "hardware.threads=1,2", f"{BATCH}=1,8")
    raced = [row for row in result.rows if "checked_with" in result.report(job=row["job"])["race"]]
    errors = {(row["batch_size"], row["relative_error"]) for row in raced}
    assert len(errors) == 2
    assert len({error for _, error in errors}) == 2
    # The winner's last job checks again, and with two threads it sums in another order.
    [winner] = [row for row in result.rows if row not in raced]
    assert float(winner["relative_error"]) == pytest.approx(float(dict(errors)[winner["batch_size"]]), rel=1e-4)

    # Under load, requests are answered in batches too.
    load = (
        "scenario.replicas=1",
        "scenario.max_batch_size=8",
        "scenario.iterations=40",
        "--rate",
        "50",
        "--max-p95-ms",
        "2000",
    )
    served = decide(*job, "hardware.threads=1", *load, "--json", "output_dir=out/served", "--ship", "ship")
    report = json.loads(Path("out/served", choice(served)["job"], "report.json").read_text())
    assert report["metrics"]["relative_error"] == pytest.approx(float(dict(errors)["8"]))
    assert json.loads(Path("ship/settings.json").read_text())["runtime"]["batch_size"] == 8

    nothing = decide(*job, "hardware.threads=1", f"{BATCH}=1", "--max-p95-ms", "0.0001", "--ship", "ship")
    assert nothing.code == 1
    assert "ship still holds the model of an earlier decision" in words(nothing.out)


def test_a_dry_run_lists_the_candidates_of_an_edited_preset_and_what_is_left_out(decide):
    write(
        "sweeps/decide.yaml",
        "jobs:\n- {backend: pytorch}\n- {backend: openvino, backend.quantization: int8-static}\n- {backend: llamacpp}",
    )
    listed = words(decide("model=builtin:bert-tiny", "hardware.threads=1", "dry_run=true").out)
    assert "PyTorch float32, batch 2, 1 thread Left out OpenVINO int8-static: it calibrates" in listed
    assert "Left out llama.cpp" in listed
    assert listed.endswith("1 candidate. Nothing ran.")
    assert not Path("out").exists()
    narrowed = decide(
        "model=builtin:bert-tiny", "backend=onnxruntime", "backend.quantization=none,int4", "dry_run=true"
    ).out
    assert [line.split(",")[0].strip() for line in narrowed.splitlines()[1:-1]] == [
        "ONNX Runtime float32",
        "ONNX Runtime int4",
    ]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--ship mine", "did not write"),
        ("--ship mine/notes.txt", "is a file"),
        ("--ship out", "would hold the results"),
        ("--ship new seed=1,2", "several models or workloads"),
        ("--budget soon", "no time such as"),
        ("--max-accuracy-drop 0.01", "needs examples with labels"),
        ("--max-ttft-ms 5", "a model that generates"),
        ("--minimise cost", "needs a price"),
        (f"--rate 5 {BATCH}=4", "scenario.max_batch_size"),
        ("scenario.replicas=2", "Add --rate"),
        ("scenario=training", "takes no scenario=training"),
        ("launcher=inline", "in turns on one machine"),
        ("check=false", "checks every candidate"),
        ("backend=openvno", "Did you mean openvino"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(decide, arguments, said):
    write("mine/notes.txt", "mine")
    result = decide("model=builtin:bert-tiny", *arguments.split())
    assert result.code == 2, result.err
    assert said in result.err, result.err
    assert not Path("out").exists(), result.err
