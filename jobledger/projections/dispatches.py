"""The `dispatches` projection: the ids that schedulers gave to the attempts that we sent them."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from msgspec import json

from jobledger.domain.event import Fact
from jobledger.domain.job.events import Dispatched
from jobledger.domain.job.ids import STREAM_PREFIX
from jobledger.store import log
from jobledger.store.database import Database

_ROWS = """(SELECT row ->> 0 AS job, (row ->> 1)::integer AS attempt, row ->> 2 AS site,
                   row ->> 3 AS native_id, (row ->> 4)::bigint AS at
            FROM json_array_elements(%s::json) row) given"""


class Dispatch(NamedTuple):
    job: str
    attempt: int
    site: str
    native_id: str
    at: int


def of(job: str, fact: Fact) -> Dispatch:
    assert isinstance(fact.data, Dispatched)
    return Dispatch(job, fact.attempt or 0, fact.data.site, fact.data.native_id, fact.occurred_at)


def save(database: Database, rows: Collection[Dispatch]) -> None:
    database.rows(
        f"""INSERT INTO jobledger.dispatches SELECT * FROM {_ROWS} ON CONFLICT (job, attempt) DO
            UPDATE SET site = excluded.site, native_id = excluded.native_id, at = excluded.at""",
        [json.encode(list(rows)).decode()],
    )


def find(database: Database, site: str, native_ids: Collection[str]) -> list[Dispatch]:
    """A scheduler reuses its ids, so one may have several."""
    query = "SELECT * FROM jobledger.dispatches WHERE site = %s AND native_id = ANY(%s) ORDER BY at"
    return [Dispatch(*row) for row in database.rows(query, [site, list(native_ids)])]


def wrong(database: Database) -> Iterator[list[Dispatch]]:
    """A page of the log at a time: the rows that the table lacks, or has otherwise."""
    position, head = 0, log.head(database)
    while page := log.read_after(database, position, head, [Dispatched.TYPE]):
        rows = [of(event.stream.removeprefix(STREAM_PREFIX), event.fact) for event in page]
        query = f"""SELECT * FROM {_ROWS} WHERE NOT EXISTS (SELECT FROM jobledger.dispatches stored
                    WHERE (job, attempt, site, native_id, at) = (given.job, given.attempt,
                           given.site, given.native_id, given.at) OFFSET 0)"""
        if found := database.rows(query, [json.encode(rows).decode()]):
            yield [Dispatch(*row) for row in found]
        position = page[-1].position


def strays(database: Database, remove: bool) -> list[str]:
    """The jobs that have more rows than they have such events."""
    where = """FROM jobledger.dispatches WHERE job IN (
               SELECT job FROM jobledger.dispatches GROUP BY job HAVING count(*) > (
                   SELECT count(*) FROM jobledger.ledger_events
                   WHERE originator_id = %s || job AND topic = %s))"""
    query = f"DELETE {where} RETURNING job" if remove else f"SELECT job {where}"
    return sorted({job for (job,) in database.rows(query, [STREAM_PREFIX, Dispatched.TYPE])})
