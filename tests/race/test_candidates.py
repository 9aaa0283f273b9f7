"""What `decide` would race, by its dry run."""

import json

import pytest

from tests.support.running import write
from tests.support.tiny import save_chat_model, sentences

pytestmark = pytest.mark.slow


def test_what_cannot_be_proven_or_shipped_in_batches_is_not_raced(cli, cache_dir, tmp_path):
    model = f"model={save_chat_model(tmp_path / 'chat', max_position_embeddings=128)}"
    write("few.jsonl", "\n".join(json.dumps({"text": text}) for text in sentences(40)))

    def listed(*limits):
        said = cli("decide", model, "inputs=few.jsonl", "threads=1", f"cache_dir={cache_dir}", "dry_run=true", *limits)
        return [line.strip().removesuffix(", 1 thread") for line in said.out.splitlines() if line.startswith("  ")]

    strict = listed()
    assert [name for name in strict if "int" in name] == ["OpenVINO GenAI int8, batch 16"]
    assert "PyTorch float32, batch 1" in strict
    assert "PyTorch float32, batch 1" in listed("max_examples=16"), "Also where there is one batch size to try."
    assert not any("prompt_lookup" in name for name in strict)
    loose = listed("--min-agreement", "0.8", "--max-p95-ms", "5000")
    assert "OpenVINO GenAI int4, batch 1" in loose
    assert "OpenVINO GenAI float32 prompt_lookup=5, batch 1" in loose
