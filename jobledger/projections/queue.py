"""The `jobs` projection as matching and rescue read it. No query scans jobs that cannot run."""

from collections.abc import Sequence

from jobledger.domain.job.state import Job
from jobledger.projections import jobs
from jobledger.store.database import Database

_QUEUED = """jobledger.jobs WHERE state = 'waiting'
    AND CASE WHEN source IS NULL THEN coalesce(unmet, array_size, 0) ELSE -1 END = 0"""
_ORDER = "ORDER BY shape, ready_at, number, element"
_ACTIVE = "jobledger.jobs WHERE state IN ('matched', 'running', 'stalled') AND worker IS NOT NULL"

_HEADS = f"""
WITH RECURSIVE head AS (
    (SELECT * FROM {_QUEUED} {_ORDER} LIMIT 1) UNION ALL
    SELECT next.* FROM head, LATERAL (
        SELECT * FROM {_QUEUED} AND shape > head.shape {_ORDER} LIMIT 1) next)
SELECT json_agg(head) FROM head
""".encode()
_NEXT = f"""
SELECT json_agg(job) FROM (
    SELECT * FROM {_QUEUED} AND shape = $1 AND ready_at <= $2
    AND (ready_at, number, element) >= ($3, $4, $5) AND ($6::bigint[] IS NULL OR number = ANY($6))
    {_ORDER} LIMIT (SELECT $7::integer)) job
""".encode()


def heads(database: Database, only: Sequence[int] | None = None) -> list[Job]:
    """The first job in the queue of each shape, whether or not its time has come."""
    if only is None:
        return jobs.decode(database.call(_HEADS)[0])
    query = f"""SELECT first.* FROM unnest(%s::bigint[]) wanted, LATERAL (
                    SELECT * FROM jobledger.jobs WHERE number = wanted AND state || '' = 'waiting'
                    AND unmet IS NULL AND array_size IS NULL AND source IS NULL
                    ORDER BY ready_at, element LIMIT 1) first {_ORDER}"""
    firsts = jobs.select(database, query, [list(only)])
    return list({job.shape: job for job in reversed(firsts)}.values())


def ready(
    database: Database, head: Job, now: int, limit: int, only: Sequence[int] | None
) -> list[Job]:
    """`head` and the jobs behind it whose time has come."""
    place = (b"%d" % n for n in (head.shape, now, head.ready_at, head.number, head.element))
    numbers = None if only is None else b"{%b}" % jobs.encode(only)[1:-1]
    return jobs.decode(database.call(_NEXT, *place, numbers, b"%d" % limit)[0])


def ahead_of(database: Database, job: Job) -> int:
    query = f"""SELECT count(*) FROM {_QUEUED} AND shape = %s
                AND (ready_at, number, element) < (%s, %s, %s)"""
    return int(database.value(query, [job.shape, job.ready_at, job.number, job.element]))


def held_by(database: Database, workers: Sequence[str]) -> list[Job]:
    return jobs.select(database, f"SELECT * FROM {_ACTIVE} AND worker = ANY(%s)", [list(workers)])


def holders(database: Database) -> list[str]:
    return [worker for (worker,) in database.rows(f"SELECT DISTINCT worker FROM {_ACTIVE}")]


def active_elements(database: Database, number: int) -> int:
    return int(database.value(f"SELECT count(*) FROM {_ACTIVE} AND number = %s", [number]))
