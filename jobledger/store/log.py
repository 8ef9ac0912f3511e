"""Appending to the log, and reading it back."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from jobledger.domain.event import STORED_KEYS, Fact, Recorded
from jobledger.store import codec
from jobledger.store.database import Database

PAGE = 5000

#: Each of $1 to $4 has a line for each event. New jobs come numbered -1, -2, ..., and get the
#: numbers after `last_job`. With no time in $5, states are hex and are stored untouched.
#: One statement does everything, so that all its start-up comes before it takes the lock. The
#: parameters hide in subqueries to keep the server from planning it anew for each call.
_APPEND = r"""
WITH head AS MATERIALIZED (SELECT * FROM jobledger.lock_head((SELECT $5::bigint), $6, $7, $8)),
events AS (
    INSERT INTO jobledger.ledger_events
    SELECT last_position + row_number() OVER (ROWS UNBOUNDED PRECEDING), version::integer,
           CASE WHEN stream ^@ 'job--' THEN 'job-' || (last_job + substr(stream, 6)::bigint)::text
                ELSE stream END,
           topic,
           CASE WHEN $5 IS NULL THEN decode(state, 'hex')
                ELSE stamp || substr(textsend(state), 2) END
    FROM (SELECT last_position, last_job, stamp,
                 unnest(string_to_array((SELECT $1::text), E'\n')) AS stream,
                 unnest(string_to_array((SELECT $2::text), E'\n')) AS version,
                 unnest(string_to_array((SELECT $3::text), E'\n')) AS topic,
                 unnest(string_to_array((SELECT $4::text), E'\n')) AS state
          FROM head) batch
){}
SELECT last_position, last_job, clock FROM head
"""
_SELECT = """SELECT notification_id, originator_id, originator_version, topic, state
             FROM jobledger.ledger_events"""

_VERSION = b"""SELECT (SELECT originator_version FROM jobledger.ledger_events
                       WHERE originator_id = $1 ORDER BY originator_version DESC LIMIT 1)"""
_FIRST_EVENTS = f"""
SELECT first.* FROM unnest(string_to_array((SELECT $1::text), E'\\n')) stream,
LATERAL ({_SELECT} WHERE originator_id = stream AND originator_version = 1 LIMIT 1) first
""".encode()


class Appended(NamedTuple):
    #: The position before the batch's first event.
    last_position: int
    #: The batch's job -1 became this number plus 1, and so on.
    last_job: int


class Batch:
    """Events that go into the log together."""

    def __init__(self) -> None:
        self.streams: list[str] = []
        self.versions: list[int] = []
        self.facts: list[Fact] = []

    def add(self, stream: str, version: int, fact: Fact) -> None:
        self.streams.append(stream)
        self.versions.append(version)
        self.facts.append(fact)

    def extend(self, stream: str, version: int, facts: list[Fact]) -> None:
        """Add the events that follow `version`."""
        self.streams += [stream] * len(facts)
        self.versions += range(version + 1, version + 1 + len(facts))
        self.facts += facts

    def prepend(self, stream: str, fact: Fact) -> None:
        """Begin a stream, ahead of all the batch's other events."""
        self.streams.insert(0, stream)
        self.versions.insert(0, 1)
        self.facts.insert(0, fact)

    def parameters(
        self, policy_version: int | None, wake: bool, now: int | None = None
    ) -> list[bytes | None]:
        """What `send` needs. The append fails with `Conflict` if the policy has moved past
        `policy_version`, and `wake` tells idle workers. The events are recorded no earlier than
        they occurred, or than `now` if their times are another clock's."""
        facts = self.facts
        return [
            *_columns(self.streams, self.versions, [fact.data.TYPE for fact in facts]),
            codec.encode(facts),
            b"%d" % (now or max([fact.occurred_at for fact in facts])),
            None if policy_version is None else b"%d" % policy_version,
            b"t" if wake else b"f",
        ]


def append_with(insert: str) -> bytes:
    """An append that also inserts a projection's rows, from `head` and parameters $9 onwards."""
    return _APPEND.format(f", projected AS ({insert})").encode()


_APPEND_ALONE = _APPEND.format("").encode()


def _columns(streams: list[str], versions: list[int], types: list[str]) -> list[bytes]:
    return ["\n".join(column).encode() for column in (streams, map(str, versions), types)]


def send(
    database: Database, parameters: Sequence[bytes | None], statement: bytes = _APPEND_ALONE
) -> None:
    database.send(statement, _signed(database, parameters))


def queue(
    database: Database, parameters: Sequence[bytes | None], statement: bytes = _APPEND_ALONE
) -> None:
    """An append that is last in its transaction goes with the commit, and so frees its lock
    without waiting for this process."""
    database.queue(statement, *_signed(database, parameters))


def _signed(database: Database, parameters: Sequence[bytes | None]) -> list[bytes | None]:
    return [*parameters[:7], database.identity, *parameters[7:]]


def receive(database: Database) -> Appended:
    position, job, clock = (int(value or 0) for value in database.receive())
    database.set_clock(clock)
    return Appended(position, job)


def append(database: Database, batch: Batch, wake: bool = False) -> None:
    send(database, batch.parameters(None, wake))
    receive(database)


def append_untouched(
    database: Database,
    streams: list[str],
    versions: list[int],
    types: list[str],
    states: list[bytes],
) -> range:
    """Append states as they are, with no stamp, and give their positions."""
    if any("\n" in name for name in (*streams, *types)):
        raise ValueError("a stream or a type holds a line break")
    # The space keeps an empty state from looking like no line at all.
    hexed = "\n".join(state.hex() + " " for state in states).encode()
    send(database, [*_columns(streams, versions, types), hexed, None, None, b"f"])
    first = receive(database).last_position + 1
    return range(first, first + len(states))


def head(database: Database) -> int:
    return database.value("SELECT max(notification_id) FROM jobledger.ledger_events") or 0


def position_at(database: Database, recorded_at: int) -> int:
    """The last position recorded by that time. Time never decreases along the log."""
    low, high = 0, head(database)
    while low < high:
        middle = (low + high + 1) // 2
        then = database.value(
            "SELECT jobledger.recorded_at(state) FROM jobledger.ledger_events"
            " WHERE notification_id = %s",
            [middle],
        )
        low, high = (middle, high) if then <= recorded_at else (low, middle - 1)
    return low


def read_stream(database: Database, stream: str) -> list[Recorded]:
    query = f"{_SELECT} WHERE originator_id = %s ORDER BY originator_version"
    return _decoded(database.rows(query, [stream]))


def read_first_events(database: Database, streams: Sequence[str]) -> list[Recorded]:
    return ask_first_events(database, streams)() if database.is_set_up else []


def ask_first_events(
    database: Database, streams: Sequence[str], after_commit: bool = False
) -> Callable[[], list[Recorded]]:
    """Queue the query, and give a function that fetches its answer."""
    names = "\n".join(streams).encode()
    request = database.queue(_FIRST_EVENTS, names, binary=True, after_commit=after_commit)
    return lambda: _decoded(database.rows_of(request))


def read_named(database: Database, streams: Collection[str]) -> dict[str, list[Recorded]]:
    """Those of the streams that exist."""
    query = f"""SELECT each.* FROM unnest(string_to_array((SELECT %s::text), E'\\n')) stream,
                LATERAL ({_SELECT} WHERE originator_id = stream ORDER BY originator_version) each"""
    found: dict[str, list[Recorded]] = {}
    for event in _decoded(database.rows(query, ["\n".join(streams)]) if streams else []):
        found.setdefault(event.stream, []).append(event)
    return found


def read_after(
    database: Database,
    position: int,
    until: int,
    types: Sequence[str] = (),
    prefix: str = "",
    limit: int = PAGE,
) -> list[Recorded]:
    """A page of events in log order, of any of `types`, in streams that begin with `prefix`."""
    conditions = "notification_id > %(position)s AND notification_id <= %(until)s"
    if types:
        conditions += " AND topic = ANY(%(types)s)"
    if prefix:
        conditions += " AND originator_id >= %(prefix)s AND originator_id < %(end)s"
    query = f"{_SELECT} WHERE {conditions} ORDER BY notification_id LIMIT {int(limit)}"
    values = {"position": position, "until": until, "types": list(types), "prefix": prefix}
    return _decoded(database.rows(query, values | {"end": _past(prefix)}))


def read_streams(
    database: Database, prefix: str, until: int | None = None, start: str = "", stop: str = ""
) -> Iterator[list[Recorded]]:
    """Each stream that begins with `prefix`, in the order of their names, up to a position.

    With `start` or `stop`, only the names from the one and before the other.
    It reads a page at a time and holds no snapshot, so it may take as long as it needs.
    """
    query = f"""{_SELECT} WHERE (originator_id, originator_version) > (%s, %s)
                AND originator_id < %s ORDER BY originator_id, originator_version LIMIT {PAGE}"""
    after = max(prefix, start), 0
    stream: list[Recorded] = []
    while True:
        page = _decoded(database.rows(query, [*after, min(stop or _past(prefix), _past(prefix))]))
        for event in page:
            if until is not None and event.position > until:
                continue
            if stream and stream[0].stream != event.stream:
                yield stream
                stream = []
            stream.append(event)
        if len(page) < PAGE:
            break
        after = page[-1].stream, page[-1].version
    if stream:
        yield stream


def middle_stream(database: Database) -> str:
    """The stream that has half of the log's events before it, in the order of names."""
    query = "SELECT originator_id FROM jobledger.ledger_events ORDER BY 1 OFFSET %s LIMIT 1"
    return database.value(query, [head(database) // 2]) or _past("")


def streams_caused_by(database: Database, prefix: str, position: int) -> Iterator[list[str]]:
    """A stretch of the log at a time: the streams of events whose `caused_by` begins so."""
    query = """SELECT DISTINCT originator_id FROM jobledger.ledger_events
               WHERE notification_id > %s AND notification_id <= %s AND position(%b IN state) > 0"""
    needle = f'"{STORED_KEYS["caused_by"]}":"{prefix}'.encode()
    for start in range(position, head(database), 2 * PAGE):
        if rows := database.rows(query, [start, start + 2 * PAGE, needle]):
            yield [stream for (stream,) in rows]


def stream_version(database: Database, stream: str) -> int:
    """0 if there is no such stream."""
    return int(database.call(_VERSION, stream.encode())[0] or 0)


def moved_past(database: Database, versions: Sequence[tuple[str, int]]) -> set[str]:
    """Those of the streams that have an event after the version given."""
    rows = database.rows(
        """SELECT stream FROM unnest(string_to_array(%s, ' '), string_to_array(%s, ' ')::integer[])
                              known(stream, version)
           WHERE EXISTS (SELECT FROM jobledger.ledger_events WHERE originator_id = stream
                         AND originator_version = version + 1 OFFSET 0)""",
        [" ".join(map(str, column)) for column in zip(*versions, strict=True)],
    )
    return {stream for (stream,) in rows}


def _past(prefix: str) -> str:
    return prefix + "\U0010ffff"


def _decoded(rows: list[Any]) -> list[Recorded]:
    return [codec.decode(*row) for row in rows]
