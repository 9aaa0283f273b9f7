"""One sweep that starts from nothing, as a user's first one does. That is costly, so it is watched for much at once."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.running import QUICK, Command, write
from tests.support.scripts import script
from tests.support.spy import network_spy
from tests.support.tiny import build

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("fresh sweep")]

FOLDER = "./my models/enc"
LIBRARIES = ("torch", "transformers", "openvino", "onnxruntime", "optimum", "onnxscript")
NOTES_IMPORTS = """
import os

def note(event, given):
    if event == "import" and given[0].partition(".")[0] in {names!r} and given[1] is None:
        with open({log!r}, "a") as log:
            print(given[0], os.getpid(), file=log)

sys.addaudithook(note)
"""
# ONNX Runtime's telemetry is native, so the spy would not see it.
IS_CLEAN = """assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'
if inside('RunRound'):
    assert 'optimum' not in sys.modules and getattr(torch, 'mine', self) is self
    torch.mine = self"""
SWITCHES = ("CI", "ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT", "NNCF_CI", "HF_HUB_DISABLE_TELEMETRY")


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root := tmp_path_factory.mktemp("fresh"))
        build("bert", "ForSequenceClassification", num_hidden_layers=1).save_pretrained(FOLDER)
        net = script("net", IS_CLEAN)
        jobs = [{"model": model, "backend": name} for model in (FOLDER, net) for name in ("openvino", "onnxruntime")]
        jobs += [{"model": model, "backend": "pytorch"} for model in (FOLDER, net, "builtin:bert-tiny")]
        jobs.append({"model": net, "backend": "openvino", "baseline": "pytorch", "seed": 2})
        write("sweeps/mine.yaml", json.dumps({"baseline": "none", "jobs": jobs}))

        env, attempts = network_spy()
        with Path(env["PYTHONPATH"], "sitecustomize.py").open("a") as hooks:
            hooks.write(NOTES_IMPORTS.format(names=LIBRARIES, log=str(root / "imports")))
        (root / "home").mkdir()
        command = Command(
            [*(word for word in QUICK if word != "baseline=none"), "sweep=mine", "output_dir=out", "cache_dir=cache"],
            env | dict.fromkeys(SWITCHES) | {"HOME": str(root / "home")},
            preexec_fn=lambda: os.sched_setaffinity(0, [max(os.sched_getaffinity(0))]),
        )
        result = command.finish()
    result.assert_ok(len(jobs))
    imports = [line.split() for line in (root / "imports").read_text().splitlines()]
    return SimpleNamespace(root=root, result=result, attempts=attempts, imports=imports, pid=command.process.pid)


def test_nothing_is_contacted_and_nothing_is_left_in_the_home_folder(sweep):
    assert not sweep.attempts.exists(), sweep.attempts.read_text()
    assert not [path for path in (sweep.root / "home").rglob("*") if path.is_file()]


def test_the_parent_imports_no_ml_library(sweep):
    assert {name.partition(".")[0] for name, _ in sweep.imports} == set(LIBRARIES)
    assert [name for name, pid in sweep.imports if int(pid) == sweep.pid] == []


def test_each_library_is_imported_once(sweep):
    """The model's own assertions show that each job still gets a clean process."""
    names = [name for name, _ in sweep.imports]
    assert names.count("torch._C") == 1
    assert names.count("onnxscript.rewriter") == 1


def test_a_folder_with_spaces_runs_without_task_or_tokenizer(sweep):
    rows = [row for row in sweep.result.rows if "my models" in row["model"]]
    assert [(row["task"], row["weights"]) for row in rows] == [("text-classification", "pretrained")] * 3


def test_the_affinity_mask_sets_the_default_threads(sweep):
    assert {row["threads"] for row in sweep.result.rows} == {"1"}
