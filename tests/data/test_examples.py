"""Files of examples, as people really save them."""

import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.data import examples
from runner.data.examples import read_examples
from runner.errors import UsageError
from tests.support.running import write

CLEAN = 'text,label\n"good, really",1\ncafé; dull,0\n'
EXPECTED = [("good, really", "1"), ("café; dull", "0")]


def read(name, content):
    return [(example.text, example.label) for example in read_examples(write(name, content))]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-32"),
        CLEAN.encode("cp1252"),
        "".join(f",,{line}\n" for line in CLEAN.splitlines()),
        CLEAN.replace("1\n", "1,,,,\n"),
        'Text;LABEL\ngood, really;1\n"café; dull";0',
        "sep=\t\nid\t label \tsentence\n7\t1\tgood, really\n8\t0\tcafé; dull\n",
        "Reviews, spring,\n,,\n\n" + CLEAN.replace("\n", ",\n") + ",,\n\n",
        'text, label\n"good, really", 1\ntext,label\ncafé; dull, 0\n',
    ],
)
def test_a_table_reads_like_a_clean_one(content):
    assert read("val.CSV", content) == EXPECTED


def test_a_table_of_one_column_keeps_its_commas():
    assert read("val.csv", 'text\ngood, really\n"two\nlines"\n') == [("good, really", None), ("two\nlines", None)]


def test_cells_stay_text_and_a_row_may_be_short():
    assert read("val.csv", "text,label\nNA,007\nnull\n1.0,nan\n") == [("NA", "007"), ("null", None), ("1.0", "nan")]


def test_plain_text_and_json_lines():
    assert read("val.txt", "\ufeffone\r\n\r\n two \r\n") == [("one", None), ("two", None)]
    assert read("val.jsonl", '{"Text": "one", "label": 0}\n\n"two"\n') == [("one", "0"), ("two", None)]


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("val.csv", "text,label\nfine,1\ngood, really,1\n", "line 3: more cells"),
        ("val.csv", 'text,label\n"two\nlines",1\n,0\n', "line 4: it has no text"),
        ("val.csv", 'text,label\nfine,1\n"open,0\nmore,1\n', "line 3: its quotes"),
        ("val.csv", "review,stars\nfine,1\n", "no column called text"),
        ("val.csv", "text,Text\na,b\n", "two columns"),
        ("val.csv", 'text,label\n"a "b" c",1\nmore,1\n', "line 2: its quotes"),
        ("val.csv", "text,label\nfine,1,,,,late\n", "line 2: more cells"),
        pytest.param("val.csv", "Title\n\ntext,label\n" + '"a\nb",1\n\n' * 6000 + ",1\n", "line 18004: ", id="long"),
        ("val.csv", b"PK\x03\x04", "workbook"),
        ("val.csv", "text,label\n", "holds no examples"),
        ("val.jsonl", '{"text": "a"}\n{"text": \n', "line 2: no valid JSON"),
        ("val.jsonl", '{"text": ["a"]}\n', "line 1: its text is a list"),
        ("val.jsonl", '{"review": "a"}\n', "line 1: it has no text"),
        ("val.xlsx", "x", "no .txt, .jsonl or .csv"),
    ],
)
def test_a_bad_file_is_named_with_its_line(name, content, named):
    with pytest.raises(UsageError, match=named):
        read(name, content)


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 8), ("MAX_EXAMPLES", 2), ("MAX_CHARACTERS", 4)])
def test_a_file_beyond_a_limit_is_refused(monkeypatch, limit, value):
    monkeypatch.setattr(examples, limit, value)
    with pytest.raises(UsageError, match="the limit of"):
        read("val.txt", "one\ntwo\nthree\n")


def test_images_take_their_label_from_their_folder_and_other_files_are_passed_over():
    for name in ("cat/a.JPG", "cat/more/b.png", "loose.png", "cat/Thumbs.db", "cat/._a.JPG", ".cache/c.png"):
        write(Path("images", name), "")
    found = [(example.image.name, example.label) for example in read_examples(Path("images"))]
    assert found == [("a.JPG", "cat"), ("b.png", "cat"), ("loose.png", None)]


TEXTS = (
    st.text(st.characters(exclude_categories=("Cs",), exclude_characters="\0\r"), min_size=1)
    .map(str.strip)
    .filter(bool)
)


@given(st.lists(st.tuples(TEXTS, st.integers(0, 9).map(str)), min_size=1), st.sampled_from(",;\t"))
def test_whatever_a_csv_or_json_writer_writes_reads_back(rows, delimiter):
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("text", "label"), *rows])
    assert read("val.csv", table.getvalue()) == rows
    assert read("val.jsonl", "\n".join(json.dumps({"text": text, "label": label}) for text, label in rows)) == rows


@given(st.binary(), st.sampled_from(["val.csv", "val.jsonl", "val.txt"]))
def test_any_bytes_are_read_or_refused(content, name):
    try:
        assert all(text for text, _ in read(name, b"text,label\n" * (name == "val.csv") + content))
    except UsageError as error:
        assert name in str(error)
