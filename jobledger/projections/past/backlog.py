"""The queue at a cut: the timeline says which jobs waited, and `jobs` gives their shapes."""

from collections.abc import Sequence

from jobledger.domain.event import Cut
from jobledger.domain.job.ids import job_id
from jobledger.domain.job.state import Job, Needs
from jobledger.domain.matching.shares import Account
from jobledger.projections import jobs
from jobledger.projections.past import timeline
from jobledger.store.database import Database


def _queued(cut: Cut) -> str:
    """A job that has been retried since no longer has the `ready_at` that it had then."""
    return f"""(
        SELECT number, element, shape,
               CASE WHEN attempt > 1 AND NOT is_tried THEN job.submitted_at ELSE ready_at END AS at
        FROM {timeline.jobs_at(cut)} JOIN jobledger.jobs USING (number, element)
        WHERE job.state = 'waiting' AND NOT is_blocked AND job.source IS NULL) queued"""


def active(database: Database, cut: Cut) -> list[str]:
    query = f"""SELECT number, element FROM {timeline.jobs_at(cut)}
                WHERE state IN ('matched', 'running', 'stalled') AND source IS NULL"""
    return [job_id(*key) for key in database.rows(query)]


def heads(database: Database, cut: Cut) -> list[str]:
    query = f"SELECT min(ARRAY[at, number, element]) FROM {_queued(cut)} GROUP BY shape"
    return [job_id(number, element) for ((_, number, element),) in database.rows(query)]


def count_before(
    database: Database, cut: Cut, bounds: Sequence[tuple[Job, tuple[int, int, int]]], most: int
) -> int:
    query = f"""SELECT count(*) FROM (
                SELECT FROM {_queued(cut)} JOIN json_array_elements(%s::json) bound
                ON shape = (bound ->> 0)::bigint AND (at, number, element) <
                   ((bound ->> 1)::bigint, (bound ->> 2)::bigint, (bound ->> 3)::integer)
                LIMIT {int(most)}) found"""
    rows = jobs.encode([(head.shape, *bound) for head, bound in bounds])
    return int(database.value(query, [rows.decode()]))


def ended(database: Database, since: int, until: int) -> list[tuple[Account, Needs, float, int]]:
    """The total duration and the number of the attempts that ended in a period, by kind."""
    rows = database.rows(
        """SELECT "group", owner, cpus::bigint, gpus::bigint, sum(ended_at - began_at)::float8,
                  count(*) FROM jobledger.attempts
           WHERE ended_at BETWEEN %s AND %s AND has_started AND source IS NULL
           GROUP BY 1, 2, 3, 4""",
        [since, until],
    )
    return [
        ((group, owner), Needs(cpus or 1, None, gpus or 0), duration, count)
        for group, owner, cpus, gpus, duration, count in rows
    ]
