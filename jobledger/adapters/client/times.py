"""Times as people type them, and as the API gives them."""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import TypedDict

from jobledger.domain.errors import BadInput
from jobledger.domain.quantities import SECOND, parse_duration

#: A datetime or a date, also as text, `now`, `2h ago` or `in 2h`. With no zone it is local.
Time = datetime | date | str


class Past(TypedDict, total=False):
    """A view of the past. These can be combined."""

    #: What had happened by then, given all that is known now.
    as_of: Time | None
    #: What the ledger had recorded by then.
    known_at: Time | None
    #: The log up to this position.
    position: int | None


_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)
_LATEST = (datetime(9999, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND


def parse_time(value: Time, now: Callable[[], int]) -> int:
    try:
        if isinstance(value, datetime):
            return _microseconds(value)
        text = str(value).strip().lower()
        if text == "now":
            return now()
        if text.endswith(" ago"):
            return max(now() - round(parse_duration(text[:-4]) * SECOND), 0)
        if text.startswith("in "):
            return min(now() + round(parse_duration(text[3:]) * SECOND), _LATEST)
        return _microseconds(datetime.fromisoformat(text.upper().replace(" UTC", "Z")))
    except (ValueError, OverflowError):
        raise BadInput(
            f"{value!r} is not a time: write 2027-03-01, 2027-03-01T14:30, '2h ago' or 'in 2h'"
        ) from None


def to_datetime(at: int) -> datetime:
    return _EPOCH + timedelta(0, 0, at)


def datetime_or_none(at: int | None) -> datetime | None:
    return None if at is None else to_datetime(at)


def to_seconds(span: str | timedelta) -> float:
    return span.total_seconds() if isinstance(span, timedelta) else float(parse_duration(span))


def _microseconds(moment: datetime) -> int:
    return min((moment.astimezone(UTC) - _EPOCH) // _MICROSECOND, _LATEST)
