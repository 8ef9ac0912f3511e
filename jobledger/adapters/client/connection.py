"""What every part of the Python API stands on: the port, and reading what users type."""

from typing import TYPE_CHECKING, Self, Unpack

from jobledger.adapters.client.filters import Filters, job_filter
from jobledger.adapters.client.times import Time, parse_time
from jobledger.domain.event import Cut
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import parse_id

if TYPE_CHECKING:
    from jobledger.engine.port import Port

Id = str | int


class Connection:
    def __init__(self, port: "Port", home: str) -> None:
        self.port = port
        self._home = home

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.port.close()

    def resolve(self, id: Id) -> str:
        """The ledger's id for one that somebody typed, which may be a scheduler's: `SITE:4711`."""
        site, is_native, native_id = str(id).strip().partition(":")
        return self.port.resolve(site, native_id) if is_native else parse_id(id)

    def filter(self, **filters: Unpack[Filters]) -> JobFilter:
        return job_filter(filters, self.port.now)

    def cut(
        self, as_of: Time | None = None, known_at: Time | None = None, position: int | None = None
    ) -> Cut:
        return Cut(self._time(as_of), self._time(known_at), position)

    def _time(self, value: Time | None) -> int | None:
        return None if value is None else parse_time(value, self.port.now)
