"""Keeping `timeline` and `attempts` up with the log.

A job's rows are a function of its stream, so a job that has moved is folded again, whole. The only
lock is on the row that holds the position, and no writer of the log ever wants it.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec import Struct, ValidationError, json

from jobledger.domain.event import Recorded
from jobledger.domain.job.ids import STREAM_PREFIX, split_id
from jobledger.domain.job.state import Job
from jobledger.projections import jobs
from jobledger.projections.past import attempts, timeline
from jobledger.store import log
from jobledger.store.database import Database

TABLES = ("timeline", "attempts")
#: The most events that one transaction follows.
STEP = 5000

Streams = Mapping[str, Sequence[Recorded]]
#: By table.
Rows = dict[str, list[Any]]

_DECODERS: dict[str, json.Decoder[Any]] = {
    "timeline": json.Decoder(list[timeline.Stretch]),
    "attempts": json.Decoder(list[attempts.Row]),
}
_OF_JOBS = """unnest(string_to_array(%(numbers)s, ' ')::bigint[],
                     string_to_array(%(elements)s, ' ')::integer[])
              WITH ORDINALITY wanted(number, element, place)"""
_ITS = "number = wanted.number AND element = wanted.element"
_ESCAPE = re.compile(rb"\\(?:\\|u0000)")


def position(database: Database) -> int:
    return database.value("SELECT position FROM jobledger.followed") or 0


@contextmanager
def locked(database: Database, wait: bool = True) -> Iterator[int | None]:
    """A transaction in which nobody else follows. Gives the position, or None if someone does."""
    with database.transaction():
        database.rows(
            """SELECT set_config('idle_in_transaction_session_timeout', '30s', true),
                      set_config('lock_timeout', '60s', true)"""
        )
        if database.value("SELECT position FROM jobledger.followed") is None:
            database.rows("INSERT INTO jobledger.followed VALUES (0) ON CONFLICT DO NOTHING")
        yield database.value(
            f"SELECT position FROM jobledger.followed FOR UPDATE {'' if wait else 'SKIP LOCKED'}"
        )


def advance(database: Database, head: int, wait: bool) -> int:
    """Follow up to `STEP` more events towards `head`, and give the position."""
    with locked(database, wait) as start:
        if start is None or start >= head:
            return position(database)
        end = min(start + STEP, head)
        streams = log.read_named(database, _moved(database, start, end))
        replace(database, streams, fold(database, streams))
        move_to(database, end)
    return end


def move_to(database: Database, position: int) -> None:
    database.rows("UPDATE jobledger.followed SET position = %s", [position])


def _moved(database: Database, start: int, end: int) -> list[str]:
    """Job streams with an event in that stretch that an earlier step has not read ahead to."""
    touched = database.rows(
        """SELECT originator_id || '', max(notification_id) FROM jobledger.ledger_events
           WHERE notification_id > %s AND notification_id <= %s AND originator_id || '' ^@ %s
           GROUP BY 1 ORDER BY min(notification_id)""",
        [start, end, STREAM_PREFIX],
    )
    query = f"""SELECT (SELECT last_position FROM jobledger.timeline WHERE {_ITS} LIMIT 1)
                FROM {_OF_JOBS} ORDER BY place"""
    known = database.rows(query, _keys(name for name, _ in touched))
    return [
        name for (name, last), (seen,) in zip(touched, known, strict=True) if last > (seen or 0)
    ]


def parents(database: Database, streams: Iterable[str]) -> dict[str, Job]:
    """The arrays of those streams that are elements, by stream."""
    names = {name.partition("[")[0] for name in streams if name[-1] == "]"}
    return {name: jobs.fold(each, None) for name, each in log.read_named(database, names).items()}


def fold(database: Database, streams: Streams) -> Rows:
    arrays = parents(database, streams)
    rows: Rows = {table: [] for table in TABLES}
    for name, stream in streams.items():
        job, stretches = timeline.fold(stream, arrays.get(name.partition("[")[0]))
        if stretches:
            rows["timeline"] += stretches
            rows["attempts"] += attempts.fold(stream, job, stretches[0].last_at)
    return rows


def encode(rows: Sequence[Struct]) -> bytes:
    """PostgreSQL refuses NUL, and one job's odd name must not stop the rest from being followed."""
    text = jobs.encode(rows)
    if rb"\u0000" not in text:
        return text
    return _ESCAPE.sub(lambda found: found[0] if len(found[0]) == 2 else "\ufffd".encode(), text)


def replace(database: Database, streams: Collection[str], rows: Rows) -> None:
    """Put `rows` in the place of what their tables hold for those streams."""
    keys = _keys(streams)
    for table, fresh in rows.items() if streams else ():
        database.rows(
            f"""DELETE FROM jobledger.{table} WHERE ctid = ANY(ARRAY(
                SELECT old.ctid FROM {_OF_JOBS},
                LATERAL (SELECT ctid FROM jobledger.{table} WHERE {_ITS} OFFSET 0) old))""",
            keys,
        )
        insert = f"""INSERT INTO jobledger.{table}
                     SELECT * FROM json_populate_recordset(NULL::jobledger.{table}, $1)"""
        database.call(insert.encode(), encode(fresh))


def stored(database: Database, streams: Collection[str]) -> tuple[int, dict[str, str]]:
    """The position and those streams' rows as JSON, of one moment. They may hold anything."""
    tables = ", ".join(
        f"""(SELECT coalesce(json_agg(found), '[]')::text FROM {_OF_JOBS},
             LATERAL (SELECT * FROM jobledger.{table} WHERE {_ITS} OFFSET 0) found)"""
        for table in TABLES
    )
    query = f"SELECT coalesce((SELECT position FROM jobledger.followed), 0), {tables}"
    with database.transaction():
        [(reached, *texts)] = database.rows(query, _keys(streams))
    return reached, dict(zip(TABLES, texts, strict=True))


def are_current(database: Database, streams: Streams, stored: Mapping[str, str]) -> bool:
    """A quick look that settles the usual case. False proves nothing."""
    try:
        return fold(database, streams) == {
            table: _DECODERS[table].decode(text) for table, text in stored.items()
        }
    except ValidationError:
        return False


def strays(database: Database, table: str) -> list[str]:
    """The streams that the table has rows for, and the log does not have."""
    query = f"""SELECT DISTINCT stream FROM jobledger.{table},
                LATERAL (SELECT %s || number || CASE WHEN element = -1 THEN ''
                                ELSE '[' || element || ']' END AS stream) named
                WHERE NOT EXISTS (SELECT FROM jobledger.ledger_events
                                  WHERE originator_id = stream AND originator_version = 1)"""
    return [stream for (stream,) in database.rows(query, [STREAM_PREFIX])]


def _keys(streams: Iterable[str]) -> dict[str, str]:
    keys = [split_id(name.removeprefix(STREAM_PREFIX)) for name in streams]
    return {
        "numbers": " ".join([str(number) for number, _ in keys]),
        "elements": " ".join([str(element) for _, element in keys]),
    }
