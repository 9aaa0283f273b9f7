"""Keeps the manual's commands from going stale. The README's tasks are run, and the others are parsed."""

import json
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from runner.cli.main import COMMANDS
from runner.cli.parser import Parser
from tests.support.manual import commands, shell_lines
from tests.support.running import QUICK, REPOSITORY, write
from tests.support.serving import serving
from tests.support.sounds import save_whisper
from tests.support.tiny import embedder, save_chat_model, tiny, with_tokenizer

JOBS = [words for words in commands() if "=" in words[0]]
OTHERS = [words for words in commands() if words[0] in COMMANDS and any(word.startswith("--") for word in words)]


@pytest.mark.slow
@pytest.mark.parametrize("words", JOBS, ids=" ".join)
def test_a_documented_job_is_valid(cli, monkeypatch, words):
    Path("here").mkdir()
    monkeypatch.chdir("here")
    for folder in ("my-model", "my-classifier", "original", "new", "old"):
        write(f"{folder}/config.json", "{}")
        write(f"{folder}/model.safetensors", "")
    for file in ("model.onnx", "int8/openvino_model.xml", "int8/openvino_model.bin", "net.py"):
        write(file, "")
    write("val.csv", "text,label,review,stars\nGood,1,Good,1\nBad,0,Bad,0\n")
    write("chats.jsonl", '{"messages": [{"role": "user", "content": "Why?"}]}')
    write("model.gguf", "GGUF")
    write("times.csv", "0\n1\n")
    write("prompts.txt", "Hello\n")
    write("texts.txt", "Hello\n")
    write("conf/hardware/epyc.yaml", "defaults: [cpu]")
    Path("../old-env/bin").mkdir(parents=True)
    Path("../old-env/bin/python").symlink_to(sys.executable)
    result = cli(*words, "--cfg", "job")
    assert result.code == 0
    assert result.err == ""
    assert "backend:" in result.out


class Parsed(BaseException):
    pass


@pytest.mark.parametrize("words", OTHERS, ids=" ".join)
def test_a_documented_command_takes_its_flags(cli, monkeypatch, words):
    def stop_after(parse):
        def parse_and_stop(*arguments):
            parse(*arguments)
            raise Parsed

        return parse_and_stop

    for name in ("parse_args", "parse_intermixed_args"):
        monkeypatch.setattr(Parser, name, stop_after(getattr(Parser, name)))
    with pytest.raises(Parsed):
        cli(*words)


@pytest.fixture
def follow(cli, cache_dir):
    """Runs a task of the README as it stands, but on a tiny model, few examples and one candidate.

    Returns what predict.py printed, and what the server answered.
    """
    write("conf/local/site.yaml", f"cache_dir: {cache_dir}")
    for name in ("reviews.csv", "chats.jsonl"):
        write(f"examples/{name}", "".join((REPOSITORY / "examples" / name).read_text().splitlines(True)[:5]))
    passages = (REPOSITORY / "examples/passages.txt").read_text().splitlines(True)
    write("examples/passages.txt", "".join([passage for passage in passages if len(passage) < 120][:5]))
    shutil.copy(REPOSITORY / "examples/speak", "examples")
    brief = [argument for argument in QUICK if not argument.startswith("baseline")]

    def call(heading, model):
        section = (REPOSITORY / "README.md").read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
        *preparing, decide, predict, serve, request = map(shlex.split, shell_lines(section))
        for command in preparing:
            subprocess.run(command, check=True)
        assert decide[0] == "scripts/run"
        words = [f"model=./{model}" if word.startswith("model=") else word for word in decide[1:]]
        result = cli(*words, *brief, "scenario.iterations=2", "threads=1")
        assert result.code == 0, result.out + result.err
        assert result.err == ""
        assert predict[0] == ".venv/bin/python"
        predicted = subprocess.check_output([sys.executable, *predict[1:]])
        folder = decide[decide.index("--ship") + 1]
        assert serve == [".venv/bin/python", f"{folder}/serve.py"]
        with serving(folder) as client:
            # The server has taken a free port, in place of its default.
            [address] = [word for word in request if word.startswith("localhost:8000/")]
            request[request.index(address)] = str(client.base_url.join(address.partition("/")[2]))
            served = subprocess.check_output([*request, "--silent", "--noproxy", "*"])
        return json.loads(predicted), json.loads(served)

    if not shutil.which("curl"):
        pytest.skip("needs curl on the PATH")
    return call


@pytest.mark.slow
def test_the_readmes_classifier_is_served(follow):
    write("sweeps/decide.yaml", "jobs: [{backend: openvino}]")
    model = with_tokenizer(tiny("bert", "ForSequenceClassification")).removeprefix("model=./")
    predicted, served = follow("A classifier", model)
    assert served["label"] == predicted["label"]
    assert served["score"] == pytest.approx(predicted["score"], abs=1e-4)


@pytest.mark.slow
def test_the_readmes_search_service_is_served(follow):
    write("sweeps/decide.yaml", "jobs: [{backend: openvino}]")
    expected = embedder("mean").encode(["Who pays for Medicare?", "Taxes will fall."])
    predicted, served = follow("A search service", "embedder")
    assert predicted["embedding"] == pytest.approx(expected[0], abs=1e-4)
    np.testing.assert_allclose([item["embedding"] for item in served["data"]], expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng on the PATH")
def test_the_readmes_transcription_is_served(follow):
    write("sweeps/decide-whisper.yaml", "{scenario: generation, batch_size: 1, jobs: [{backend: ctranslate2}]}")
    predicted, served = follow("Transcription", save_whisper("whisper", seed=2, language="en", max_new_tokens=4))
    assert predicted["text"]
    assert served["text"] == predicted["text"]


@pytest.mark.slow
def test_the_readmes_chat_model_is_served(follow):
    write("sweeps/decide-generation.yaml", "{scenario: generation, new_tokens: 6, jobs: [{backend: openvino-genai}]}")
    words = Path("examples/chats.jsonl").read_text().split()
    model = save_chat_model("llama", words=words)
    write(f"{model}/generation_config.json", '{"max_new_tokens": 8, "eos_token_id": 2}')
    predicted, served = follow("A chat model", model)
    assert predicted["text"]
    assert served["choices"][0]["message"]["content"] == predicted["text"]


def test_each_page_starts_with_a_command():
    for page in REPOSITORY.glob("docs/*.md"):
        assert re.match(r"# .*\n\n```sh\n", page.read_text()), page.name


def test_the_manuals_links_lead_somewhere():
    for page in (REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in anchors, (page.name, file, anchor)


def test_each_function_that_the_architecture_follows_exists():
    steps = re.findall(r"^\| \w+ \| `([\w.]+)` \|", (REPOSITORY / "docs/architecture.md").read_text(), re.MULTILINE)
    assert len(steps) > 10
    assert all(callable(pkgutil.resolve_name(f"runner.{step}")) for step in steps)
