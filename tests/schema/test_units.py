import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.schema.units import MIB, parse_ids, parse_minutes, parse_size


@pytest.mark.parametrize(("text", "mib"), [("512", 512), ("8GiB", 8192), ("8 gb", 8192), ("1.5G", 1536), ("2048k", 2)])
def test_sizes_are_binary(text, mib):
    assert parse_size(text) == mib * MIB


@pytest.mark.parametrize(
    ("text", "minutes"), [("90", 90), ("1:30", 2), ("1:30:00", 90), ("1-0", 1440), ("1-2:30", 1590), ("0-0:0:1", 1)]
)
def test_times_mean_what_they_mean_to_slurm(text, minutes):
    assert parse_minutes(text) == minutes


@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 8)), min_size=1))
def test_ranges_of_cores_are_their_union(spans):
    text = ",".join(f"{first}-{first + extra}" if extra else str(first) for first, extra in spans)
    expected = sorted({core for first, extra in spans for core in range(first, first + extra + 1)})
    assert parse_ids(text) == parse_ids(expected) == expected


@pytest.mark.parametrize("text", ["", "3-1", "-1", "a", "0-99999999", "1.5"])
def test_other_core_lists_are_refused(text):
    with pytest.raises(ValueError, match="such as"):
        parse_ids(text)


@given(st.text("0123456789-:,. gGiBk²", max_size=12), st.sampled_from([parse_ids, parse_minutes, parse_size]))
def test_a_parser_gives_something_usable_or_a_remedy(text, parse):
    try:
        assert parse(text)
    except ValueError as error:
        assert str(error).startswith("give")
