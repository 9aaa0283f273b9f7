"""Users' files as text, whatever saved them."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from runner.errors import UsageError
from runner.models.data.text import read_text
from tests.support.running import write

WINDOWS_1252 = bytes(range(32, 256)).decode("cp1252", "ignore")


def read(content):
    return read_text(write("a.txt", content), 2**20, "Shorten it.")


@given(
    st.text(st.characters(exclude_categories=("Cs",), exclude_characters="\0\r\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
@example("ªµ¶§", "utf-8")
@example("\x1b\x01é", "utf-8")
@example("# coding: cp1252\né", "utf-8")
def test_unicode_reads_back_however_short_or_odd(text, encoding):
    assert read(text.encode(encoding)) == text


@given(st.text(WINDOWS_1252))
def test_windows_1252_reads_back(text):
    assert read(f"café {text}".encode("cp1252")) == f"café {text}"


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"caf\x81", "Save it as UTF-8"),
        (b"one\r\nt\0wo", "line 2: a zero byte"),
        ("one".encode("utf-16")[:-1], "Save the file as UTF-8"),
    ],
)
def test_what_is_no_text_is_refused(content, named):
    with pytest.raises(UsageError, match=named):
        read(content)
