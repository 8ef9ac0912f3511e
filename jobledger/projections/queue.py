"""The `jobs` projection as matching and rescue read it. No query scans jobs that cannot run."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct, json

from jobledger.domain.job.state import Job, lines_for
from jobledger.projections import jobs
from jobledger.store.database import Database

#: How many of a line's shapes `heads` gives. The rest are read only if the line is open.
FIRST_SHAPES = 4
#: Heads, each with a place in the order of arrival.
Bounds = Sequence[tuple[Job, tuple[int, int, int]]]

_BLOCKS = "CASE WHEN source IS NULL THEN coalesce(unmet, array_size, 0) ELSE -1 END"
_WAITING = "jobledger.jobs WHERE state = 'waiting'"
QUEUED = f"{_WAITING} AND {_BLOCKS} = 0"
ORDER = "ORDER BY line, shape, ready_at, number, element"
ACTIVE = "jobledger.jobs WHERE state IN ('matched', 'running', 'stalled') AND worker IS NOT NULL"
_LAST = (1 << 63) - 1

_HEADS = f"""
WITH RECURSIVE head AS (
    SELECT first.*, last, 1 AS nth
    FROM (VALUES ($1::bigint, $2::bigint), ($3, $4)) span(start, last),
    LATERAL (SELECT * FROM {QUEUED} AND line BETWEEN start AND last {ORDER} LIMIT 1) first
    UNION ALL
    SELECT next.*, last, CASE WHEN next.line = head.line THEN nth + 1 ELSE 1 END FROM head,
    LATERAL (SELECT * FROM {QUEUED} AND line <= last AND (line, shape) >
             (head.line, CASE WHEN nth < {FIRST_SHAPES} THEN head.shape ELSE {_LAST} END)
             {ORDER} LIMIT 1) next)
SELECT json_agg(head), count(*) = 1 AND NOT EXISTS (
    SELECT FROM (SELECT * FROM head LIMIT 1) one, LATERAL (
        SELECT FROM {QUEUED} AND line = one.line AND shape = one.shape
        AND (ready_at, number, element) > (one.ready_at, one.number, one.element)
        {ORDER} LIMIT 1) next)
FROM head
""".encode()
_OF_LINE = f"""
WITH RECURSIVE head AS (
    (SELECT * FROM {QUEUED} AND line = $1 {ORDER} LIMIT 1) UNION ALL
    SELECT next.* FROM head, LATERAL (
        SELECT * FROM {QUEUED} AND line = $1 AND shape > head.shape {ORDER} LIMIT 1) next)
SELECT json_agg(head) FROM (SELECT * FROM head LIMIT (SELECT $2::integer)) head
""".encode()
#: A stamp names one version of a row, even one whose transaction was rolled back.
_CHANGED = f"""
SELECT json_agg(json_build_array(wanted, stamp, head))
FROM unnest($2::bigint[], $3::text[]) known(wanted, had) LEFT JOIN LATERAL (
    SELECT *, concat(xmin, ctid) AS stamp FROM {QUEUED} AND line = $1 AND shape = wanted
    {ORDER} LIMIT 1) head ON true
WHERE stamp IS DISTINCT FROM had
""".encode()
_changes = json.Decoder(list[tuple[int, str | None, Job | None]])
_NEXT = f"""
SELECT json_agg(job) FROM (
    SELECT * FROM {QUEUED} AND line = $1 AND shape = $2 AND ready_at <= $3
    AND (ready_at, number, element) >= ($4, $5, $6) AND ($7::bigint[] IS NULL OR number = ANY($7))
    {ORDER} LIMIT (SELECT $8::integer)) job
""".encode()
_LOAD = f"""
SELECT json_agg(json_build_array(job, count, running, starts))
FROM (SELECT min(ctid) AS one, count(*), count(started_at) AS running,
             coalesce(sum(started_at - $1), 0) AS starts FROM {ACTIVE} GROUP BY shape, site) kinds,
LATERAL (SELECT * FROM jobledger.jobs WHERE ctid = one OFFSET 0) job
""".encode()
#: One job of each line that has any waiting, whether or not they are blocked.
_LINES = f"""
WITH RECURSIVE lines AS (
    (SELECT {_BLOCKS} AS blocks, * FROM {_WAITING} AND {_BLOCKS} >= 0 ORDER BY 1, line LIMIT 1)
    UNION ALL SELECT next.* FROM lines, LATERAL (
        SELECT {_BLOCKS} AS blocks, * FROM {_WAITING}
        AND ({_BLOCKS}, line) > (lines.blocks, lines.line) ORDER BY 1, line LIMIT 1) next)
"""


class Load(Struct, array_like=True):
    """The attempts of one shape that a site's workers hold."""

    job: Job
    count: int
    #: How many have started, and the sum of their starts.
    running: int
    starts: int


def ask_heads(database: Database, site: str) -> Callable[[], tuple[list[Job], bool]]:
    """Queue a query for the first job of each shape, ready or not, in the lines that may want the
    site. Its answer also says whether that is one job with none behind it."""
    request = database.queue(_HEADS, *(b"%d" % bound for span in lines_for(site) for bound in span))

    def fetch() -> tuple[list[Job], bool]:
        found, is_alone = database.row_of(request)
        return jobs.decode(found), is_alone == b"t"

    return fetch


def heads_of_line(database: Database, line: int, most: int | None = None) -> list[Job]:
    limit = None if most is None else b"%d" % most
    return jobs.decode(database.call(_OF_LINE, b"%d" % line, limit)[0])


def all_heads(
    database: Database, site: str, matters: Callable[[Job], bool], most: int | None
) -> list[Job]:
    """The first job of every shape, or of `most` shapes, in each of a site's lines that matters."""
    found = list(filter(matters, ask_heads(database, site)()[0]))
    for line, shapes in Counter(job.line or 0 for job in found).items():
        if shapes == FIRST_SHAPES:
            found += heads_of_line(database, line, most)[shapes:]
    return found


def changed_heads(
    database: Database, line: int, stamps: dict[int, str]
) -> list[tuple[int, str | None, Job | None]]:
    """Of these shapes, those whose head has not that stamp: each with its own, if it has a head."""
    known = jobs.array(stamps), jobs.array(stamps.values())
    found = database.call(_CHANGED, b"%d" % line, *known)[0]
    return _changes.decode(found) if found else []


def heads_among(database: Database, numbers: Sequence[int]) -> list[Job]:
    query = f"""SELECT first.* FROM unnest(%s::bigint[]) wanted, LATERAL (
                    SELECT * FROM jobledger.jobs WHERE number = wanted AND state || '' = 'waiting'
                    AND unmet IS NULL AND array_size IS NULL AND source IS NULL
                    ORDER BY ready_at, element LIMIT 1) first {ORDER}"""
    firsts = jobs.select(database, query, [list(numbers)])
    return list({job.shape: job for job in reversed(firsts)}.values())


def ready(
    database: Database, head: Job, now: int, limit: int, only: Sequence[int] | None
) -> list[Job]:
    """`head` and the jobs behind it whose time has come."""
    place = (head.line or 0, head.shape, now, head.ready_at, head.number, head.element)
    numbers = None if only is None else jobs.array(only)
    return jobs.decode(database.call(_NEXT, *(b"%d" % n for n in place), numbers, b"%d" % limit)[0])


def count_before(database: Database, bounds: Bounds, most: int, among: str = "true") -> int:
    """How many jobs of each head's shape arrived before its bound, up to `most` in all."""
    query = f"""SELECT count(*) FROM (SELECT FROM json_array_elements(%s::json) bound, LATERAL (
                    SELECT FROM {QUEUED} AND {among} AND line = (bound ->> 0)::bigint
                    AND shape = (bound ->> 1)::bigint AND (ready_at, number, element) <
                    ((bound ->> 2)::bigint, (bound ->> 3)::bigint, (bound ->> 4)::integer)
                    {ORDER} LIMIT {int(most)}) each LIMIT {int(most)}) found"""
    rows = jobs.encode([(head.line, head.shape, *bound) for head, bound in bounds])
    return int(database.value(query, [rows.decode()]))


def load(database: Database, now: int) -> list[Load]:
    found = json.decode(database.call(_LOAD, b"%d" % now)[0] or b"[]", type=list[Load])
    for each in found:
        # Times are summed from the present, since a sum of whole ones outgrows 64 bits.
        each.starts += now * each.running
    return found


def unfinished(database: Database, entities: dict[str, list[str]] | None) -> list[tuple[Job, int]]:
    """Jobs that wait or run, as one job and a count for each kind.

    Only those of these owners, groups or projects, if any are given. An array that is still being
    filled counts whole.
    """
    theirs = " OR ".join(
        f"""coalesce({{0}}."{column}", '') = ANY(%({column})s)""" for column in entities or ()
    )
    theirs = f"({theirs or 'true'})"
    filling = "jobledger.jobs WHERE state = 'submitted' AND array_size IS NOT NULL"
    query = f"""{_LINES}, each AS (
            SELECT job.* FROM lines, LATERAL (
                SELECT ctid AS one, number, shape, site, array_size FROM {_WAITING}
                AND {_BLOCKS} = lines.blocks AND line = lines.line OFFSET 0) job
            WHERE {theirs.format("lines")}
            UNION ALL SELECT ctid, number, shape, site, array_size FROM jobledger.jobs
            WHERE state IN ('held', 'matched', 'running', 'stalled') AND source IS NULL
            AND {theirs.format("jobs")}),
        kinds AS (
            SELECT min(one) AS one, count(*) FROM each WHERE array_size IS NULL
            AND number <> ALL(ARRAY(SELECT number FROM {filling})) GROUP BY shape, site
            UNION ALL SELECT ctid, array_size FROM {filling})
        SELECT json_agg(json_build_array(job, count))::text FROM kinds,
        LATERAL (SELECT * FROM jobledger.jobs WHERE ctid = one OFFSET 0) job"""
    return json.decode(database.value(query, entities) or "[]", type=list[tuple[Job, int]])


def waiting_lines(database: Database) -> list[Job]:
    """A job of each line in which one is free to start."""
    query = f"{_LINES} SELECT json_agg(lines)::text FROM lines WHERE blocks = 0"
    return jobs.decode(database.value(query))


def active(database: Database) -> list[Job]:
    return jobs.select(database, f"SELECT * FROM {ACTIVE}")


def held_by(database: Database, workers: Sequence[str]) -> list[Job]:
    return jobs.select(database, f"SELECT * FROM {ACTIVE} AND worker = ANY(%s)", [list(workers)])


def holders(database: Database) -> list[str]:
    return [worker for (worker,) in database.rows(f"SELECT DISTINCT worker FROM {ACTIVE}")]
