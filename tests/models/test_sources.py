import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from runner.errors import JobError
from runner.job.downloads import Downloads
from runner.models.weights import WantedFiles, needed_files
from tests.support.running import BACKENDS, write
from tests.support.scripts import script

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
LENGTH = "scenario.input_shapes.sequence_length"


@pytest.mark.slow
@pytest.mark.parametrize("model", ["enc", "dec"])
def test_a_length_beyond_the_model_is_refused_before_any_export(run, saved, model):
    refused = run(f"model={saved / model}", "backend=openvino", f"{LENGTH}=65", "cache_dir=cache")
    assert refused.code == 1
    assert refused.row()["status"] == "unsupported"
    assert "limit of 64" in refused.row()["error"]
    assert not Path("cache/exports").exists()
    both = run(f"model={saved / model}", "backend=openvino", f"{LENGTH}=64,65", "cache_dir=cache")
    assert both.code == 0
    assert both.statuses == ["ok", "unsupported"]


@pytest.mark.slow
def test_no_weights_are_seeded_and_the_same_on_three_backends(run, saved):
    write("bare/config.json", (saved / "enc/config.json").read_text().encode("utf-8-sig"))
    result = run("model=./bare", "no_weights=true", BACKENDS, "cache_dir=cache")
    result.assert_ok(3)
    assert {row["weights"] for row in result.rows} == {"random"}
    assert "random weights" in result.out
    run("model=./bare", "no_weights=true", "seed=1", "cache_dir=cache")
    one, other = (np.load(path)["0/logits"] for path in Path("cache").glob("references/*/reference.npz"))
    assert 0 < np.abs(one).max() < 10
    assert not np.allclose(one, other)


@pytest.mark.slow
def test_a_head_that_the_checkpoint_lacks_is_seeded_and_pointed_out(run, saved):
    result = run(f"model={saved / 'enc'}", "task=question-answering", "backend=openvino")
    result.assert_ok(1)
    assert "qa_outputs" in result.warnings()["random_parameters"]


@pytest.mark.slow
def test_forward_kwargs_reach_every_backend(run, saved):
    run(f"model={saved / 'enc'}", BACKENDS, "forward_kwargs.output_hidden_states=true", "cache_dir=cache").assert_ok(3)
    [reference] = Path("cache").glob("references/*/reference.npz")
    assert len(np.load(reference).files) == 3


def test_a_misspelt_forward_kwarg_is_not_swallowed(run):
    result = run("model=builtin:bert-tiny", "forward_kwargs.output_hiden_states=true")
    assert "Did you mean output_hidden_states?" in result.row()["error"]


@pytest.mark.slow
def test_a_function_gets_the_shapes_and_runs_on_every_backend(run):
    result = run(f"model={script('net')}", BACKENDS, "scenario.input_shapes.batch_size=3")
    result.assert_ok(3)
    assert result.report(backend="openvino")["model"]["inputs"] == {"x": [3, 8]}


def test_a_function_that_ignores_the_batch_size_runs_only_with_its_own(run):
    write("net.py", "import torch\ndef make(shapes): return torch.nn.ReLU(), {'input': torch.ones(5, 8)}")
    result = run("model=net.py:make", "scenario.input_shapes.batch_size=2,5")
    assert result.statuses == ["unsupported", "ok"]
    assert 'shapes["batch_size"]' in result.rows[0]["error"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("def build(shapes): pass", "has no function make"),
        ("def make(shapes): return 3", "Return a torch.nn.Module and a dict"),
        ("def make(shapes:", "SyntaxError"),
        ("import sys; sys.exit(3)", "SystemExit"),
        ("import torch\ndef make(s): return torch.nn.ReLU(), {'input': [torch.ones(2)]}", "its own keyword"),
    ],
)
def test_a_broken_function_is_a_row_that_says_why(run, code, words):
    write("net.py", code)
    row = run("model=net.py:make").row()
    assert row["status"] == "failed"
    assert row["stage"] == "load"
    assert words in row["error"]


@pytest.mark.slow
def test_a_function_whose_weights_come_from_elsewhere_is_not_served_a_stale_export(run):
    write("scale.txt", "2")
    code = "def make(shapes):\n    net = torch.nn.Linear(4, 4)\n    net.weight.data *= float(open({!r}).read())\n"
    write(
        "net.py",
        "import torch\n"
        + code.format(str(Path("scale.txt").resolve()))
        + "    return net, {'input': torch.ones(2, 4)}",
    )
    run("model=net.py:make", "backend=openvino")
    write("scale.txt", "3")
    result = run("model=net.py:make", "backend=openvino")
    result.assert_ok(2)
    assert not result.report(run=2)["export"]["cached"]


@pytest.mark.slow
def test_a_models_own_code_runs_only_when_trusted(run, saved):
    config = json.loads((saved / "enc/config.json").read_text())
    config |= {"model_type": "mine", "architectures": ["Mine"]}
    config["auto_map"] = {"AutoConfig": "mine.MineConfig", "AutoModelForSequenceClassification": "mine.Mine"}
    write("remote/config.json", json.dumps(config))
    shutil.copy(saved / "enc/model.safetensors", "remote")
    code = f"import transformers as tf\nopen({str(Path('ran').resolve())!r}, 'w')\n"
    code += "class MineConfig(tf.BertConfig):\n    model_type = 'mine'\n"
    write("remote/mine.py", code + "class Mine(tf.BertForSequenceClassification):\n    config_class = MineConfig\n")
    assert "trust_remote_code=true" in run("model=./remote").row()["error"]
    assert not Path("ran").exists()
    assert run("model=./remote", "trust_remote_code=true").code == 0
    assert Path("ran").exists()


@pytest.mark.slow
def test_a_timm_folder_runs_on_every_backend(run):
    config = {"architecture": "test_resnet", "num_classes": 10, "pretrained_cfg": {"input_size": [3, 64, 64]}}
    write("timm-model/config.json", json.dumps(config))
    result = run("model=./timm-model", "no_weights=true", BACKENDS)
    result.assert_ok(3)
    assert result.report(backend="pytorch")["model"]["inputs"] == {"pixel_values": [2, 3, 64, 64]}


def test_only_the_config_and_safetensors_are_wanted():
    names = ["config.json", "model.safetensors", "pytorch_model.bin", "tokenizer.json", "onnx/model.onnx", "mine.py"]
    assert needed_files(names, WantedFiles(weights=True, code=False)) == ["config.json", "model.safetensors"]
    assert needed_files(names, WantedFiles(weights=False, code=True)) == ["config.json", "mine.py"]
    assert needed_files(names[2:], WantedFiles(weights=True, code=False)) == ["pytorch_model.bin"]
    with pytest.raises(JobError, match="no_weights=true"):
        needed_files(["config.json", "model.ckpt"], WantedFiles(weights=True, code=False))


def test_only_what_a_download_added_is_deleted():
    older = write("repo/blobs/older", "x")
    downloads = Downloads()
    with downloads.recording("repo", Path("repo")):
        write("repo/blobs/new", "y")
        write("repo/snapshots/abc/new", "y")
    later = write("repo/blobs/someone-elses", "z")
    downloads.delete("repo")
    assert set(Path("repo").rglob("*")) == {Path("repo/blobs"), older, later}


@pytest.mark.slow
def test_a_model_that_is_not_downloaded_says_so_when_offline(start):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "hub"}
    result = start("model=someone/something", "backend=openvino", env=offline).finish()
    assert "Hub cannot be reached" in result.row()["error"]


@pytest.mark.hub
def test_no_weights_downloads_none_and_delete_cache_keeps_what_was_there(run, start, cued):
    job = (*cued, f"model={MINILM}")
    run(*job, "backend=pytorch", "no_weights=true,false", "scenario.iterations=1", "output_dir=prepared")
    hub = Path("hub").resolve()
    env = {"HF_HUB_CACHE": str(hub)}
    first = start(*job, "no_weights=true", "revision=main", env=env).finish()
    first.assert_ok(1)
    before = set(hub.glob("models--*/**/*"))
    assert {path.suffix for path in hub.glob("*/snapshots/**/*.*")} == {".json"}
    assert next(hub.glob("*/snapshots/*")).name == first.report()["model"]["fingerprint"]
    start(*job, "delete_cache=true", env=env).finish().assert_ok(2)
    assert set(hub.glob("models--*/**/*")) == before
    start(f"model={MINILM}", "no_weights=true", "seed=1", env=env | {"HF_HUB_OFFLINE": "1"}).finish().assert_ok(3)


@pytest.mark.hub
def test_a_revision_that_does_not_exist_is_named(run):
    row = run(f"model={MINILM}", "revision=no-such-branch").row()
    assert row["status"] == "failed"
    assert "no-such-branch" in row["error"]
