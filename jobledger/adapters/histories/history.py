"""What a reader of another scheduler's history gives."""

from collections.abc import Iterator
from datetime import tzinfo
from typing import NamedTuple

from msgspec import Struct

from jobledger.domain.job.records import Record
from jobledger.domain.site.events import Dialect, Node


class Options(NamedTuple):
    #: For times that carry no zone.
    timezone: tzinfo | None = None
    #: The fields of `sacct` output that has no header.
    columns: tuple[str, ...] | None = None
    #: For records that do not show their own.
    dialect: Dialect | None = None


class Rejected(Struct, frozen=True):
    """A record that cannot be read. The rest of the file goes on."""

    line: int
    message: str


class Detected(Struct, frozen=True):
    """Given once, when the records show which PBS wrote them."""

    dialect: Dialect


#: A record that is readable but says nothing about a job has no facts.
Item = Record | Node | Rejected | Detected


class History(NamedTuple):
    format: str
    items: Iterator[Item]
