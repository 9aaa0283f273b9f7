"""What `decide` would race, by its dry run."""

import json
import re

import pytest

from tests.support.running import write
from tests.support.tiny import build, save_chat_model, sentences, with_tokenizer

pytestmark = pytest.mark.slow


def test_what_cannot_be_proven_or_shipped_in_batches_is_not_raced(cli, cache_dir, tmp_path):
    model = f"model={save_chat_model(tmp_path / 'chat', max_position_embeddings=128)}"
    write("few.jsonl", "\n".join(json.dumps({"text": text}) for text in sentences(40)))

    def listed(*limits):
        said = cli("decide", model, "inputs=few.jsonl", "threads=1", f"cache_dir={cache_dir}", "dry_run=true", *limits)
        assert ("takes 299 examples, and it would have" in " ".join(said.out.split())) == (len(limits) < 2)
        return [line.strip().removesuffix(", 1 thread") for line in said.out.splitlines() if line.startswith("  ")]

    strict = listed()
    assert not any("int" in name for name in strict)
    assert "PyTorch float32, batch 1" in strict
    assert "PyTorch float32, batch 1" in listed("max_examples=16"), "Also where there is one batch size to try."
    assert not any("prompt_lookup" in name for name in strict)
    loose = listed("--min-agreement", "0.8", "--max-p95-ms", "5000")
    assert "OpenVINO GenAI int4, batch 1" in loose
    assert "OpenVINO GenAI float32 prompt_lookup=5, batch 1" in loose


@pytest.mark.parametrize(
    ("count", "raced"),
    [
        (40, ["OpenVINO int8-static"]),  # It shows what more examples could buy.
        (400, ["OpenVINO int8", "ONNX Runtime int8"]),  # Calibration would leave 272.
        (427, ["OpenVINO int8-static", "OpenVINO int8", "ONNX Runtime int8"]),
    ],
)
def test_a_variant_is_raced_if_its_own_share_of_the_examples_could_prove_it(cli, cache_dir, count, raced):
    build("bert", "ForSequenceClassification").save_pretrained("m")
    write("val.txt", "\n".join(sentences(count)))
    said = cli("decide", with_tokenizer("model=./m"), "inputs=val.txt", f"cache_dir={cache_dir}", "dry_run=true").out
    assert re.findall(r"(?m)^  (.* int8[-a-z]*)", said) == raced
    assert ("it would have 272" in " ".join(said.split())) == (count == 400)
