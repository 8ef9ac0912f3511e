"""The first page, and its charts."""

from collections import Counter
from datetime import date, timedelta

from jobledger.adapters.client.views import JobInfo
from jobledger.adapters.console import charts
from jobledger.adapters.console.visit import Page, Visit
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.state import FAILED
from jobledger.engine.past.messages import UsageQuery

_DAYS, _MOST_OWNERS = 30, 5


def overview(visit: Visit) -> Page:
    ledger = visit.ledger
    counts = ledger.counts(**visit.past)
    failed = ledger.newest(JobFilter(state=(FAILED,)), visit.cut, 6) if counts.get(FAILED) else []
    latest = ledger.newest(JobFilter(), visit.cut, 6) if counts else []
    lists = {
        name: [JobInfo.of(each.job) for each in found]
        for name, found in (("failed", failed), ("latest", latest))
    }
    return Page("overview", {"counts": counts, **lists})


def activity(visit: Visit) -> Page:
    """The days up to the moment, or up to the latest job if nothing has happened since."""
    last = visit.now
    for each in visit.ledger.newest(JobFilter(), visit.cut, 1):
        job = JobInfo.of(each.job)
        if (then := job.ended_at or job.submitted_at) and then < last - timedelta(_DAYS):
            last = then
    days = [last.date() - timedelta(n) for n in reversed(range(_DAYS))]
    wanted, _ = visit.ledger.select(
        since=f"{days[0]}T00:00Z", until=f"{days[-1] + timedelta(1)}T00:00Z"
    )
    rows = visit.port.past.totals(UsageQuery(("day", "owner"), wanted, "UTC", visit.cut))
    totals: Counter[str] = Counter()
    for row in rows:
        totals.update({row.keys[1] or "unknown": row.allocated_core_hours})
    owners = [owner for owner, _ in totals.most_common(_MOST_OWNERS)]
    hours = {day: Counter[str](dict.fromkeys(owners, 0)) for day in days}
    ends = {day: Counter[str]() for day in days}
    for row in rows:
        day, owner = date.fromisoformat(str(row.keys[0])), row.keys[1] or "unknown"
        hours[day].update({owner if owner in owners else "others": row.allocated_core_hours})
        ends[day].update(succeeded=row.succeeded, failed=row.failed, cancelled=row.cancelled)
    labels = [f"{day.day} {day:%b}" for day in days]
    return Page(
        "activity",
        {
            "is_empty": not rows,
            "last": days[-1],
            "owners": [*owners, *["others"] * (len(totals) > len(owners))],
            "hours": charts.columns(labels, list(hours.values())),
            "ends": charts.columns(labels, list(ends.values())),
        },
    )
