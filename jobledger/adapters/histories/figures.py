"""Numbers from a record, within the bounds of what the ledger stores."""

from jobledger.domain.errors import BadInput
from jobledger.domain.quantities import SECOND

#: The year 2242, in seconds.
_LATEST = 1 << 33


def whole(text: str, what: str) -> int:
    if not (text.isdigit() and text.isascii() and len(text) < 21):
        raise BadInput(f"{what} should be a whole number, and is {text[:40]!r}")
    return int(text)


def moment(seconds: float) -> int:
    """The ledger's time, from seconds since the epoch."""
    if not 0 <= seconds < _LATEST:
        raise BadInput("it has a time before 1970, or centuries ahead")
    return round(seconds * SECOND)


def count(number: int | None) -> int | None:
    """Schedulers write "not set" as a negative number, or as one near the top of its type."""
    return number if number is not None and 0 <= number < 1 << 31 else None


def size(number: int | None) -> int | None:
    return number if number is not None and 0 <= number < 1 << 60 else None


def span(seconds: float | None) -> float | None:
    """Always a float, so that equal spans are stored alike."""
    return float(seconds) if seconds is not None and 0 <= seconds < 1 << 44 else None
