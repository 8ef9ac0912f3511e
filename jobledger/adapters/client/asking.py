"""The part of the Python API that asks about jobs and events, now or in the past."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Unpack, overload

from jobledger.adapters.client.connection import Connection, Id
from jobledger.adapters.client.filters import Filters
from jobledger.adapters.client.times import Past, Time
from jobledger.adapters.client.views import EventInfo, JobInfo
from jobledger.domain.errors import NotYet
from jobledger.domain.job.state import State
from jobledger.engine import messages as m

if TYPE_CHECKING:
    pass


class Asking(Connection):
    @overload
    def job(self, id: Id) -> JobInfo: ...
    @overload
    def job(self, id: Id, **past: Unpack[Past]) -> JobInfo | None: ...
    def job(self, id: Id, **past: Unpack[Past]) -> JobInfo | None:
        """The job, now or in the past. None if it did not exist yet."""
        try:
            return JobInfo.of(self.port.steps(self.resolve(id), self.cut(**past))[-1].job)
        except NotYet:
            return None

    def history(self, id: Id, **past: Unpack[Past]) -> list[EventInfo]:
        steps = self.port.steps(self.resolve(id), self.cut(**past))
        return [EventInfo.of(step.event) for step in steps]

    def why(self, id: Id, **past: Unpack[Past]) -> m.Explanation:
        return self.port.why(self.resolve(id), self.cut(**past))

    def jobs(self, **filters: Unpack[Filters]) -> Iterator[JobInfo]:
        """Every matching job, in the order of their ids. An array gives its elements."""
        wanted, after = self.filter(**filters), None
        while page := self.port.page(wanted, after):
            yield from map(JobInfo.of, page)
            after = page[-1].id

    def count(self, **filters: Unpack[Filters]) -> int:
        return sum(self.counts(**filters).values())

    def counts(self, **filters: Unpack[Filters]) -> dict[State, int]:
        return self.port.count(self.filter(**filters))

    def audit(
        self,
        *,
        type: str | Sequence[str] = (),
        actor: str | Sequence[str] = (),
        job: Id | None = None,
        site: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        after: int = 0,
        follow: bool = False,
    ) -> Iterator[EventInfo]:
        """Events from after a position, in log order. With `follow`, it never ends."""
        query = m.AuditQuery(
            (type,) if isinstance(type, str) else tuple(type),
            (actor,) if isinstance(actor, str) else tuple(actor),
            None if job is None else self.resolve(job),
            site,
            self._time(since),
            self._time(until),
        )
        done = False
        while not done:
            page = self.port.audit(query, after)
            yield from map(EventInfo.of, page.events)
            after, done = page.position, page.done
        if follow:
            yield from map(EventInfo.of, self.port.follow(query, after))

    def replay(self, **past: Unpack[Past]) -> m.Replay:
        """Fold the log again, and count the jobs by state."""
        return self.port.replay(self.cut(**past))

    def rebuild(self) -> m.Replay:
        """Mend the projections from the log, while work goes on."""
        return self.port.rebuild()
