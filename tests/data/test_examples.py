"""Files of examples, as people really save them."""

import csv
import io
import json
from pathlib import Path

import pandas
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from runner.errors import UsageError
from runner.models.data import cells, examples, records
from runner.models.data.examples import read_examples
from runner.models.data.survey import examples_fingerprint, survey
from runner.schema.examples import Columns
from runner.views.examples import what_was_read
from tests.support.running import write
from tests.support.sounds import tone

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
        "".join(f",,{line}\n" for line in CLEAN.splitlines()),
        CLEAN.replace("1\n", "1,,,,\n"),
        'Text;LABEL\ngood, really;1\n"café; dull";0',
        "sep=\t\nid\t label \tsentence\n7\t1\tgood, really\n8\t0\tcafé; dull\n",
        "Reviews, spring,\n,,\n\n" + CLEAN.replace("\n", ",\n") + ",,\n\n",
        'text, label\n"good, really", 1\ntext,label\ncafé; dull, 0\n',
        "text\n" + CLEAN,
        "Exported,text,2026\n\n" + CLEAN,
        "Text;;\nThe text;of;reviews;\n" + 'text;label\ngood, really;1\n"café; dull";0',
    ],
)
def test_a_table_reads_like_a_clean_one(content):
    assert read("val.CSV", content) == EXPECTED


@pytest.mark.parametrize("good_rows", [0, 3000])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Отличный фильм", "cp1251"),
        ("这部电影很好看", "gbk"),
        ("とても良い映画です", "shift_jis"),
        ("a naïve plot", "cp1252"),
        ("świetny film", "cp1250"),
        ("çok güzel değil", "cp1254"),
        ("정말 좋은 영화", "euc_kr"),
    ],
)
def test_a_code_page_is_refused_and_the_same_file_in_unicode_is_read(text, encoding, good_rows):
    content = "text,label\n" + "fine,0\n" * good_rows + f"{text},1\n"
    with pytest.raises(UsageError, match=f"line {good_rows + 2}: this is not UTF-8.*code page.*CSV UTF-8"):
        read("val.csv", content.encode(encoding))
    for unicode in ("utf-8", "utf-16"):
        assert read("val.csv", content.encode(unicode))[-1] == (text, "1")


def test_a_transcript_in_a_code_page_is_refused():
    tone("audio/a.wav")
    write("audio/a.txt", "Привет".encode("cp1251"))
    with pytest.raises(UsageError, match=r"a\.txt, line 1: this is not UTF-8"):
        survey(Path("audio"), Columns())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("val.csv", 'text,label\none,1\n,0\n\n,\n" \t",1\ntwo,0\n'),
        ("val.tsv", "id\ttext\n1\tone\n2\n3\t\u00a0\u3000\n4\ttwo\n"),
        ("val.csv", "question,context\none,a\n,b\n,c\ntwo,d\n"),
        ("val.jsonl", '{"text": "one"}\n{"text": null}\n\n{"text": NaN, "label": 1}\n"two"\n'),
        ("val.json", '["one", "", "\\n", "two"]'),
        ("val.jsonl", '"one"\n{"messages": []}\n{"messages": [{"role": "user", "content": " "}]}\n"two"\n'),
    ],
)
def test_blank_examples_are_skipped_and_counted(name, content):
    assert [text for text, _ in read(name, content)] == ["one", "two"]
    assert line(Path(name)).startswith("Read 2 examples")
    assert line(Path(name)).endswith("2 blank examples.")


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", f"```csv\n{CLEAN}```\n", [text for text, _ in EXPECTED]),
        ("a.csv", 'Here they are:\n\n```\ntext\n"a\n```\nb"\nc\n```', ["a\n```\nb", "c"]),
        ("a.txt", "~~~\ngood\nbad\n~~~\n\n", ["good", "bad"]),
        ("a.jsonl", '```jsonl\n{"text": "good"}\n```', ["good"]),
        ("a.txt", "good\n```\nbad\n```", ["good", "```", "bad", "```"]),
    ],
)
def test_the_fence_around_pasted_examples_is_no_example(name, content, texts):
    assert [text for text, _ in read(name, content)] == texts


def test_text_after_a_tables_fence_is_refused():
    with pytest.raises(UsageError, match="line 5: text follows the fence"):
        read("a.csv", f"```csv\n{CLEAN}```\nAsk if you need more.\n")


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
        ("val.csv", 'text,label\n"two\nlines",1\na,b,0\n', "line 4: more cells"),
        ("val.csv", "text,label\n,1\n ,0\n", "only blank examples"),
        ("val.csv", 'text,label\nfine,1\n"open, so,0\nmore,1\n', "line 3: its quotes"),
        ("val.csv", "review,stars\nfine,1\n", "no column called text.*columns.text=NAME"),
        ("val.csv", "text,Text\na,b\n", "two columns"),
        ("val.csv", 'text,label\n"a, "b" c",1\nmore,1\n', "line 2: its quotes"),
        ("val.csv", "text,label\nfine,1,,,,late\n", "line 2: more cells"),
        pytest.param("val.csv", "Title\n\ntext,label\n" + '"a\nb",1\n\n' * 6000 + "a,b,1\n", "line 18004: ", id="long"),
        ("val.csv", b"PK\x03\x04", "workbook"),
        ("val.csv", "text,label\n", "holds no examples"),
        ("val.csv", "\ufeff\r\n", "is empty"),
        ("val.parquet", "", "is empty"),
        ("val.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "is a PNG file"),
        ("val.jsonl", '{"text": "a"}\n{"text": \n', "line 2: no valid JSON"),
        ("val.jsonl", '{"text": ["a"]}\n', "line 1: its text is a list"),
        ("val.jsonl", '{"review": "a"}\n', "line 1: it has no text.*only review.*columns.text"),
        ("val.jsonl", '{"messages": [{"content": "a"}]}', "line 1: a message has no role"),
        ("val.csv", "question,context,passage\na,b,c\n", "question . context or question . passage.*columns.text_pair"),
        ("val.txt", "review\tstars\nfine\t1\n", "columns.text=NAME"),
        ("val.xlsx", "x", "cannot be read"),
        ("val.parquet", "x", "cannot be read"),
        ("val.xls", "x", "is no .txt, .csv"),
    ],
)
def test_a_bad_file_is_named_with_its_line(name, content, named):
    with pytest.raises(UsageError, match=named):
        read(name, content)


@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [(records, "MAX_BYTES", 8), (examples, "MAX_EXAMPLES", 2), (cells, "MAX_CHARACTERS", 4)],
)
def test_a_file_beyond_a_limit_is_refused(monkeypatch, module, limit, value):
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(UsageError, match="the limit of"):
        read("val.txt", "one\ntwo\nthree\n")


def test_images_take_their_label_from_their_folder_and_other_files_are_passed_over():
    for name in ("cat/a.JPG", "cat/more/b.png", "loose.png", "cat/Thumbs.db", "cat/._a.JPG", ".cache/c.png"):
        write(Path("images", name), "")
    found = [(example.image.name, example.label) for example in read_examples(Path("images"))]
    assert found == [("a.JPG", "cat"), ("b.png", "cat"), ("loose.png", None)]


def line(path, **columns):
    return what_was_read(path.name, survey(path, Columns(**columns)))


@pytest.mark.parametrize(
    "names",
    [("question", "sentence"), ("Sentence1", "Sentence2"), ("query", "passage"), ("premise", "hypothesis")],
)
def test_pairs_are_found_by_their_usual_names_in_any_order(names):
    path = write("val.csv", f"idx,{names[1]},label,{names[0]}\n7,second,1,first\n")
    assert [(example.text, example.pair, example.label) for example in read_examples(path)] == [
        ("first", "second", "1")
    ]
    assert line(path) == (
        f"Read 1 example from val.csv: {' + '.join(names).lower()}, all labelled by label; 11 to 11 characters "
        "(median 11). Left out: the column idx."
    )


def test_any_columns_can_be_named_or_turned_off():
    path = write("val.csv", "Title\nLeft Side,right,category,label,joy,anger\na,b,c,d,1,0\n")

    def found(**columns):
        [example] = read_examples(path, Columns(text="left side", **columns))
        return example.pair, example.label

    assert found(text_pair="RIGHT", label="category") == ("b", "c")
    assert [found(), found(label="none"), found(label="joy+anger")] == [(None, "d"), (None, None), (None, '["joy"]')]
    assert line(path, text="right").endswith("the columns left_side, category, joy, anger; 1 line above the header.")
    with pytest.raises(UsageError, match=r"columns\.label=kind: .* Choose from left_side, right"):
        found(label="kind")


@pytest.mark.parametrize(("name", "mark"), [("val.tsv", "\t"), ("val.csv", ";"), ("val.txt", "\t")])
def test_quotes_that_enclose_no_cell_are_part_of_the_text(name, mark):
    rows = [('"open' if number % 7 == 0 else f'he said "{number}"', "1") for number in range(40)]
    assert read(name, "\n".join(map(mark.join, [("sentence", "label"), *rows]))) == rows


def test_stray_quotes_that_happen_to_pair_up_lose_no_row():
    rows = [('"open', "1"), ("plain", "0"), ('shut"', "1")]
    assert read("val.tsv", "\n".join(map("\t".join, [("text", "label"), *rows]))) == rows


def test_excels_unicode_text_is_a_table_and_prose_is_not():
    assert read("val.txt", 'Text\tLabel\r\n"good, really"\t1\r\ncafé; dull\t0\r\n'.encode("utf-16")) == EXPECTED
    assert read("val.txt", "one\nquestion, really\ntext\n") == [
        ("one", None),
        ("question, really", None),
        ("text", None),
    ]


def test_parquet_excel_and_a_json_list_read_like_a_table():
    frame = pandas.DataFrame([(text, int(label)) for text, label in EXPECTED], columns=["Text", "label"])
    frame.to_parquet("val.parquet")
    frame.to_json("val.json", orient="records", indent=1)
    with pandas.ExcelWriter("val.xlsx") as book:
        pandas.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    for name in ("val.parquet", "val.json", "val.xlsx"):
        assert [(example.text, example.label) for example in read_examples(Path(name))] == EXPECTED
    assert line(Path("val.xlsx")).endswith("Left out: 2 lines above the header; the sheet About.")


def test_chats_are_read_in_their_usual_forms():
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
    shared = [{"from": "system", "value": "Be brief."}, {"from": "human", "value": "Why?"}]
    parts = [chat[0], {"role": "user", "content": [{"type": "text", "text": "Why?"}]}]
    lines = [{"messages": chat}, {"conversations": shared}, {"prompt": parts}, chat]
    write("val.jsonl", "\n".join(map(json.dumps, lines)))
    pandas.DataFrame({"messages": [chat] * 4}).to_parquet("val.parquet")
    pandas.DataFrame({"messages": [json.dumps(chat)] * 4}).to_csv("val.csv")
    for name in ("val.jsonl", "val.parquet", "val.csv"):
        assert [example.messages for example in read_examples(Path(name))] == [chat] * 4


def test_transcripts_lie_beside_the_audio_or_in_a_list_or_a_table():
    for name in ("a.wav", "deep/b-1.flac", "c.WAV"):
        tone(f"audio/{name}")
    write("audio/a.txt", "\ufeffFirst one\r\n")
    write("audio/deep/b.trans.txt", "b-1 SECOND ONE\n")
    write("audio/cover.png", "")
    assert [example.text for example in read_examples(Path("audio"))] == ["First one", None, "SECOND ONE"]
    assert line(Path("audio")).endswith("0.500 to 0.500 seconds (median 0.500). Left out: cover.png.")
    before = examples_fingerprint(Path("audio"), Columns())
    write("audio/a.txt", "Another")
    assert examples_fingerprint(Path("audio"), Columns()) != before
    table = write("audio/metadata.csv", "file_name,transcription\nc.WAV,Third\n")
    for path in (Path("audio"), table):
        assert [(example.audio, example.text) for example in read_examples(path)] == [(Path("audio/c.WAV"), "Third")]
    before = examples_fingerprint(table, Columns())
    tone("audio/c.WAV", hertz=880)
    assert examples_fingerprint(table, Columns()) != before


def test_audio_that_cannot_be_read_is_refused_at_once():
    with pytest.raises(UsageError, match=r"a\.wav cannot be read as audio"):
        survey(write("audio/a.wav", "not audio").parent, Columns())


TEXTS = (
    st.text(st.characters(exclude_categories=("Cs",), exclude_characters="\0\r"), min_size=1)
    .map(str.strip)
    .filter(bool)
)


@given(st.lists(st.tuples(TEXTS, st.integers(0, 9).map(str)), min_size=1), st.sampled_from(",;\t"))
def test_whatever_a_csv_or_json_writer_writes_reads_back(rows, delimiter):
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("text", "label"), *rows])
    # A TSV whose every line looks like a row is read line by line, and a text may not repeat the header.
    assume(not any({"\t", "\n"} <= set(text) or "text" in text.lower() for text, _ in rows))
    assert read("val.csv", table.getvalue()) == rows
    assert read("val.jsonl", "\n".join(json.dumps({"text": text, "label": label}) for text, label in rows)) == rows


@given(st.binary(), st.sampled_from(["val.csv", "val.jsonl", "val.txt", "val.json", "val.parquet", "val.xlsx"]))
def test_any_bytes_are_read_or_refused(content, name):
    try:
        assert all(text for text, _ in read(name, b"text,label\n" * (name == "val.csv") + content))
    except UsageError as error:
        assert name in str(error)
