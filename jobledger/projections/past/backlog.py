"""The queue at a cut: the timeline says which jobs waited, and `jobs` gives their shapes."""

from collections.abc import Callable

from jobledger.domain.event import Cut
from jobledger.domain.job.ids import STREAM_PREFIX, WHOLE, job_id
from jobledger.domain.job.state import Job, Needs
from jobledger.domain.matching.shares import Account
from jobledger.projections import jobs, queue
from jobledger.projections.past import follower, timeline
from jobledger.store import log
from jobledger.store.database import Database

#: Looking up more jobs than this, one by one, would be no quicker than going through them all.
FEW = 20_000
_TYPES = {
    "number": "bigint", "element": "integer", "submitted_at": "bigint", "is_tried": "boolean",
    "is_blocked": "boolean", "state": "text",
}  # fmt: skip
_COLUMNS = ", ".join(_TYPES)


def _changed_after(position: int) -> str:
    return f"""(
        SELECT DISTINCT split_part(id, '[', 1)::bigint AS its_number,
               coalesce(nullif(split_part(id, '[', 2), '')::integer, {WHOLE}) AS its_element
        FROM jobledger.ledger_events, rtrim(substr(originator_id, {len(STREAM_PREFIX) + 1}), ']') id
        WHERE notification_id > {int(position)}
        AND originator_id || '' ^@ '{STREAM_PREFIX}') changed"""


def _read_few(database: Database, table: str) -> str | None:
    """The rows of a table as a constant one, unless they are too many."""
    arrays = ", ".join(f"quote_nullable(array_agg({column}))" for column in _TYPES)
    [(count, *values)] = database.rows(
        f"SELECT count(*), {arrays} FROM (SELECT {_COLUMNS} FROM {table} LIMIT {FEW}) few"
    )
    constants = ", ".join(map("{}::{}[]".format, values, _TYPES.values()))
    return f"unnest({constants}) known({_COLUMNS})" if count < FEW else None


class Backlog:
    """A job that has not moved since the cut is still where it was, in the indexes of `jobs`. So
    while few of those in play have moved, only they are read from the timeline, and only once.
    Otherwise all count as moved."""

    def __init__(self, database: Database, cut: Cut) -> None:
        self._database = database
        self._moved_heads: list[Job] | None = None
        followed, in_play = follower.position(database), timeline.is_in_play(cut)
        is_current = log.head(database) - followed <= follower.STEP
        known = _read_few(database, timeline.moved_since(cut, in_play)) if is_current else None
        self.is_small = known is not None
        self._moved, self._is_still = timeline.jobs_at(cut, "source IS NULL"), "false"
        if self.is_small:
            # Each query finds these afresh, since jobs go on moving between one and the next.
            unfollowed = _changed_after(followed)
            is_followed = f"(number, element) NOT IN (SELECT * FROM {unfollowed})"
            its = timeline.jobs_at(
                cut, f"{in_play} AND number = its_number AND element = its_element"
            )
            self._moved = f"""(
                SELECT * FROM {known} WHERE {is_followed} UNION ALL SELECT job.* FROM {unfollowed},
                LATERAL (SELECT {_COLUMNS} FROM {its} OFFSET 0) job OFFSET 0) job"""
            self._is_still = f"""{is_followed}
                AND (SELECT {timeline.is_settled(cut)} FROM jobledger.timeline
                     WHERE number = jobs.number AND element = jobs.element LIMIT 1)"""
        # A job that has been retried since no longer has the `ready_at` that it had then.
        self._queued = f"""(
            SELECT number, element, shape, CASE WHEN attempt > 1 AND NOT is_tried
                   THEN job.submitted_at ELSE ready_at END AS at
            FROM {self._moved} JOIN jobledger.jobs USING (number, element)
            WHERE job.state = 'waiting' AND NOT is_blocked) queued"""

    def active(self) -> list[str]:
        query = f"""SELECT number, element FROM {self._moved}
                    WHERE state IN ('matched', 'running', 'stalled')
                    UNION ALL SELECT number, element FROM {queue.ACTIVE} AND {self._is_still}"""
        return [job_id(*key) for key in self._database.rows(query)]

    def moved_heads(self) -> list[Job]:
        """Of each shape, the first that waited then and has moved since, as it stands now."""
        query = f"""SELECT job.* FROM (
            SELECT min(ARRAY[at, number, element]) AS head FROM {self._queued} GROUP BY shape) each,
            LATERAL (SELECT * FROM jobledger.jobs
                     WHERE number = head[2] AND element = head[3] OFFSET 0) job"""
        if self.is_small or self._moved_heads is None:
            self._moved_heads = jobs.select(self._database, query)
        return self._moved_heads

    def still_heads(
        self, site: str, matters: Callable[[Job], bool], most: int | None, now: int
    ) -> list[Job]:
        """Of each shape in the lines that matter, the first that was ready and has not moved."""
        if not self.is_small:
            return []
        like = queue.all_heads(self._database, site, matters, most)
        query = f"""SELECT first.* FROM unnest(%s::bigint[], %s::bigint[]) its(its_line, its_shape),
                    LATERAL (SELECT * FROM {queue.QUEUED} AND line = its_line AND shape = its_shape
                             AND ready_at <= %s AND {self._is_still} {queue.ORDER} LIMIT 1) first"""
        kinds = [job.line for job in like], [job.shape for job in like]
        return jobs.select(self._database, query, [*kinds, now])

    def count_before(self, bounds: queue.Bounds, most: int) -> int:
        # The planner cannot tell how many have moved, and would join each to every bound.
        in_order = sorted((head.shape, *bound) for head, bound in bounds)
        shapes, *places = map(timeline.constant, zip(*in_order, strict=True))
        its = f"[width_bucket(shape, {shapes})]"
        query = f"""SELECT count(*) FROM (SELECT FROM {self._queued} WHERE shape = {shapes}{its}
                    AND (at, number, element) < ({", ".join(each + its for each in places)})
                    LIMIT {int(most)}) found"""
        moved = int(self._database.value(query))
        return moved + queue.count_before(self._database, bounds, most - moved, self._is_still)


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
