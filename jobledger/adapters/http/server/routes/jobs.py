"""Asking about jobs."""

from typing import Any, get_args

from msgspec import Struct, defstruct, structs

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.usage import GapInfo
from jobledger.adapters.client.views import EventInfo, JobDetail, JobInfo
from jobledger.adapters.commands.selection import parts_of
from jobledger.adapters.http.server.routes.queries import AnyOf, Past, Selection, keywords
from jobledger.adapters.http.server.routes.routing import PAGE, Items, Limit, Page, Routes, page_of
from jobledger.domain import periods
from jobledger.domain.event import PRESENT
from jobledger.domain.job.state import State
from jobledger.engine.messages import Explanation
from jobledger.engine.past.messages import Figures, UsageKey

route = Routes("jobs")


class Listing(Selection):
    after: str | None = None
    limit: Limit = PAGE


@route("GET /jobs", "page")
def list_jobs(ledger: Client, query: Listing) -> Page[JobInfo]:
    """The jobs that match, in the order of their ids. An array gives its elements."""
    wanted, cut = ledger.select(**keywords(query, "after", "limit"))
    found = (
        ledger.port.page(wanted, query.after, query.limit + 1)
        if cut == PRESENT
        else ledger.port.past.page(wanted, query.after, cut, query.limit + 1)
    )
    return page_of(list(map(JobInfo.of, found)), query.limit, lambda job: job.id)


@route("GET /jobs/counts", "count")
def count_jobs(ledger: Client, query: Selection) -> dict[State, int]:
    """How many jobs match, by state."""
    return ledger.counts(**keywords(query))


@route("GET /jobs/{id}", "detail")
def show_job(ledger: Client, id: str, query: Past) -> JobDetail:
    """A job's state, its spec and each of its attempts."""
    return JobDetail.whole(ledger.port.detail(ledger.resolve(id), ledger.cut(**keywords(query))))


@route("GET /jobs/{id}/history", "steps")
def job_history(ledger: Client, id: str, query: Past) -> Items[EventInfo]:
    """Every event of a job."""
    return Items(ledger.history(id, **keywords(query)))


@route("GET /jobs/{id}/why", "why")
def explain_job(ledger: Client, id: str, query: Past) -> Explanation:
    """Why a job waits, or why it failed."""
    return ledger.why(id, **keywords(query))


class Grouping(Selection):
    by: AnyOf = ("owner",)
    timezone: str = "UTC"


_KEYS: list[Any] = [(key, str | None, None) for key in get_args(UsageKey)]
_ROW: Any = defstruct("UsageRow", [*((f.name, f.type) for f in structs.fields(Figures)), *_KEYS])


class UsageReport(Struct):
    """Each row has the keys that were asked for, and the figures."""

    rows: list[_ROW]
    gaps: list[GapInfo]
    timezone: str


@route("GET /usage", "past.usage", lane="slow")
def usage(ledger: Client, query: Grouping) -> UsageReport:
    """Hours, waits and failures in the period from `since` to `until`.

    `by` takes owner, group, account, project, queue, site, cause, day and month.
    """
    chosen = keywords(query, "by", "timezone", zone=periods.zone(query.timezone))
    found = ledger.usage(parts_of(query.by), timezone=query.timezone, **chosen)
    return UsageReport(found.rows, found.gaps, found.timezone)
