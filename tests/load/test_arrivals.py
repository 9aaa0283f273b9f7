import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.errors import UsageError
from runner.models.data.arrivals import read_arrivals
from tests.support.running import write


@pytest.mark.parametrize(
    "text",
    [
        "0\n0.5\n2",
        "\ufeff# Monday\r\n\r\n102\r\n100\r\n100.5\r\n",
        "Traffic of Monday\n\nUser;Time\nann;1,0\n;\nbob;1,5\neve;3,0\n",
        "path,Timestamp (ms)\n/a,1700000000000\n/b,1700000000500\n/c,1700000002000\n",
        "2026-01-31T23:59:59Z\n2026-02-01T00:59:59.5+01:00\n2026-02-01 00:00:01\n",
        "time\n12:00:00\n12:00:00.5\n12:00:02\n".encode("utf-16"),
    ],
)
def test_times_read_alike_however_they_were_saved(text):
    assert read_arrivals(write("times.csv", text)) == [0, 0.5, 2]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "fewer than two"),
        ("0\n1\nsoon\n", "line 3: 'soon' is no time"),
        ("0\n1\nnan\n", "line 3"),
        ("user,path\nann,/a\n", "a column called time"),
        ("time,user\n1,ann\n,bob\n2,eve\n", "line 3"),
        ("1700000000000\n1700000000500\n", "time_ms"),
        ("time\n46053.5\n46053.50002\n", "count in days"),
    ],
)
def test_a_file_that_holds_no_times_names_the_cause(text, words):
    with pytest.raises(UsageError, match=words):
        read_arrivals(write("times.csv", text))


@given(st.lists(st.integers(0, 80_000_000), min_size=2, max_size=20), st.sampled_from(["\n", "\r\n", "\n\n"]))
def test_any_times_come_back_in_order_from_the_first(milliseconds, end):
    file = write(f"{hash((*milliseconds, end))}.csv", end.join(["time_ms", *map(str, milliseconds)]))
    assert read_arrivals(file) == pytest.approx([(moment - min(milliseconds)) / 1e3 for moment in sorted(milliseconds)])
