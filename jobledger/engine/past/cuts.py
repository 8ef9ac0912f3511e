"""Reading the followers at a cut."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from jobledger.domain.event import Cut, Recorded
from jobledger.domain.job.ids import STREAM_PREFIX
from jobledger.domain.job.state import Job
from jobledger.projections import jobs
from jobledger.projections.past import follower
from jobledger.store import log
from jobledger.store.database import Database


def reach(database: Database, cut: Cut) -> Cut:
    """Catch up as far as the cut needs, and give the same cut as a position and a time."""
    position = log.head(database)
    if cut.known_at is not None:
        position = min(position, log.position_at(database, cut.known_at))
    if cut.position is not None:
        position = min(position, cut.position)
    reached = follower.position(database)
    while reached < position:
        reached = follower.advance(database, position, wait=True)
    return Cut(as_of=cut.as_of, position=position)


def time_of(database: Database, cut: Cut) -> int:
    times = [database.now(), cut.as_of, cut.known_at]
    if cut.position is not None:
        position = min(cut.position, log.head(database))
        times += [event.recorded_at for event in log.read_after(database, position - 1, position)]
    return min(at for at in times if at is not None)


@contextmanager
def reading(database: Database, scan: bool) -> Iterator[None]:
    """One snapshot, planned to go through a whole table or along an index."""
    if not database.is_set_up:
        yield
        return
    with database.transaction():
        database.rows("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        database.rows(
            """SELECT set_config('enable_seqscan', %s, true),
                      set_config('enable_bitmapscan', 'on', true),
                      set_config('enable_sort', 'off', true),
                      set_config('work_mem', '128MB', true),
                      set_config('plan_cache_mode', 'force_custom_plan', true),
                      set_config('idle_in_transaction_session_timeout', '60s', true)""",
            ["on" if scan else "off"],
        )
        yield


def fold(database: Database, ids: Sequence[str], cut: Cut) -> list[tuple[Job, list[Recorded]]]:
    """Those of the jobs that had begun, in the same order, each with the events that it had."""
    names = [STREAM_PREFIX + id for id in ids]
    streams, arrays = log.read_named(database, names), follower.parents(database, names)
    return [
        (jobs.fold(kept, arrays.get(name.partition("[")[0])), kept)
        for name in names
        if (kept := list(filter(cut.keeps, streams.get(name, ()))))
    ]
