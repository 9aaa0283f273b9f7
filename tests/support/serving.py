"""A folder's serve.py in a process of its own, and a folder whose runtime is a stand-in."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import tokenizers

from runner.job.shipping.script import write_code
from runner.pipeline import self_check
from runner.pipeline.pipeline import Pipeline
from runner.pipeline.service import Service
from runner.pipeline.settings import (
    DecoderSettings,
    GenerationSettings,
    ReaderSettings,
    RuntimeSettings,
    Settings,
    TextSettings,
)
from tests.support import cued_runtime
from tests.support.running import wait_for, write


def cued_folder(generates=False, **service):
    folder = Path("cued").resolve()
    write(folder / self_check.EXAMPLE_FILE, '{"text": "w0"}')
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: token for token, word in enumerate(cued_runtime.WORDS)}, "[UNK]")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    text = TextSettings(max_length=8, chats="joined" if generates else "refused")
    settings = Settings(
        ReaderSettings("texts", ["input_ids"], generates, text=text),
        DecoderSettings("embedding"),
        GenerationSettings({"eos_token_id": 0, "max_new_tokens": 100_000}) if generates else None,
        RuntimeSettings(name="Cued", batch_size=service.get("max_batch_size", 1), outputs=["sentence_embedding"]),
    )
    settings.save(folder)
    pipeline = Pipeline(folder, settings, cued_runtime.Cued(folder, settings.runtime))
    self_check.expect(folder, pipeline, 0.001).save(folder)
    write_code(folder, cued_runtime.__name__)
    Service("cued", **service).save(folder)
    return folder


def start(folder, *arguments, env=None):
    """All that it prints goes to serve.log."""
    command = [sys.executable, Path(folder, "serve.py"), "--port=0", *arguments]
    with Path("serve.log").open("w") as log:
        return subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | (env or {}))


def printed():
    return Path("serve.log").read_text()


@contextlib.contextmanager
def serving(folder, *arguments, env=None):
    """Gives a client, whose `process` is the server's."""
    with start(folder, *arguments, env=env) as process:
        try:
            wait_for(lambda: "Serving on" in printed() or process.poll() is not None)
            assert process.poll() is None, printed()
            with httpx.Client(base_url=re.search(r"http://\S+", printed())[0], timeout=60, trust_env=False) as client:
                client.process = process
                yield client
        finally:
            process.kill()
    assert "Traceback" not in printed(), printed()


def metric(client, name):
    return float(re.search(rf"^{name} (\S+)", client.get("/metrics").text, re.MULTILINE)[1])


def openai_client(client):
    import openai

    return openai.OpenAI(base_url=f"{client.base_url}/v1", api_key="none", max_retries=0, http_client=client)
