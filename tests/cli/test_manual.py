"""Keeps the manual's commands from going stale. They are checked as far as that takes no model."""

import pkgutil
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from runner.cli.main import COMMANDS
from runner.cli.parser import Parser
from tests.support.manual import commands, shell_lines
from tests.support.running import QUICK, REPOSITORY, write
from tests.support.tiny import tiny, with_tokenizer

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
    write("examples/reviews.csv", "text,label\nGood,1\n")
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


@pytest.mark.slow
def test_the_tutorials_commands_run(cli, cache_dir):
    """As they stand, but on a tiny model and few examples, and with presets that make them brief."""
    model = with_tokenizer(tiny("bert", "ForSequenceClassification"))
    reviews = (REPOSITORY / "examples/reviews.csv").read_text().splitlines(keepends=True)
    write("examples/reviews.csv", "".join(reviews[:17]))
    write("conf/local/site.yaml", f"cache_dir: {cache_dir}")
    write("sweeps/decide.yaml", "jobs: [{backend: openvino}]")
    brief = [argument for argument in QUICK if not argument.startswith("baseline")]
    for line in shell_lines(REPOSITORY / "docs/tutorial.md"):
        program, *words = [model if word.startswith("model=distilbert/") else word for word in shlex.split(line)]
        if program == "scripts/run":
            result = cli(*words, *brief * ("=" in line))
            assert result.code == 0, result.out
            assert result.err == "", result.out
        else:
            assert program == ".venv/bin/python"
            assert '"label"' in subprocess.check_output([sys.executable, *words], text=True)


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
