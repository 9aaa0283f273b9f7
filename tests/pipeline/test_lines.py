import io
import json

from hypothesis import given
from hypothesis import strategies as st

from runner.pipeline import lines
from runner.pipeline.records import InputError


def read(content):
    return [line for burst in lines.read_bursts(io.BytesIO(content)) for line in burst]


@given(st.lists(st.text()), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["utf-8", "utf-8-sig"]), st.booleans())
def test_any_text_comes_back_however_the_file_was_saved(texts, ending, encoding, escaped):
    records = [{"text": text} for text in texts]
    content = ending.join(json.dumps(record, ensure_ascii=escaped) for record in records)
    assert read(content.encode(encoding)) == list(enumerate(records, 1))


@given(st.binary().filter(lambda line: b"\n" not in line))
def test_no_line_costs_the_next_one_its_number_or_its_record(line):
    assert read(line + b'\n{"text": "a"}')[-1] == (2, {"text": "a"})


def test_each_kind_of_bad_line_has_its_cause(monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 40)
    bad = [b'{"text": "caf\xe9"}', b'{"text": "a", "text": "b"}', b'"' + b"a" * 200 + b'"', b'{"text": ', b"{}"]
    *errors, last = read(b"\n".join(bad))
    assert all(isinstance(error, InputError) for _, error in errors)
    for (_, error), cause in zip(
        errors, ["not UTF-8", "a field twice", "longer than the limit", "not JSON"], strict=True
    ):
        assert cause in str(error)
    assert last == (5, {})
    [(_, error)] = read(b"{}\r{}\r")
    assert "bare CR" in str(error)
