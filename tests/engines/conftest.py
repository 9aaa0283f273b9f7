import json
import shutil

import pytest

from tests.support.running import write
from tests.support.tiny import save_chat_model


@pytest.fixture(scope="session")
def chat_model(tmp_path_factory):
    return save_chat_model(tmp_path_factory.mktemp("chat model"))


@pytest.fixture
def chats():
    """Of different lengths, so that a batch has padding. Each holds the end-of-text token."""
    texts = ["the film was good", "a very dull plot but it really is not bad", "it is fine", "not very good and dull"]
    write("chats.jsonl", "\n".join(json.dumps({"messages": [{"role": "user", "content": text}]}) for text in texts))
    return "inputs=chats.jsonl"


@pytest.fixture
def generate(run):
    brief = ("scenario=generation", "scenario.new_tokens=8", "scenario.iterations=1", "hardware.threads=1")
    return lambda *arguments: run(*brief, *arguments)


@pytest.fixture
def llama_server():
    return shutil.which("llama-server") or pytest.skip("needs llama-server on the PATH: run scripts/setup-llamacpp")
