"""Usage as the Python API takes and gives it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Any, Self

from msgspec import Struct, structs

from jobledger.adapters.client.times import Time, to_datetime
from jobledger.domain import periods
from jobledger.domain.errors import BadInput
from jobledger.engine.past.messages import Usage


class GapInfo(Struct, frozen=True):
    """A time between a site's imported records, of which the ledger has heard nothing."""

    site: str
    since: datetime
    until: datetime


class UsageInfo(Struct, frozen=True):
    #: Each has the keys asked for, and then the figures.
    rows: list[dict[str, Any]]
    gaps: list[GapInfo]
    timezone: str

    @classmethod
    def of(cls, usage: Usage, by: Sequence[str], timezone: str) -> Self:
        return cls(
            [dict(zip(by, key, strict=True)) | structs.asdict(sums) for key, sums in usage.groups],
            [GapInfo(g.site, to_datetime(g.since), to_datetime(g.until)) for g in usage.gaps],
            timezone,
        )


def local_zone() -> str:
    """This machine's zone by its name, since the ledger may be answering from another."""
    name = os.environ.get("TZ", "").removeprefix(":") or os.path.realpath("/etc/localtime")
    with suppress(BadInput):
        return periods.zone(name.rpartition("zoneinfo/")[2]).key
    return "UTC"


def in_zone(value: Time, zone: tzinfo) -> Time:
    """A time that names no zone of its own is in this one."""
    try:
        moment = (
            value if isinstance(value, datetime) else datetime.fromisoformat(str(value).strip())
        )
    except ValueError:
        return value
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)
