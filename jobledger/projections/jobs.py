"""The `jobs` projection: each job's folded state, written with the events that change it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import json, to_builtins

from jobledger.domain.event import Recorded
from jobledger.domain.job import observed
from jobledger.domain.job.attempts import Attempt, attempts
from jobledger.domain.job.events import Observed
from jobledger.domain.job.ids import STREAM_PREFIX, WHOLE, split_id
from jobledger.domain.job.state import Job, begin, evolve
from jobledger.store import log
from jobledger.store.database import Database, Parameters

_COLUMNS = [f'"{name}"' for name in Job.__struct_fields__[2:]]
_UPSERT = f"""
INSERT INTO jobledger.jobs
SELECT * FROM json_populate_recordset(NULL::jobledger.jobs, (SELECT {{}}::json))
ON CONFLICT (number, element) DO UPDATE
SET {", ".join(f"{column} = excluded.{column}" for column in _COLUMNS)}
"""
_SAVE = _UPSERT.format("$1").encode()
_APPEND_CHANGED = log.append_with(_UPSERT.format("$9"))
_APPEND_NEW = log.append_with(f"""
INSERT INTO jobledger.jobs (number, element, {", ".join(_COLUMNS)})
SELECT last_job + generate_series(first, last), element, {", ".join(_COLUMNS)}
FROM head, json_populate_recordset(NULL::jobledger.jobs, (SELECT $9::json)) WITH ORDINALITY run,
LATERAL (SELECT ($10::integer[])[ordinality] + 1 AS first, $10[ordinality + 1] AS last) numbers
""")
_PLACES = {name: place for place, name in enumerate(Job.__struct_fields__)}
#: For jobs whose rows are all alike. Reading one row from JSON would be a tenth of a submit.
_APPEND_ALIKE = log.append_with(f"""
INSERT INTO jobledger.jobs (number, element, {", ".join(_COLUMNS)})
SELECT last_job + generate_series(1, (SELECT $9::integer)),
       {", ".join(f"${10 + n}" for n in range(len(_PLACES) - 1))} FROM head
""")
_HAS_ANY = """SELECT true FROM unnest(%s::bigint[]) wanted,
LATERAL (SELECT FROM jobledger.jobs WHERE number = wanted LIMIT 1) job LIMIT 1"""
_LOAD = b"""
SELECT json_agg(job) FROM unnest($1::bigint[], $2::integer[]) wanted(number, element),
LATERAL (SELECT * FROM jobledger.jobs
         WHERE number = wanted.number AND element = wanted.element LIMIT 1) job
"""

encode = json.Encoder().encode
_decoder = json.Decoder(list[Job])


def decode(rows: bytes | str | None) -> list[Job]:
    return _decoder.decode(rows) if rows else []


def array(values: Iterable[int | str]) -> bytes:
    """A parameter for one of PostgreSQL's arrays."""
    return b"{%b}" % encode(list(values))[1:-1]


def select(database: Database, query: str, parameters: Parameters = None) -> list[Job]:
    """The jobs that a query over `jobledger.jobs` gives, in its order."""
    return decode(database.value(f"SELECT json_agg(job)::text FROM ({query}) job", parameters))


def load(database: Database, ids: Iterable[str]) -> list[Job]:
    """Those of the jobs that exist."""
    keys = [split_id(id) for id in ids]
    if not keys or not database.is_set_up:
        return []
    return decode(database.call(_LOAD, *map(array, zip(*keys, strict=True)))[0])


class NewRows(NamedTuple):
    statement: bytes
    parameters: list[bytes | None]


def new_rows(jobs: Sequence[Job]) -> NewRows:
    """Rows for `send_new`. Their own numbers are ignored: the first is job -1, and so on.

    The jobs of a sweep differ only in what their rows do not hold, so a run of them goes as one.
    """
    starts = [0, *[n for n in range(1, len(jobs)) if jobs[n] != jobs[n - 1]]]
    rows = encode([jobs[n] for n in starts])
    # A plain parameter would end at a NUL, where JSON has the server refuse it.
    if len(starts) > 1 or b"\\u0000" in rows:
        return NewRows(_APPEND_NEW, [rows, array([*starts, len(jobs)])])
    values: list[bytes | None] = [None] * len(_PLACES)
    for name, value in to_builtins(jobs[0]).items():
        if value is not None:
            values[_PLACES[name]] = value.encode() if type(value) is str else encode(value)
    values[0] = b"%d" % len(jobs)
    return NewRows(_APPEND_ALIKE, values)


def send_new(database: Database, events: list[bytes | None], rows: NewRows) -> None:
    log.send(database, [*events, *rows.parameters], rows.statement)


def queue_changed(database: Database, events: list[bytes | None], jobs: Sequence[Job]) -> None:
    if jobs:
        log.queue(database, [*events, encode(jobs)], _APPEND_CHANGED)
    else:
        log.queue(database, events)


def save(database: Database, jobs: Sequence[Job]) -> None:
    database.queue(_SAVE, encode(jobs))


def differing(database: Database, jobs: Sequence[Job]) -> list[int]:
    """The places in `jobs` of those whose row is missing or says something else."""
    # After a restore none has a row, and reading them all as JSON would be a sixth of the work.
    if not database.value(_HAS_ANY, [array(job.number for job in jobs).decode()]):
        return list(range(len(jobs)))
    rows = database.rows(
        """SELECT (ordinality - 1)::integer
           FROM json_populate_recordset(NULL::jobledger.jobs, %s::json) WITH ORDINALITY folded
           WHERE NOT EXISTS (SELECT FROM jobledger.jobs job
               WHERE number = folded.number AND element = folded.element
                 AND ({}) IS NOT DISTINCT FROM ({}) OFFSET 0)""".format(
            ", ".join(f"job.{column}" for column in _COLUMNS),
            ", ".join(f"folded.{column}" for column in _COLUMNS),
        ),
        [encode(jobs).decode()],
    )
    return [place for (place,) in rows]


def remove_strays(database: Database) -> list[tuple[int, int]]:
    """Delete rows that no stream stands behind, and give their numbers and elements."""
    return database.rows(
        """DELETE FROM jobledger.jobs WHERE NOT EXISTS (
               SELECT FROM jobledger.ledger_events WHERE originator_version = 1 AND originator_id =
               %s || number || CASE WHEN element = -1 THEN '' ELSE '[' || element || ']' END)
           RETURNING number, element""",
        [STREAM_PREFIX],
    )


def is_observed(stream: Sequence[Recorded]) -> bool:
    return isinstance(stream[0].fact.data, Observed)


def steps(stream: Sequence[Recorded], parent: Job | None) -> Iterator[Job]:
    """The job after each event of its stream. An array element needs its folded parent."""
    if is_observed(stream):
        yield from (fold(stream[:count], None) for count in range(1, len(stream) + 1))
        return
    number, element = split_id(stream[0].stream.removeprefix(STREAM_PREFIX))
    job = begin(number, element, stream[0].fact, None if element == WHOLE else parent)
    yield job
    for event in stream[1:]:
        job = evolve(job, event.fact)
        yield job


def fold(stream: Sequence[Recorded], parent: Job | None) -> Job:
    """An observed job of which nothing stands, or nothing yet, has the source `retracted`."""
    if is_observed(stream):
        number = int(stream[0].stream.removeprefix(STREAM_PREFIX))
        return observed.fold(number, [event.fact for event in stream])[0]
    *_, job = steps(stream, parent)
    return job


def attempts_of(stream: Sequence[Recorded]) -> list[Attempt]:
    facts = [event.fact for event in stream]
    return observed.fold(0, facts)[1] if is_observed(stream) else attempts(facts)
