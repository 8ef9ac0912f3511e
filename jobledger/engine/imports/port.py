"""The part of the ledger's port that takes in other schedulers' history."""

from typing import Protocol

from msgspec import Struct

from jobledger.domain.imports import ImportFinished, ImportStarted
from jobledger.domain.job.records import Record
from jobledger.domain.site.events import Dialect, Node


class Delivery(Struct):
    """Some of one file's records, which are stored all or not at all."""

    #: The import's name. It enters the log with the first record that says something new,
    #: or else at the end, unless it `is_repeat`.
    id: str
    source: ImportStarted
    records: list[Record]
    nodes: list[Node] = []
    dialect: Dialect | None = None
    #: Set on the file's last delivery.
    finished: ImportFinished | None = None
    #: From a watch: what a snapshot says is stored only if it changes how a job stands.
    only_news: bool = False
    #: An import that stands read the very same content.
    is_repeat: bool = False


class Stored(Struct, frozen=True):
    events: int
    #: Records that said nothing new.
    duplicates: int
    #: The import is in the log.
    has_begun: bool
    #: The text of a `Repeats`, to be given back with the file's last delivery.
    repeats: str = ""


class Import(Struct, frozen=True):
    id: str
    site: str
    file: str
    format: str
    actor: str
    started_at: int
    #: `unfinished`, `finished` or `retracted`.
    state: str
    records: int | None
    #: Of its file's content. With none, the ledger knows only what it added.
    sha256: str | None = None


class ImportsPort(Protocol):
    def deliver(self, delivery: Delivery) -> Stored: ...
    def listing(self) -> list[Import]: ...

    def retract(self, id: str, reason: str | None) -> int:
        """Void what only this import reported, and count the jobs that this changed."""
