"""Comparing the followers' rows with a fresh fold, and mending those that differ.

Nothing is emptied first, and a job's rows change in one transaction. So a reader never meets a
half-built table, and stopping at any point harms nothing.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from msgspec import json

from jobledger.domain.event import PRESENT
from jobledger.domain.job.ids import STREAM_PREFIX, job_id
from jobledger.engine.past import cuts
from jobledger.engine.past.messages import Differences
from jobledger.projections.past import follower
from jobledger.store import log
from jobledger.store.database import Database

_JOBS_AT_ONCE = 2000
_MOST_NAMED = 20


def compare(database: Database, start: str = "", stop: str = "") -> Differences:
    """`start` and `stop` bound the streams' names, so that processes can share the work."""
    return _tally(_wrong(database, follower.TABLES, start, stop))


def rebuild(database: Database, tables: Sequence[str]) -> Differences:
    if not database.is_set_up:
        return Differences()
    with follower.locked(database) as position:
        if position is not None and not 0 <= position <= log.head(database):
            follower.move_to(database, 0)
    cuts.reach(database, PRESENT)
    return _tally(_mend(database, streams) for streams in _wrong(database, tables))


def _mend(database: Database, streams: list[str]) -> list[str]:
    with follower.locked(database):
        rows = follower.fold(database, log.read_named(database, streams))
        follower.replace(database, streams, rows)
    return streams


def _tally(chunks: Iterable[list[str]]) -> Differences:
    count, named = 0, list[str]()
    for streams in chunks:
        count, named = count + len(streams), (named + streams)[:_MOST_NAMED]
    return Differences(count, tuple(name.removeprefix(STREAM_PREFIX) for name in named))


def _wrong(
    database: Database, tables: Sequence[str], start: str = "", stop: str = ""
) -> Iterator[list[str]]:
    if not start and (strays := {s for table in tables for s in follower.strays(database, table)}):
        yield sorted(strays)
    streams = log.read_streams(database, STREAM_PREFIX, start=start, stop=stop)
    while chunk := {stream[0].stream: stream for stream in islice(streams, _JOBS_AT_ONCE)}:
        suspects = _differing(database, tables, *follower.stored(database, chunk), chunk)
        if suspects:
            # Rows may only be newer than the streams that were read, so read those after them.
            stored = follower.stored(database, suspects)
            if wrong := _differing(database, tables, *stored, log.read_named(database, suspects)):
                yield wrong


def _differing(
    database: Database,
    tables: Collection[str],
    position: int,
    texts: dict[str, str],
    streams: follower.Streams,
) -> list[str]:
    """A job's rows must be the fold of its stream up to the position, or as far as they say."""
    is_followed = all(stream[-1].position <= position for stream in streams.values())
    if is_followed and follower.are_current(database, streams, texts):
        return []
    stored: follower.Rows = {table: json.decode(text) for table, text in texts.items()}
    reached = {_stream(row): row["last_position"] for rows in stored.values() for row in rows}
    followed = {
        name: events
        for name, stream in streams.items()
        for last in [max(position, reached.get(name, 0))]
        if (events := [event for event in stream if event.position <= last])
    }
    folded, wrong = follower.fold(database, followed), set[str]()
    for table in tables:
        has = _by_stream(stored[table])
        should = _by_stream(json.decode(follower.encode(folded[table])))
        wrong.update(name for name in streams if not _same(has[name], should[name]))
    return [name for name in streams if name in wrong]


def _stream(row: dict[str, Any]) -> str:
    return STREAM_PREFIX + job_id(row["number"], row["element"])


def _by_stream(rows: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    found = defaultdict(list)
    for row in rows:
        found[_stream(row)].append({key: value for key, value in row.items() if value is not None})
    return found


def _same(some: list[dict[str, Any]], others: list[dict[str, Any]]) -> bool:
    return some == others or (len(some) == len(others) and all(row in some for row in others))
