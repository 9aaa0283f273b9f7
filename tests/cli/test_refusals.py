"""Mistakes: exit 2, one line, and nothing written."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.running import Command, write
from tests.support.spy import network_spy

BATCH = "scenario.input_shapes.batch_size"


def assert_refused(result, *words):
    assert result.code == 2
    assert len(result.err.splitlines()) == 1
    for word in words:
        assert word in result.err
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"{BATCH}=0", [BATCH, "least is 1"]),
        (f"{BATCH}=-1", [BATCH, "least is 1"]),
        (f"{BATCH}=abc", [BATCH, "whole number"]),
        (f"{BATCH}=2.5", [BATCH, "whole number"]),
        (f"{BATCH}=1,0 -m", [BATCH]),
        (f"{BATCH}=100000", ["limit of 65,536"]),
        (f"{BATCH}=65536 scenario.input_shapes.sequence_length=512", ["limit of 16,777,216"]),
        ("batchsize=4", [f"Did you mean {BATCH}?"]),
        ("backend.torch_compil=true", ["backend.torch_compil:", "Did you mean backend.torch_compile?"]),
        ("+backend.torch_compil=true", ["Did you mean backend.torch_compile?"]),
        ("+scenario.input_shapes.batchsize=64", ["no model takes that shape", BATCH]),
        ("backend=pytorch,openvino backend.torch_compile=true -m", ["option of pytorch, not of backend=openvino"]),
        ("backend=openvno", ["Did you mean openvino?"]),
        ("baseline=torch", ["baseline=torch", "Did you mean pytorch?"]),
        ("sweep=thread", ["Did you mean threads?"]),
        ("backend=openvino,pytorch", ["Add -m"]),
        ("backend.dtype=float23", ["Did you mean float32?"]),
        ("backend.name=openvino", ["backend=PRESET"]),
        ("task=text-clasification", ["Did you mean text-classification?"]),
        ("model=builtin:bert-tin", ["Did you mean bert-tiny?"]),
        ("model=net.py:make", ["net.py does not exist"]),
        ("revision=main", ["Hub models"]),
        ("check=maybe", ["true or false"]),
        ("scenario.duration=nan", ["a number"]),
        ("hardware.threads=0", ["hardware.threads=0"]),
        ("hardware.cores=8000", ["not available here"]),
        ("hardware.numa_node=900", ["numa_node=900"]),
        ("hardware.expects.cpu=Z80", ["expects Z80"]),
        ("hardware=a100 hardware.expects.gpu=A1000000", ["hardware=a100 expects 1 × A1000000"]),
        ("launcher.max_memory=lots", ["such as 512MiB"]),
        ("launcher=inline launcher.timeout=5", ["needs launcher=process"]),
        ("hardware.slurm.partition=gpu", ["needs launcher=slurm"]),
        ("launcher=slurm output_dir=100%", ["Slurm reads %"]),
        ("launcher=process,slurm -m", ["launcher must be the same"]),
        ("hydra/launcher=submitit_local", ["spoil"]),
        ("hydra.job.chdir=true", ["no effect"]),
        ("baseline_python=/no/python", ["no Python interpreter"]),
        ("tag=${nothing}", ["tag", "nothing"]),
        ("seed=range(0,1000000000) -m", ["limit of 10,000 jobs"]),
        ("backend.model=gpt2", ["Use model."]),
        ("backend.torch_dtype=float16", ["Use backend.dtype."]),
        ("backend.intra_op_num_threads=2", ["Use hardware.threads."]),
        ("scenario.warmup_steps=2", ["Use scenario.warmup_runs."]),
        ("+scenario.dataset_shapes.sequence_length=2", ["Use scenario.input_shapes."]),
        ("agregate", ["Did you mean aggregate?"]),
        ("list backend", ["Did you mean backends?"]),
        ("aggregate nowhere", ["nowhere does not exist"]),
        ("--frobnicate", ["--frobnicate"]),
    ],
)
def test_a_mistake_is_named_with_its_remedy(cli, command, words):
    assert_refused(cli(*command.split()), *words)


@pytest.mark.parametrize(
    ("file", "text", "argument", "words"),
    [
        ("sweeps/a.yaml", "backend:\n  torch_compil: true\n", "sweep=a", ["Did you mean backend.torch_compile?"]),
        ("conf/backend/a.yaml", "defaults: [pytorch]\ntorch_compil: true\n", "backend=a", ["backend.torch_compile?"]),
        ("sweeps/a.yaml", "grid:\n\tbackend: [pytorch]\n", "sweep=a", ["a.yaml, line 2", "tab"]),
        ("conf/backend/a.yaml", "# A.\ndefaults:\n\t- pytorch\n", "backend=a", ["a.yaml, line 3", "tab"]),
        ("conf/backend/a.yaml", "dtype: float32\n", "backend=a", ["defaults: [NAME]"]),
        ("conf/backend/a.yaml", "defaults: [pytroch]\n", "backend=a", ["pytroch"]),
        ("sweeps/a.yaml", "tag: a\nseed:\xa01\n", "sweep=a", ["line 2", "non-breaking space"]),
        ("sweeps/a.yaml", "# Nothing yet.\n", "sweep=a", ["is empty"]),
        ("sweeps/a.yaml", "seed: 1\nseed: 2\n", "sweep=a", ["line 2", "twice"]),
        ("sweeps/a.yaml", b"tag: caf\x81", "sweep=a", ["Save it as UTF-8"]),
        ("sweeps/a.yaml", "exclude: [{bakend: pytorch}]", "sweep=a", ["Did you mean backend?"]),
        ("sweeps/a.yaml", "exclude: [{backend: pytorch}]", "sweep=a", ["leaves no job"]),
        ("sweeps/a.yaml", "forward_kwargs: &a {b: *a}", "sweep=a", ["a.yaml"]),
        ("sweeps/a.yaml", "tag: !!python/object/apply:os.getcwd []", "sweep=a", ["line 1"]),
    ],
)
def test_a_mistake_in_a_preset_is_named(cli, file, text, argument, words):
    write(file, text)
    assert_refused(cli(argument), *words)


def test_an_output_folder_that_cannot_be_written_is_refused(cli, cache_dir):
    write("taken", "a file")
    assert_refused(cli("output_dir=taken/out", f"cache_dir={cache_dir}"), "output_dir", "taken/out")


def test_someone_elses_summary_is_not_overwritten(cli, cache_dir):
    theirs = write("out/summary.csv", "name,score\n")
    assert_refused(cli("output_dir=out", f"cache_dir={cache_dir}"), "not written by runner")
    assert theirs.read_text() == "name,score\n"


def test_a_missing_folder_is_named_without_asking_the_hub():
    env, attempts = network_spy()
    assert_refused(Command(["model=./my models/enc"], env).finish(), str(Path("my models/enc").resolve()))
    assert not attempts.exists()


def test_without_slurm_one_line_says_so(cli, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    assert_refused(cli("launcher=slurm"), "sbatch is not on the PATH")


def test_a_missing_extra_comes_with_its_install_command(cli, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(Path.cwd() / ".venv"))
    monkeypatch.setattr("runner.extras.find_spec", lambda module: module == "pip" or None)
    assert_refused(cli("launcher=slurm"), "'slurm' extra", "-m pip install 'hydra-submitit-launcher")
    monkeypatch.setattr("runner.extras.find_spec", lambda module: None)
    assert_refused(cli("launcher=slurm"), "uv pip install -p", "'hydra-submitit-launcher")
    write(".venv/torch-build", "cpu")
    assert_refused(cli("launcher=slurm"), "scripts/setup --only slurm")


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [["--help"], ["backend=openvino", "seed=x"], ["list"], ["--cfg", "job"], ["hardware.cores=8000"]]
)
def test_help_and_refusals_import_no_ml_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "runner", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=False).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
    assert "runner" in imported
    assert not imported & {"torch", "transformers", "openvino", "onnxruntime", "onnx", "optimum", "huggingface_hub"}
