"""A Hydra user's habits."""

import json
import logging
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.left_out import needs_extra
from tests.support.running import write
from tests.support.scripts import script

TINY = "model=builtin:bert-tiny"
OPTUNA = ("hydra/sweeper=optuna", "hydra.sweeper.n_trials=6")


def configs(result):
    assert result.code == 0, result.err
    return list(yaml.safe_load_all(result.out))


@pytest.mark.parametrize(
    "choice",
    [
        "defaults: [{backend: openvino}, _self_]",
        "defaults: [benchmark, _self_, {override backend: openvino}]",
        "defaults: [base]",
        "backend: openvino",
    ],
)
def test_a_root_config_of_ones_own_lies_on_the_built_in_one(cli, choice):
    write("mine/base.yaml", "defaults: [{backend: openvino}]")
    write("mine/config.yaml", f"{choice}\nseed: 7\nscenario: {{duration: 9}}")
    [job] = configs(cli("--config-path", "mine", "--config-name", "config", "--cfg", "job"))
    assert job["backend"]["name"] == "openvino"
    assert job["seed"] == 7
    assert job["scenario"]["duration"] == 9
    [job] = configs(cli("--config-name", "mine/config.yaml", "backend=onnxruntime", "seed=8", "--cfg", "job"))
    assert job["backend"]["runtime"] == "onnxruntime"
    assert job["seed"] == 8


def test_a_root_configs_backend_options_do_not_reach_the_baseline(cli):
    write("conf/half.yaml", "backend: {dtype: bfloat16}")
    [job] = configs(cli("--config-name", "half", "--cfg", "job"))
    assert job["backend"]["dtype"] == "bfloat16"
    assert job["baseline_backend"]["dtype"] == "float32"


def test_a_jobs_saved_config_gives_the_same_job(run, cli):
    first = run(TINY, "backend.dtype=bfloat16", "hardware=cpu-1core", "meta.owner=007")
    assert "done before" in cli("--config-name", first.file("config.yaml")).out
    assert cli("--config-name", first.file("config.yaml"), "backend=openvino", "--cfg", "job").code == 2


def test_cfg_prints_hydras_part_or_one_package(cli):
    [shown] = configs(cli("seed=3", "hydra.job.name=mine", "--cfg", "hydra"))
    assert list(shown) == ["hydra"]
    assert shown["hydra"]["job"]["override_dirname"] == "seed=3"
    assert configs(cli("seed=3,4", "-m", "--cfg", "all", "--package", "seed")) == [3, 4]
    assert configs(cli("--cfg", "job", "--package", "scenario.input_shapes"))[0]["batch_size"] == 2
    assert "Did you mean scenario?" in cli("--cfg", "job", "--package", "senario").err


@pytest.mark.parametrize(
    ("topic", "word"), [("defaults", "backend/openvino"), ("config", "seed: 5"), ("all", "Sweeper")]
)
def test_info_is_hydras_own(topic, word):
    command = [sys.executable, "-m", "runner", "backend=openvino", "seed=5", "--info", topic]
    assert word in subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.slow
def test_info_ends_quietly_when_its_reader_has_gone():
    command = [sys.executable, "-m", "runner", "--info", "searchpath"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("typed", "last_word", "expected"),
    [
        ("python -m runner scenario.input_shapes.ba", "scenario.input_shapes.ba", "scenario.input_shapes.batch_size="),
        ("python -m runner hardware.slu", "hardware.slu", "hardware.slurm."),
        ("python -m runner seed=1 scenario=export,tr", "export,tr", "export,training"),
        ("python -m runner backend.dtype=b", "b", "bfloat16"),
        ("python other.py back", "back", ""),
    ],
)
def test_tab_completion_in_bash(cli, typed, last_word, expected):
    call = f"COMP_LINE='{typed}' COMP_POINT={len(typed)}; _runner_complete python '{last_word}'; echo $COMPREPLY"
    printed = subprocess.run(
        ["bash"], input=f"{cli('-sc', 'install=bash').out}\n{call}", capture_output=True, text=True
    )
    assert printed.stdout.strip() == expected


def test_an_experiment_sets_the_mode_the_grid_and_the_folder(cli):
    hydra = {"mode": "MULTIRUN", "sweeper": {"params": {"seed": "1,2"}}, "sweep": {"dir": "runs/${hydra.job.name}"}}
    write("conf/experiment/a.yaml", f"# @package _global_\ntag: n${{hydra:job.num}}\nhydra: {json.dumps(hydra)}")
    jobs = configs(cli("+experiment=a", "--cfg", "job"))
    assert [(job["seed"], job["tag"], job["output_dir"]) for job in jobs] == [
        (1, "n0", "runs/runner"),
        (2, "n1", "runs/runner"),
    ]
    assert [job["seed"] for job in configs(cli("+experiment=a", "seed=9", "--cfg", "job"))] == [9]


def test_what_a_preset_sets_in_vain_is_said(run):
    write("conf/local/site.yaml", "hydra: {job: {chdir: true, env_set: {HF_TOKEN: hidden}}}")
    result = run(TINY)
    result.assert_ok(1)
    assert "hydra.job.chdir has no effect" in result.err
    assert "HF_TOKEN is left out" in result.err
    assert "hidden" not in result.file("config.yaml").read_text()


def test_subdir_names_are_links_to_the_job_folders_and_add_no_rows(run, cli):
    for _ in range(2):
        result = run(TINY, "seed=1,2", "hydra.sweep.subdir=by-seed/${hydra.job.num}-${seed}")
        result.assert_ok(2)
        assert Path("out/by-seed/1-2/report.json").resolve() == result.file("report.json", seed=2)
    assert len(cli("aggregate", "out").rows) == 2


CALLBACK = """
from hydra.experimental.callback import Callback

class Notes(Callback):
    def __init__(self, file):
        self.file = file
    def note(self, *words):
        with open(self.file, "a") as file:
            print(*words, file=file)
    def on_multirun_start(self, config, **_):
        self.note("start", config.hydra.sweep.dir)
    def on_job_start(self, config, **_):
        self.note("job", config.hydra.job.num, config.seed)
    def on_job_end(self, config, job_return, **_):
        self.note(job_return.status.name, job_return.return_value["status"])
    def on_multirun_end(self, config, **_):
        self.note("end")
"""


@pytest.mark.slow
def test_callbacks_hear_of_the_sweep_and_of_each_job(run, start, cued):
    run(*cued, "backend=pytorch", "seed=5,6", "output_dir=prepared")
    write("notes.py", CALLBACK)
    write("conf/local/site.yaml", "hydra: {callbacks: {notes: {_target_: notes.Notes, file: heard.txt}}}")
    start(*cued, "seed=5,6").finish().assert_ok(2)
    heard = ["start out", "job 0 5", "COMPLETED ok", "job 1 6", "COMPLETED ok", "end"]
    assert Path("heard.txt").read_text().splitlines() == heard


def test_callbacks_leave_the_callers_logging_as_it_was(run, monkeypatch):
    write("notes.py", CALLBACK)
    write("conf/local/site.yaml", "hydra: {callbacks: {notes: {_target_: notes.Notes, file: heard.txt}}}")
    monkeypatch.syspath_prepend(Path.cwd())
    before = logging.root.level, list(logging.root.handlers)
    run(TINY).assert_ok(1)
    assert (Path("heard.txt").exists(), logging.root.level, logging.root.handlers) == (True, *before)


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["process", "inline"])
def test_variables_reach_the_jobs_workers_and_no_others(run, launcher):
    model = script("net", "assert os.environ.get('MY_MODE') == 'a' and os.environ['MY_SITE'] == '1'", "timing")
    write("conf/local/site.yaml", "hydra: {job: {env_set: {MY_SITE: 1}}}")
    result = run(f"model={model}", "+hydra.job.env_set.MY_MODE=a,b", f"launcher={launcher}")
    assert {row["env.MY_MODE"]: row["status"] for row in result.rows} == {"a": "ok", "b": "failed"}
    assert "MY_MODE" not in __import__("os").environ


def test_labels_are_columns_as_typed_and_do_not_keep_runs_from_being_compared(run, cli):
    assert run(TINY, "+meta.version=1.10", "meta.note==1+1").row()["meta.version"] == "1.10"
    run(TINY, "meta.version=1.11", "output_dir=new")
    assert len(json.loads(cli("compare", "out", "new", "--json").out)["jobs"]) == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"], "side by side"),
        (["--config-name", "parallel"], "side by side"),
        (["--config-name", "absent"], "no such YAML file"),
        (["hydra.sweep.subdir=same", "seed=1,2"], "same name"),
        (["hydra.sweep.subdir=../up"], "inside the output folder"),
        (["+hydra.callbacks.a._target_=no.such.Thing"], "hydra.callbacks"),
        (["+hydra.job.env_set.HF_TOKEN=x"], "Export it"),
        (["hydra.sweeper.n_trials=3"], "hydra/sweeper=optuna"),
        (["objective=speedup"], "hydra/sweeper=optuna"),
        ([*OPTUNA, "seed=1,2"], "needs a column"),
        ([*OPTUNA, "seed=1,2", "objective=latency"], "Did you mean"),
        ([*OPTUNA, "objective=speedup"], "nothing to search"),
        ([*OPTUNA, "objective=speedup", "sead=1,2"], "Did you mean seed"),
        ([*OPTUNA, "objective=speedup", "seed=1,2", "hydra.sweeper.trials=2"], "trials"),
        ([*OPTUNA, "objective=load_s", "seed=1,2", "hydra.sweeper.direction=maximize"], "does not suit"),
    ],
)
def test_mistakes_are_one_line(cli, arguments, words):
    write("conf/parallel.yaml", "defaults: [{override hydra/launcher: joblib}]")
    result = cli(*arguments, "-m")
    assert result.code == 2, result.err
    assert len(result.err.splitlines()) == 1, result.err
    assert words in result.err, result.err
    assert not Path("outputs").exists()


@pytest.mark.slow
def test_optuna_searches_for_a_column_leaves_ordinary_jobs_and_resumes(run):
    needs_extra("optuna")
    slow_when_odd = script("net", "time.sleep(0.02 * (len(x) % 2)); assert len(x) != 4", "timing")
    space = "scenario.input_shapes.batch_size=int(interval(1,4))"
    search = (f"model={slow_when_odd}", *OPTUNA, "hydra.sweeper.n_trials=12", space, "objective=throughput_samples_s")
    result = run(*search)
    assert {row["batch_size"]: row["status"] for row in result.rows} == {"1": "ok", "2": "ok", "3": "ok", "4": "failed"}
    best = yaml.safe_load(Path("out/optimization_results.yaml").read_text())
    assert best["best_params"] == {"scenario.input_shapes.batch_size": 2}
    assert best["best_value"] == pytest.approx(float(result.row(batch_size=2)["throughput_samples_s"]))
    assert "Best throughput_samples_s" in result.out
    assert run(*search).out.count("done before") == 3
