"""Jobs by state, for scrapes. Counting reads every such job, so it is rationed by what it costs."""

import asyncio
import logging
import time
from collections.abc import Collection
from typing import NamedTuple

from jobledger.adapters.http.server.lanes import Lanes
from jobledger.domain.errors import JobledgerError
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.state import ACTIVE, FINAL, State
from jobledger.engine.engine import Engine

#: A count is not made again for this many times as long as it took.
_REST = 50
#: Seconds that a scrape waits for a count: a newer one, and the very first.
_WAIT, _FIRST_WAIT = 0.03, 2.0

logger = logging.getLogger("jobledger.server")


class Count(NamedTuple):
    jobs: int
    #: Seconds since it was last known to be right.
    age: float


class _Tally:
    def __init__(self, lanes: Lanes, states: Collection[State]) -> None:
        self._lanes, self._states = lanes, tuple(state for state in State if state in states)
        self._jobs: dict[State, int] = {}
        self._head, self._true_at, self._rests_until = -1, 0.0, 0.0
        self._task: asyncio.Task[None] | None = None

    def refresh(self, head: int) -> asyncio.Task[None] | None:
        """The count that it starts, if it starts one."""
        if head == self._head:
            self._true_at = time.monotonic()
        elif time.monotonic() >= self._rests_until and (not self._task or self._task.done()):
            self._task = asyncio.create_task(self._recount())
            return self._task
        return None

    async def _recount(self) -> None:
        def count(engine: Engine) -> tuple[int, float, dict[State, int], float]:
            head, began = engine.head(), time.monotonic()
            return head, began, engine.count(JobFilter(state=self._states)), time.monotonic()

        try:
            self._head, self._true_at, found, ended = await self._lanes.run("slow", count)
        except JobledgerError as error:
            logger.warning("cannot count the jobs: %s", error)
            return
        self._jobs = dict.fromkeys(self._states, 0) | found
        self._rests_until = ended + (ended - self._true_at) * _REST

    def counts(self) -> dict[State, Count]:
        age = time.monotonic() - self._true_at
        return {state: Count(jobs, age) for state, jobs in self._jobs.items()}


class Census:
    def __init__(self, lanes: Lanes) -> None:
        # Apart, so that a long history or a long queue does not make the other counts old.
        groups = ACTIVE, set(State) - ACTIVE - FINAL, FINAL
        self._tallies = [_Tally(lanes, states) for states in groups]
        self._wait = _FIRST_WAIT

    async def counts(self, head: int) -> dict[State, Count]:
        """A state is missing until its first count has ended."""
        if started := [task for tally in self._tallies if (task := tally.refresh(head))]:
            wait, self._wait = self._wait, _WAIT
            await asyncio.wait(started, timeout=wait)
        return {state: count for each in self._tallies for state, count in each.counts().items()}
