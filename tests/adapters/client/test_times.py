from datetime import UTC, datetime

import pytest

from jobledger import BadInput
from jobledger.adapters.client.times import parse_time, to_datetime

NOON = datetime(2027, 3, 1, 12, tzinfo=UTC)


def read(text):
    return to_datetime(parse_time(text, lambda: int(NOON.timestamp()) * 1_000_000))


@pytest.mark.parametrize(
    ("text", "hour"),
    [
        ("now", 12),
        ("2h ago", 10),
        ("in 120m", 14),
        ("2027-03-01T09:00Z", 9),
        ("2027-03-01 09:00:00 UTC", 9),
        ("2027-03-01T09:00+02:00", 7),
    ],
)
def test_a_time_is_a_timestamp_or_relative_to_now(text, hour):
    assert read(text) == NOON.replace(hour=hour)


def test_a_date_is_local_midnight():
    assert read("2027-03-01").astimezone().isoformat().startswith("2027-03-01T00:00:00")


@pytest.mark.parametrize("text", ["", "2h", "2 ago", "01/03/2027", "2027-02-30"])
def test_anything_else_is_refused_with_examples(text):
    with pytest.raises(BadInput, match="2h ago"):
        read(text)
