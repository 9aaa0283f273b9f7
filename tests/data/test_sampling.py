"""Which examples a job gets, also from a file that is too large for one job."""

import json
import tracemalloc
from pathlib import Path

import pandas
import pytest

from runner.errors import UsageError
from runner.models.data import sampling
from runner.models.data.examples import ExampleReader
from runner.models.data.sampling import sample_examples
from runner.schema.examples import Columns
from tests.support.running import write


def sample(path, most, seed=0):
    return [example.text for example in sample_examples(path, Columns(), most, seed, Path())]


@pytest.mark.slow
def test_a_file_beyond_the_limit_is_sampled_from_end_to_end():
    path = write("val.txt", "\n".join(map(str, range(120_000))))
    numbers = list(map(int, sample(path, 500)))
    assert len(set(numbers)) == 500
    assert {number // 10_000 for number in numbers} == set(range(12))
    for most in (None, 100_001):
        with pytest.raises(UsageError, match=r"120,000 examples.*max_examples="):
            sample(path, most)


@pytest.mark.parametrize("name", ["val.jsonl", "val.parquet", "val.xlsx"])
def test_the_sample_depends_on_the_seed_and_not_on_the_format_or_blank_rows(monkeypatch, name):
    monkeypatch.setattr(sampling, "MAX_EXAMPLES", 20)
    texts = [f"text {number}" for number in range(60)]
    frame = pandas.DataFrame({"text": [*texts[:30], None, *texts[30:]], "label": 1})
    frame.to_parquet("val.parquet", row_group_size=7)
    frame.to_excel("val.xlsx", index=False)
    write("val.jsonl", "\n".join(map(json.dumps, frame.to_dict("records"))))
    assert sample(Path(name), 20) == sample(write("val.txt", "\n".join(texts)), 20)
    assert sample(Path(name), 20) != sample(Path(name), 20, seed=1)


def test_sampling_holds_the_sample_and_not_the_file():
    pandas.DataFrame({"text": [f"{number:01000}" for number in range(10_000)]}).to_parquet("val.parquet")
    tracemalloc.start()
    try:
        assert len(sample(Path("val.parquet"), 10)) == 10
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 3_000_000  # The texts take 10,000,000 bytes.


@pytest.mark.parametrize("text", ['"one"', '""'])
def test_reading_ends_at_the_limit_on_rows(text):
    reader = ExampleReader(write("val.jsonl", f"{text}\n" * 3), Columns(), max_rows=2)
    with pytest.raises(UsageError, match="the limit of 2 rows"):
        list(reader.examples())
