import pytest

from jobledger.domain.errors import BadInput
from jobledger.domain.quantities import format_duration, format_size, parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("0b", 0),
        ("1k", 1024),
        ("4gb", 4 << 30),
        (" 4 GiB", 4 << 30),
        ("1.5m", 3 << 19),
        ("0.1k", 103),
    ],
)
def test_sizes_are_powers_of_1024_rounded_up(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("45s", 45), ("0.5s", 0.5), ("1h 30M", 5400), ("1:30:00", 5400), ("2-00:00:01", 172801)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("parse", [parse_size, parse_duration])
@pytest.mark.parametrize("text", ["", "90", "-1m", "1e3m", "5x", "05:00", "1:60:00", "1m 30", "m"])
def test_a_bare_or_malformed_quantity_is_refused(parse, text):
    with pytest.raises(BadInput, match="unit"):
        parse(text)


@pytest.mark.parametrize(
    ("size", "text"), [(0, "0 B"), (1023, "1023 B"), (1536, "1.5 KiB"), (4 << 40, "4 TiB")]
)
def test_sizes_are_printed_for_people(size, text):
    assert format_size(size) == text


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.25, "0.25s"), (61, "1m01s"), (3599.9, "1h00m"), (90000, "1d01h")]
)
def test_durations_are_printed_in_their_two_largest_units(seconds, text):
    assert format_duration(seconds) == text
