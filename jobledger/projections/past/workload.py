"""Reading the recorded attempts, for a what-if."""

from collections.abc import Iterator

from msgspec import json

from jobledger.domain.job import events
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import STREAM_PREFIX, job_id
from jobledger.domain.simulation.sizing import Shift
from jobledger.domain.simulation.workload import Record, Workload, freed_at, gather
from jobledger.domain.worker import WORKER_PREFIX, WorkerJoined
from jobledger.projections import listing
from jobledger.store import log
from jobledger.store.database import Database

_STREAMS = 2000
_decoder = json.Decoder(list[Record])
#: A row for each range of numbers, so that none is too large for the server.
_RECORDS = """
SELECT json_agg(json_build_array(
    number, element, run.attempt, has_started, run.submitted_at,
    CASE WHEN run.source IS NULL THEN ready_at END, began_at,
    coalesce(counted_until, greatest(began_at,
        (SELECT seen_at FROM jobledger.leases WHERE worker = run.worker))),
    run.ended_at IS NOT NULL, run.site, run.owner, run."group", run.project, needs, cpus::bigint,
    gpus::bigint) ORDER BY number, element, run.attempt)::text
FROM (SELECT * FROM jobledger.attempts WHERE {}) run JOIN jobledger.jobs USING (number, element)
GROUP BY number >> 14 ORDER BY number >> 14
"""


def read(database: Database, wanted: JobFilter) -> Workload:
    where, values = listing.matching(wanted)
    chunks = database.rows(_RECORDS.format(where), values)
    records = [record for (chunk,) in chunks for record in _decoder.decode(chunk)]
    return gather(records, dict(_freed(database, records)))


def _freed(
    database: Database, records: list[Record]
) -> Iterator[tuple[tuple[int, int], list[int]]]:
    """Only the log says when a job that was held, blocked or retried became eligible."""
    query = "SELECT DISTINCT originator_id FROM jobledger.ledger_events WHERE topic = ANY(%s)"
    kept_back = {
        name for (name,) in database.rows(query, [[events.Held.TYPE, events.Blocked.TYPE]])
    }
    keys = {
        name: (each.number, each.element)
        for each in records
        if each.has_started and (kept_back or each.attempt > 1)
        for name in [STREAM_PREFIX + job_id(each.number, each.element)]
        if name in kept_back or each.attempt > 1
    }
    names = list(keys)
    for start in range(0, len(names), _STREAMS):
        for name, stream in log.read_named(database, names[start : start + _STREAMS]).items():
            yield keys[name], freed_at(event.fact for event in stream)


def shifts(database: Database) -> list[Shift]:
    return [
        Shift(
            joined.site,
            joined.capacity,
            first.fact.occurred_at,
            later[-1].fact.occurred_at if later else None,
        )
        for first, *later in log.read_streams(database, WORKER_PREFIX)
        if isinstance(joined := first.fact.data, WorkerJoined)
    ]
