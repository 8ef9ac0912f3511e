"""Checking an export's records as they pass. It needs no database."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jobledger.domain.errors import Refused
from jobledger.domain.merkle import BLOCK, Stored
from jobledger.engine.proof import messages as m
from jobledger.engine.proof.files import FileCheck
from jobledger.engine.proof.tree import Tree


class BadRecord(Exception):
    """Raised by a source of records in place of the next one."""


class Events(NamedTuple):
    """A block of the log, with its hashes."""

    rows: list[Stored]
    leaves: list[bytes]
    root: bytes


class Inspection:
    def __init__(self, checkpoints: Sequence[m.TreeHead] = ()) -> None:
        self.header: m.Header | None = None
        self.end: m.End | None = None
        self._tree, self._files = Tree(checkpoints), FileCheck()
        self._findings: list[m.Finding] = []
        self._pending: list[Stored] = []
        #: The number of the record that is being read, from 1.
        self._number = 1
        self._is_past_events = False

    def read(self, records: Iterable[m.Record]) -> Iterator[Events | m.Row]:
        """What the export holds, as far as its first bad record."""
        try:
            for record in records:
                yield from self._take(record)
                self._number += 1
            if not self.end:
                raise BadRecord("it is missing: the export is cut short")
        except BadRecord as bad:
            yield from self._flush()
            # A bad record among the events stands where the next one should.
            position = None if self._is_past_events or not self.header else self._tree.size + 1
            self._findings.append(m.Finding("export", str(bad), position, record=self._number))

    def verdict(self) -> m.Verdict:
        # The last file of an export that breaks off is no fault of its own.
        damaged = [] if self._findings else self._files.finish()
        return self._tree.verdict(self._findings + damaged, 0, self._files.count)

    def _take(self, record: m.Record) -> Iterator[Events | m.Row]:
        if self.end:
            raise BadRecord("it follows the end of the export")
        if isinstance(record, m.Header) != (self._number == 1):
            raise BadRecord("an export has one header, and begins with it")
        if isinstance(record, m.EventRecord):
            self._take_event(record)
            if len(self._pending) == BLOCK:
                yield from self._flush()
        elif isinstance(record, m.Header):
            if record.format != m.FORMAT:
                raise Refused(f"this export has format {record.format}: upgrade Jobledger")
            self.header = record
        else:
            self._is_past_events = True
            yield from self._flush()
            if isinstance(record, m.End):
                self._take_end(record)
                return
            if isinstance(record, m.Chunk):
                self._files.add(record.digest, record.chunk, record.data, self._number)
            yield record

    def _take_event(self, event: m.EventRecord) -> None:
        due = self._tree.size + len(self._pending) + 1
        if self._is_past_events or event.position != due:
            raise BadRecord(f"the event with position {event.position} is out of place")
        names = event.stream + event.type
        # The append would take `job--1` for a new job, and give it a number.
        is_unfit = "\n" in names or "\0" in names or names.startswith("job--")
        if is_unfit or not 0 < event.version < 1 << 31:
            raise BadRecord("no event can have that stream, version and type")
        self._pending.append((due, event.stream, event.version, event.type, event.state.encode()))

    def _take_end(self, end: m.End) -> None:
        tree = self._tree
        found = tree.ledger, tree.size, tree.root(), self._files.count
        if (end.ledger, end.events, end.root, end.files) != found:
            raise BadRecord("the export does not have the root and the counts that its end gives")
        self.end = end

    def _flush(self) -> Iterator[Events]:
        rows, self._pending = self._pending, []
        if rows:
            yield Events(rows, *self._tree.add(rows))


def inspect(records: Iterable[m.Record], checkpoints: Sequence[m.TreeHead]) -> m.Verdict:
    inspection = Inspection(checkpoints)
    for _ in inspection.read(records):
        pass
    return inspection.verdict()
