"""The `consumption` projection: what each owner's attempts cost, by the hour of their end."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from jobledger.domain.event import Recorded
from jobledger.domain.job.state import SUCCEEDED, Job
from jobledger.domain.matching.shares import Account, Consumption
from jobledger.projections import jobs
from jobledger.store.database import Database

Totals = dict[tuple[int, str, str], list[int]]

_ADD = b"""
INSERT INTO jobledger.consumption AS old
SELECT (row ->> 0)::bigint, row ->> 1, row ->> 2, (row ->> 3)::numeric, (row ->> 4)::numeric
FROM json_array_elements($1) row
ON CONFLICT (hour, "group", owner)
DO UPDATE SET cost = old.cost + excluded.cost, width = old.width + excluded.width"""


def add(database: Database, totals: Totals) -> None:
    database.queue(_ADD, jobs.encode([(*key, *map(str, sums)) for key, sums in totals.items()]))


def decayed(database: Database, weights: Mapping[int, float]) -> list[tuple[Account, float, float]]:
    """Each account's cost and width, with each hour's counted by its weight."""
    rows = database.rows(
        """SELECT "group", owner, sum(cost::float8 * weight), sum(width::float8 * weight)
           FROM unnest(%s::bigint[], %s::float8[]) hours(hour, weight)
           JOIN jobledger.consumption USING (hour) GROUP BY 1, 2""",
        [list(weights), list(weights.values())],
    )
    return [((group, owner), cost, width) for group, owner, cost, width in rows]


def fold(into: Consumption, stream: Sequence[Recorded], job: Job, parent: Job | None) -> None:
    """Add a managed job's attempts. `job` is what the stream folds to."""
    if job.attempt == 1 and job.state is SUCCEEDED and job.ended_at is not None:
        return into.add(job, job.ended_at)
    for before, after in pairwise(jobs.steps(stream, parent)):
        into.note(before, after)


def stored(database: Database) -> tuple[Totals, int]:
    """The whole table, and the position of the log that it reflects."""
    rows = database.rows(
        """SELECT head, hour, "group", owner, cost, width
           FROM (SELECT max(notification_id) AS head FROM jobledger.ledger_events) log
           LEFT JOIN jobledger.consumption ON true"""
    )
    totals = {row[1:4]: [int(row[4]), int(row[5])] for row in rows if row[1] is not None}
    return totals, (rows[0][0] if rows else 0) or 0


def corrections(stored: Totals, folded: Totals) -> Totals:
    """What to add to the table. Adding is right even if it has moved on since it was read."""
    pairs = {
        key: (stored.get(key, [0, 0]), folded.get(key, [0, 0])) for key in stored.keys() | folded
    }
    return {key: [b[0] - a[0], b[1] - a[1]] for key, (a, b) in pairs.items() if a != b}
