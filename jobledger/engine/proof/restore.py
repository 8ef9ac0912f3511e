"""Making a ledger from an export, in the transaction that makes its tables."""

from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from typing import Any

from jobledger.domain.errors import Refused
from jobledger.domain.worker import WORKER_PREFIX, WorkerJoined, WorkerLeft
from jobledger.engine.proof import messages as m
from jobledger.engine.proof import tables
from jobledger.engine.proof.hashing import block_of
from jobledger.engine.proof.inspection import Events, Inspection
from jobledger.engine.proof.streams import Streams
from jobledger.projections import (
    catalogue,
    consumption,
    dependencies,
    dispatches,
    jobs,
)
from jobledger.store import hashes, leases, log, snapshot
from jobledger.store.database import Database

#: Blocks of events, or rows of up to a megabyte, in one statement.
_BATCH = 16


def restore(database: Database, records: Iterable[m.Record]) -> m.End:
    inspection = Inspection()

    def fill() -> None:
        snapshot.allow_pauses(database)
        _load(database, inspection.read(records))
        _refuse(inspection.verdict().findings)
        _project(database)
        assert inspection.header
        _lease(database, min(inspection.header.at, database.now()))

    if not database.is_set_up:
        database.set_up(fill)
    if inspection.end is None:
        raise Refused(
            "there is a ledger here already, and a log is never replaced: restore with a "
            "JOBLEDGER_HOME that no command has used, or with --db naming an empty database"
        )
    return inspection.end


def _load(database: Database, contents: Iterable[Any]) -> None:
    for kind, items in groupby(contents, type):
        while batch := list(islice(items, _BATCH)):
            (_append if kind is Events else tables.write)(database, batch)


def _append(database: Database, blocks: Sequence[Events]) -> None:
    rows = [row for block in blocks for row in block.rows]
    _, streams, versions, types, states = map(list, zip(*rows, strict=True))
    log.append_untouched(database, streams, versions, types, states)
    hashes.extend(database, [block_of(b.rows[0][0] - 1, b.leaves, b.root) for b in blocks])


def _project(database: Database) -> None:
    streams = Streams(database)
    for chunk in streams.folded():
        jobs.save(database, [job for job, _ in chunk])
        dependencies.add(database, [edge for _, edges in chunk for edge in edges])
    consumption.add(database, streams.fold.consumption.totals)
    # A file that the first ledger had lost is no reason to lose the rest. `verify` names it.
    _refuse([finding for finding in streams.findings if finding.check != "files"])
    for rows in dispatches.wrong(database):
        dispatches.save(database, rows)
    for table in catalogue.TABLES:
        for states in table.folded(database):
            table.save(database, states.values())


def _lease(database: Database, seen_at: int) -> None:
    """Workers that had not left get leases that lapse, so that their attempts are rescued.

    Ending those attempts here would add events, and the root would not be the export's.
    """
    for stream in log.read_streams(database, WORKER_PREFIX):
        joined = stream[0].fact.data
        has_left = any(isinstance(event.fact.data, WorkerLeft) for event in stream)
        if isinstance(joined, WorkerJoined) and not has_left:
            leases.grant(database, stream[0].stream, joined, seen_at)


def _refuse(findings: Sequence[m.Finding]) -> None:
    if findings:
        raise Refused(f"nothing was restored, since the export is damaged: {findings[0]}")
