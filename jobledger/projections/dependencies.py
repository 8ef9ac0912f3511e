"""The `dependencies` projection: which job still waits for which."""

from collections.abc import Collection, Iterable, Sequence

from jobledger.domain.event import Fact
from jobledger.domain.job import events
from jobledger.domain.job.ids import STREAM_PREFIX
from jobledger.domain.job.spec import Dependency
from jobledger.store.database import Database

#: A job, and something that it waits for.
Edge = tuple[str, Dependency]

_EDGES = """unnest(string_to_array(%s, ' '), string_to_array(%s, ' '), string_to_array(%s, ' '))
            edge(other, kind, job)"""


def fold(facts: Iterable[Fact]) -> list[Dependency]:
    """What a job with this history still waits for."""
    pending: dict[Dependency, None] = {}
    for fact in facts:
        match fact.data:
            case events.Blocked(after=after):
                pending = dict.fromkeys(after)
            case events.DependencyMet(dependency=dependency):
                del pending[dependency]
            case events.Failed() | events.Cancelled():
                pending = {}
    return list(pending)


def add(database: Database, edges: Sequence[Edge]) -> None:
    database.rows(f"INSERT INTO jobledger.dependencies SELECT * FROM {_EDGES}", _columns(edges))


def remove(database: Database, edges: Sequence[Edge]) -> None:
    database.rows(
        f"""DELETE FROM jobledger.dependencies WHERE ctid = ANY(ARRAY(
                SELECT (SELECT ctid FROM jobledger.dependencies
                        WHERE (other, kind, job) = (edge.other, edge.kind, edge.job))
                FROM {_EDGES}))""",
        _columns(edges),
    )


def remove_jobs(database: Database, ids: Collection[str]) -> None:
    database.rows(
        "DELETE FROM jobledger.dependencies WHERE job = ANY(string_to_array(%s, ' '))",
        [" ".join(ids)],
    )


def remove_strays(database: Database) -> list[str]:
    """Delete the edges of jobs that no stream stands behind, and give those jobs' ids."""
    rows = database.rows(
        """DELETE FROM jobledger.dependencies WHERE NOT EXISTS (
               SELECT FROM jobledger.ledger_events
               WHERE originator_id = %s || job AND originator_version = 1) RETURNING job""",
        [STREAM_PREFIX],
    )
    return sorted({id for (id,) in rows})


def waiting_for(
    database: Database, started: Collection[str], ended: Collection[str], limit: int
) -> list[Edge]:
    """The edges that these jobs' starts and ends decide."""
    [found] = database.call(
        b"""SELECT string_agg(concat_ws(' ', job, kind, other), ',') FROM (
                SELECT * FROM jobledger.dependencies
                WHERE other = ANY(string_to_array($1, ' ')) AND kind = 'after' UNION ALL
                SELECT * FROM jobledger.dependencies WHERE other = ANY(string_to_array($2, ' '))
                LIMIT $3) edge""",
        " ".join(started).encode(),
        " ".join(ended).encode(),
        b"%d" % limit,
    )
    return _edges(edge.split() for edge in found.decode().split(",")) if found else []


def of_jobs(database: Database, ids: Collection[str]) -> list[Edge]:
    query = """SELECT job, kind, other FROM jobledger.dependencies
               WHERE job = ANY(string_to_array(%s, ' '))"""
    return _edges(database.rows(query, [" ".join(ids)]))


def any_exist(database: Database) -> bool:
    return bool(database.value("SELECT true FROM jobledger.dependencies LIMIT 1"))


def defer(database: Database, ids: Collection[str]) -> None:
    """Leave these jobs' dependants to a later transaction."""
    database.rows(
        """INSERT INTO jobledger.unsettled SELECT unnest(string_to_array(%s, ' '))
           ON CONFLICT DO NOTHING""",
        [" ".join(ids)],
    )


def take_deferred(database: Database, limit: int) -> list[str]:
    rows = database.rows(
        """DELETE FROM jobledger.unsettled
           WHERE job = ANY(ARRAY(SELECT job FROM jobledger.unsettled LIMIT %s)) RETURNING job""",
        [limit],
    )
    return [id for (id,) in rows]


def _columns(edges: Sequence[Edge]) -> list[str]:
    return [
        " ".join([dependency.job for _, dependency in edges]),
        " ".join([dependency.kind for _, dependency in edges]),
        " ".join([job for job, _ in edges]),
    ]


def _edges(rows: Iterable[Sequence[str]]) -> list[Edge]:
    return [(job, Dependency(kind, other)) for job, kind, other in rows]  # type: ignore[arg-type]
