"""Which files are fetched from the Hub, and what a passing fault is called."""

import json
import re
from pathlib import Path

import pytest
import transformers

from runner.errors import JobError
from runner.models.weights import PREPROCESSOR_FILES, WantedFiles, folder_fingerprint, needed_files, with_shards
from tests.support.hub import stand_in
from tests.support.running import write

WEIGHTS = WantedFiles(weights=True, code=False)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [429, 503, "drop"])
def test_a_passing_fault_is_not_blamed_on_a_model_that_is_partly_downloaded(start, fault):
    write("hub/models--org--net/refs/main", "a" * 40)
    write(f"hub/models--org--net/snapshots/{'a' * 40}/config.json", '{"model_type": "bert"}')
    with stand_in() as hub:
        hub.faults["org/net"] = [fault] * 20
        env = {**hub.environment, "HF_HUB_CACHE": str(Path("hub").resolve())}
        result = start("model=org/net", "backend=openvino", env=env).finish()
    assert ("cannot be reached" if fault == "drop" else f"HTTP {fault}") in result.row()["error"]


def test_every_file_that_a_tokenizer_of_transformers_reads_is_fetched():
    sources = (file.read_text() for file in Path(transformers.__file__).parent.glob("models/*/tokenization_*.py"))
    tables = (table for source in sources for table in re.findall(r"^VOCAB_FILES_NAMES = {(.*?)}", source, re.S | re.M))
    names = {name for table in tables for name in re.findall(r': "(.+?)"', table)}
    assert len(names) > 20
    assert names <= set(PREPROCESSOR_FILES)


def test_shards_are_those_that_the_index_lists():
    index = "model.safetensors.index.json"
    write(index, json.dumps({"weight_map": {"a": "part-1.safetensors", "b": "more/part-2.safetensors"}}))
    needed = needed_files([index, "model.fp16-00001.safetensors", "part-1.safetensors"], WEIGHTS)
    assert list(with_shards(Path(), needed)) == [index, "more/part-2.safetensors", "part-1.safetensors"]
    with pytest.raises(JobError, match=r"part-2\.safetensors is missing"):
        folder_fingerprint(Path(), WEIGHTS)
    write(index, json.dumps({"weight_map": {"a": "../../elsewhere"}}))
    with pytest.raises(JobError, match="inside the model's folder"):
        list(with_shards(Path(), needed))
