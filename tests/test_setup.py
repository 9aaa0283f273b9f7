"""scripts/setup and scripts/run. A stand-in for uv notes what it is asked to install."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from runner import extras
from runner.codec import decode, encode
from runner.errors import Unsupported
from runner.machine.processes.failures import Failure, describe_failure
from tests.support.running import REPOSITORY, write

UV = """#!/bin/sh
[ "$1" = --version ] && exec echo uv 0.13.0
[ "$2" = install ] || exit 1
echo "$* without $(paste -sd, .venv/left-out)" >> asked
case "$*" in *"--torch-backend cpu"*) [ -z "$NO_CPU_BUILD" ] ;; esac
"""
TOOLS = "bash sh dirname cat sed tr sort paste grep cksum du cut"


def program(path, text):
    write(path, text).chmod(0o755)


@pytest.fixture
def setup():
    """Returns the exit code, the messages, and each install that uv was asked for."""
    shutil.copytree(REPOSITORY / "scripts", "scripts")
    for name in ("pyproject.toml", "requirements.lock"):
        shutil.copy(REPOSITORY / name, name)
    program(".venv/bin/uv", UV)
    for name in ("pip", "python"):
        program(f".venv/bin/{name}", "#!/bin/sh\n")
    # So that this machine's GPU or Slurm does not count.
    Path("bin").mkdir()
    for name in TOOLS.split():
        Path("bin", name).symlink_to(shutil.which(name))

    def call(*arguments, **variables):
        write("asked", "")
        environment = {"PATH": str(Path("bin").resolve()), "PYTHON": sys.executable, **variables}
        ended = subprocess.run(["scripts/setup", *arguments], env=environment, capture_output=True, text=True)
        return ended.returncode, ended.stderr, Path("asked").read_text().splitlines()

    return call


def test_it_installs_only_what_is_asked_for_and_keeps_what_it_has(setup):
    code, _, [first] = setup("--only")
    assert code == 0
    assert "--editable . " in first
    assert "--torch-backend cpu" in first
    assert first.endswith("without onnxruntime,onnx,onnxscript,openvino,optimum-intel,nncf")
    [second] = setup("--only", "openvino-genai")[2]
    assert second.endswith(".[openvino-genai] --torch-backend cpu without onnxruntime,onnx,onnxscript")
    assert setup("--only") == (0, "", [])
    assert ".[dev,onnxruntime,openvino,openvino-genai,web]" in setup(EXTRAS="web")[2][0]
    assert setup() == (0, "", [])
    assert setup("--only", "tensorfow")[::2] == (2, [])


@pytest.mark.parametrize("found", ["nvidia-smi", "sbatch"])
def test_a_gpu_or_a_cluster_gets_the_default_build(setup, found):
    program(f"bin/{found}", "")
    assert "--torch-backend" not in setup("--only")[2][0]


def test_the_default_build_stands_in_only_where_the_cpu_build_was_not_asked_for(setup):
    assert setup("--only", TORCH_BUILD="cpu", NO_CPU_BUILD="1")[0] != 0
    code, said, (_, second) = setup("--only", NO_CPU_BUILD="1")
    assert code == 0
    assert "cannot be had" in said
    assert "--torch-backend" not in second
    assert "--reinstall-package torch" in setup("--only", TORCH_BUILD="cpu")[2][0]


@pytest.fixture
def lacking(monkeypatch, tmp_path):
    """Makes an extra need a module that only the stand-in for scripts/setup can add."""

    def pretend(extra, script='touch "$(dirname "$0")/site/later_$2.py"'):
        Path("site").mkdir(exist_ok=True)
        program("setup", f'#!/bin/sh\necho "$@" >> "$(dirname "$0")/asked"\n{script}\n')
        monkeypatch.syspath_prepend(tmp_path / "site")
        monkeypatch.setitem(extras._MODULES, extra, (f"later_{extra}",))
        monkeypatch.setenv("RUNNER_SETUP", str(tmp_path / "setup"))

    return pretend


def test_a_sweep_adds_a_missing_runtime_first_and_a_dry_run_only_says_so(run, lacking):
    lacking("openvino")
    job = ("model=builtin:bert-tiny", "backend=openvino")
    assert "after installing the openvino extra" in run(*job, "dry_run=true").out
    assert not Path("asked").exists()
    run(*job).assert_ok(1)
    assert Path("asked").read_text() == "--only openvino\n"


def test_an_install_that_fails_is_tried_once(lacking):
    lacking("nvtx", "exit 1")
    assert [extras.install_extras(["nvtx"]) for _ in range(2)] == [False, False]
    assert Path("asked").read_text() == "--only nvtx\n"


def test_a_command_that_was_refused_for_an_extra_starts_again_with_it(cli, lacking, monkeypatch):
    lacking("web")
    started = []
    monkeypatch.setattr(os, "execv", lambda *command: started.append(command))
    cli("serve")
    assert len(started) == 1
    assert not extras.is_missing("web")


def test_a_worker_tells_which_extra_it_lacks(lacking):
    lacking("timm")
    with pytest.raises(Unsupported) as refusal:
        extras.require_extra("timm", "This model")
    sent = encode(describe_failure(refusal.value))
    assert decode(Failure, json.loads(sent)).extra == "timm"


def test_words_that_only_look_like_a_missing_extra_install_nothing(cli, lacking):
    lacking("web")
    assert cli("backend=needs the 'web' extra").code == 2
    assert not Path("asked").exists()
