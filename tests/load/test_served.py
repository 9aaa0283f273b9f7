"""Load over HTTP, through the serve.py that is shipped."""

import json
import math
import shutil
from pathlib import Path

import pytest

from tests.support.running import QUICK, write
from tests.support.serving import openai_client, serving
from tests.support.tiny import embedder, save_chat_model, sentences

pytestmark = pytest.mark.slow


def test_decide_sizes_the_server_that_it_ships(cli, cache_dir):
    original, texts = embedder(), sentences(12, 6)
    write("val.txt", "\n".join(texts))
    job = ("model=./embedder", "inputs=val.txt", "backend=onnxruntime-torchscript")
    job += ("backend.quantization=none", "hardware.threads=1", "scenario.replicas=2", "scenario.max_batch_size=4")
    limits = ("--rate", "100000", "--max-p95-ms", "5000", "--json", "--ship", "ship")
    result = cli("decide", *QUICK, "output_dir=out", f"cache_dir={cache_dir}", *job, *limits)
    assert result.code == 0, result.err
    assert result.err.endswith(" ship/serve.py\n")
    [choice] = json.loads(result.out)["choices"]
    assert choice["machines"] == math.ceil(100_000 / choice["capacity_low"])
    report = result.report(job=choice["job"])
    assert report["config"]["scenario"]["through_server"]
    assert report["metrics"]["load_agreement"] == 1
    assert report["metrics"]["failed_requests"] == 0
    replay = json.loads(result.file("samples.json", job=choice["job"]).read_text())["load"][-1]
    assert replay["rate"] == pytest.approx(choice["capacity_low"])
    service = json.loads(Path("ship/service.json").read_text())
    assert service == {"model": "embedder", "replicas": 2, "max_batch_size": 4, "max_wait_ms": 0, "max_p95_ms": 5000}
    assert "uvicorn" in Path("ship/requirements-serve.txt").read_text()
    assert "uvicorn" not in Path("ship/requirements.txt").read_text()
    with serving("ship") as client:
        found = openai_client(client).embeddings.create(model="embedder", input=texts).data
    for item, expected in zip(found, original.encode(texts), strict=True):
        assert item.embedding == pytest.approx(expected, abs=1e-4)


@pytest.mark.xdist_group("engines")
def test_a_language_model_streams_from_its_slots_and_what_cannot_be_served_is_refused(run):
    if not shutil.which("llama-server"):
        pytest.skip("needs llama-server on the PATH: run scripts/setup-llamacpp")
    chats = "\n".join(json.dumps({"messages": [{"role": "user", "content": text}]}) for text in sentences(4))
    job = (f"model=./{save_chat_model(Path('chat'))}", "scenario=load", "scenario.through_server=true")
    job += ("scenario.new_tokens=6", "scenario.max_batch_size=2", "hardware.threads=1", "backend=llamacpp")
    job += ("scenario.arrivals=closed", "scenario.concurrency=3")
    result = run(*job, f"inputs={write('chats.jsonl', chats)}", "backend=llamacpp,openvino-genai,pytorch")
    for backend in ("llamacpp", "openvino-genai"):
        row = result.row(backend=backend)
        assert row["status"] == "ok", result.out
        assert 0 < float(row["ttft_p95_ms"]) <= float(row["response_p95_ms"])
        assert row["load_agreement"] == "1.0"
    assert "one text at a time" in result.row(backend="pytorch")["error"]
    assert "inputs=FILE" in run(*job, "tag=bare").row(tag="bare")["error"]
