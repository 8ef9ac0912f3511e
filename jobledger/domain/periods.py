"""Days and months in a time zone, whose days are not all 24 hours long."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from jobledger.domain.errors import BadInput
from jobledger.domain.quantities import SECOND

DAY = 86400 * SECOND


def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise BadInput(
            f"{name!r} is not a time zone: write one such as UTC or Europe/Brussels"
        ) from None


def starts(since: int, until: int, zone: ZoneInfo, monthly: bool) -> dict[int, str]:
    """When each day or month in a period begins, with that date. The first begins at `since`."""
    day, at = datetime.fromtimestamp(since // SECOND, zone).date(), since
    found = {}
    while at < until:
        found[at] = day.isoformat()
        day = (day.replace(day=28) + timedelta(4)).replace(day=1) if monthly else day + timedelta(1)
        at = max(at, int(datetime.combine(day, time(), zone).timestamp()) * SECOND)
    return found
