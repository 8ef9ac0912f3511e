"""The part of the Python API that asks about jobs and events, now or in the past."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Unpack, cast, overload

from msgspec.structs import replace

from jobledger.adapters.client.connection import Connection, Id
from jobledger.adapters.client.event_filters import EventFilters, audit_query
from jobledger.adapters.client.filters import Filters
from jobledger.adapters.client.times import Past, Time
from jobledger.adapters.client.views import EventInfo, JobInfo
from jobledger.domain.errors import BadInput, NotYet
from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.observed import require_standing
from jobledger.domain.job.state import Job, State
from jobledger.engine import messages as m

if TYPE_CHECKING:
    from jobledger.adapters.client.usage import UsageInfo
    from jobledger.domain.site.state import Site

#: The read models that `rebuild` mends.
PROJECTIONS = ("jobs", "timeline", "attempts")


class Selection(Filters, Past, total=False):
    """Job filters, and the view of the past in which they apply."""


class Asking(Connection):
    @overload
    def job(self, id: Id) -> JobInfo: ...
    @overload
    def job(self, id: Id, **past: Unpack[Past]) -> JobInfo | None: ...
    def job(self, id: Id, **past: Unpack[Past]) -> JobInfo | None:
        """The job, now or in the past. None if it did not exist yet."""
        try:
            job = self.port.steps(self.resolve(id), self.cut(**past))[-1].job
        except NotYet:
            return None
        return JobInfo.of(require_standing(job))

    def history(self, id: Id, **past: Unpack[Past]) -> list[EventInfo]:
        steps = self.port.steps(self.resolve(id), self.cut(**past))
        return [EventInfo.of(step.event) for step in steps]

    def why(self, id: Id, **past: Unpack[Past]) -> m.Explanation:
        return self.port.why(self.resolve(id), self.cut(**past))

    def select(self, **selection: Unpack[Selection]) -> tuple[JobFilter, Cut]:
        filters: dict[str, Any] = dict(selection)
        past: dict[str, Any] = {name: filters.pop(name, None) for name in Past.__optional_keys__}
        return self.filter(**filters), self.cut(**past)

    def pages(self, wanted: JobFilter, cut: Cut) -> Iterator[list[Job]]:
        after = None
        while page := (
            self.port.page(wanted, after)
            if cut == PRESENT
            else self.port.past.page(wanted, after, cut)
        ):
            yield page
            after = page[-1].id

    def newest(self, wanted: JobFilter, cut: Cut, limit: int) -> list[m.Summary]:
        if cut == PRESENT:
            return self.port.newest(wanted, limit)
        return self.port.past.newest(wanted, limit, cut)

    def jobs(self, **selection: Unpack[Selection]) -> Iterator[JobInfo]:
        """Every matching job, in the order of their ids. An array gives its elements."""
        for page in self.pages(*self.select(**selection)):
            yield from map(JobInfo.of, page)

    def count(self, **selection: Unpack[Selection]) -> int:
        return sum(self.counts(**selection).values())

    def counts(self, **selection: Unpack[Selection]) -> dict[State, int]:
        wanted, cut = self.select(**selection)
        return self.port.count(wanted) if cut == PRESENT else self.port.past.count(wanted, cut)

    def usage(
        self,
        by: str | Sequence[str] = (),
        *,
        timezone: str | None = None,
        **selection: Unpack[Selection],
    ) -> "UsageInfo":
        """Hours, waits and failures by some keys, in the period from `since` to `until`.

        Days, months and times that name no zone are in `timezone`; by default, the local one.
        """
        from jobledger.adapters.client.usage import UsageInfo, in_zone, local_zone
        from jobledger.domain import periods
        from jobledger.engine.past.messages import UsageQuery

        zone = periods.zone(timezone or local_zone())
        for name in ("since", "until", "as_of", "known_at"):
            if timezone and (value := selection.get(name)) is not None:
                selection[name] = in_zone(cast(Time, value), zone)
        parts = by.split(",") if isinstance(by, str) else by
        keys = tuple(dict.fromkeys(part.strip() for part in parts))
        wanted, cut = self.select(**selection)
        found = self.port.past.usage(UsageQuery(cast(Any, keys), wanted, zone.key, cut))
        return UsageInfo.of(found, keys, zone.key)

    def sites(self, **past: Unpack[Past]) -> list["Site"]:
        cut = self.cut(**past)
        return self.port.sites() if cut == PRESENT else self.port.past.sites(cut)

    def audit(
        self,
        *,
        type: str | Sequence[str] = (),
        actor: str | Sequence[str] = (),
        job: Id | None = None,
        site: str | None = None,
        cause: str | Sequence[str] = (),
        caused_by: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        after: int = 0,
        follow: bool = False,
    ) -> Iterator[EventInfo]:
        """Events from after a position, in log order. With `follow`, it never ends."""
        filters = EventFilters(
            type=type, actor=actor, job=job, site=site, cause=cause, caused_by=caused_by,
            since=since, until=until,
        )  # fmt: skip
        query = audit_query(self, filters)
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

    def rebuild(self, projection: str | None = None) -> m.Replay:
        """Mend one projection from the log, or all of them, while work goes on."""
        if projection not in (None, *PROJECTIONS):
            choices = ", ".join(PROJECTIONS)
            raise BadInput(f"there is no projection {projection!r}: choose from {choices}")
        result = self.port.rebuild() if projection in (None, "jobs") else self.port.replay(PRESENT)
        if projection == "jobs":
            return result
        mended = self.port.past.rebuild(cast(Any, projection))
        return replace(
            result,
            differences=(result.differences or 0) + mended.count,
            differing=tuple(dict.fromkeys(result.differing + mended.jobs)),
        )
