"""scenario=pipeline, for real. Each folder that tests/shipping writes from examples is timed and checked in it too."""

import json
from pathlib import Path

import pytest

from tests.support import folders
from tests.support.running import QUICK, write
from tests.support.tiny import build, sentences

TEXTS = list(dict.fromkeys(sentences(200, 30)))


@pytest.fixture
def job(cache_dir):
    build("bert", "ForSequenceClassification", num_labels=3).save_pretrained("m")
    model, examples = folders.save_wordpieces("./m"), write("val.txt", "\n".join(TEXTS))
    common = (f"model={model}", f"inputs={examples}", "scenario=pipeline", "hardware.threads=2", "batch_tokens=64")
    return *QUICK, *common, "output_dir=out", f"cache_dir={cache_dir}"


@pytest.mark.slow
def test_streams_give_the_same_numbers_and_the_baseline_finds_its_own_batches(cli, job):
    result = cli(*job, "backend=openvino", "streams=2", "baseline=pytorch", "scenario.iterations=2")
    report = result.report()
    figures, ran, baseline = report["metrics"], report["ran"], report["baseline"]["ran"]
    assert figures["relative_error"] < 1e-4
    assert figures["answer_p50_ms"] > figures["latency_p50_ms"]
    assert ran["streams"] == 2
    assert ran["batch_tokens"] == 64
    assert ran["first_token_layers"] == 3
    assert baseline["streams"] == 1
    assert baseline["batch_tokens"] >= 256


@pytest.mark.slow
def test_near_ties_are_answered_again_by_the_job_and_by_its_folder(cli, job):
    int8 = ("backend=onnxruntime", "quantization=int8", "streams=2", "save_model=true", "tolerance=1")
    result = cli(*job, *int8, "redo_share=0.001,0.9", "-m")
    few, most = (result.row(**{"backend.redo_share": share}) for share in (0.001, 0.9))
    assert int(most["examples"]) == len(TEXTS) - len(TEXTS) // 2
    assert float(most["relative_error"]) < float(few["relative_error"]) / 2

    folder = Path("out", most["job"], "model")
    running = json.loads((folder / "settings.json").read_text())["runtime"]
    assert running["streams"] == 2
    import transformers

    right = transformers.pipeline("text-classification", "./m")(TEXTS)
    made = folders.load(folder)([{"text": text} for text in TEXTS])
    exact = [abs(ours["score"] - theirs["score"]) < 1e-5 for ours, theirs in zip(made, right, strict=True)]
    assert 0.75 < sum(exact) / len(exact) < 1


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("scenario=pipeline", "Add inputs=FILE"),
        ("backend=openvino quantization=int8 redo_share=0.1", "Add scenario=pipeline"),
        ("scenario=pipeline inputs=val.txt forward_kwargs.output_attentions=true", "drop any forward_kwargs"),
    ],
)
def test_what_it_cannot_do_is_refused(cli, arguments, said):
    result = cli("model=builtin:bert-tiny", *arguments.split())
    assert result.code == 2
    assert said in " ".join(result.err.split())
