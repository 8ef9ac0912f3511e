"""`list`."""

from collections import deque
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click
from msgspec.structs import replace

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.filters import Filters
from jobledger.adapters.client.times import to_datetime
from jobledger.adapters.client.views import JobInfo
from jobledger.adapters.commands import data, selection, terminal
from jobledger.adapters.commands.command import command, open_ledger
from jobledger.domain.job.state import Job
from jobledger.domain.quantities import format_duration
from jobledger.engine.messages import Summary

_PAGE = 25


@command("list")
@selection.filter_options
@click.option("--limit", "-n", type=click.IntRange(1, 100_000), help="Show only the newest N.")
@data.csv_option
def list_jobs(limit: int | None, as_json: bool, as_csv: bool, **given: Any) -> None:
    """List the newest jobs, with an array as one row.

    With --json or --csv, every job is listed, oldest first, and each element is a row.
    """
    ledger, filters = open_ledger(), selection.filters(given)
    jobs = _newest(ledger, filters, limit) if limit else ledger.jobs(**filters)
    if data.print_rows(jobs, JobInfo.__struct_fields__, as_json, as_csv):
        return None
    limit = limit or _PAGE
    found = ledger.port.newest(ledger.filter(**filters), limit + 1)
    if not found:
        return terminal.warn("No jobs match." if filters else "There are no jobs yet.")
    now = to_datetime(ledger.port.now())
    terminal.table(
        ("id", "name", "state", "owner", "site", "submitted", "ran", "detail"),
        [_row(summary, now) for summary in reversed(found[:limit])],
    )
    if len(found) > limit:
        terminal.warn(
            f"These are the newest {limit}. For more: --limit N, or --json or --csv for all."
        )


def _newest(ledger: Client, filters: Filters, limit: int) -> Iterator[JobInfo]:
    """The last `limit` jobs, which are all among the last `limit` numbers."""
    wanted = ledger.filter(**filters)
    numbers = tuple(summary.job.number for summary in ledger.port.newest(wanted, limit))
    wanted = replace(wanted, numbers=numbers)
    found: deque[Job] = deque(maxlen=limit)
    while numbers and (page := ledger.port.page(wanted, found[-1].id if found else None)):
        found.extend(page)
    yield from map(JobInfo.of, found)


def _row(summary: Summary, now: datetime) -> tuple[object, ...]:
    job = JobInfo.of(summary.job)
    ran = job.started_at and format_duration(
        ((job.ended_at or now) - job.started_at).total_seconds()
    )
    name = job.name if job.name is None or len(job.name) <= 32 else f"{job.name[:31]}…"
    id, detail = job.id, job.message
    if summary.counts is not None:
        id, detail = f"{job.id}[]", terminal.counted(summary.counts)
    elif job.cause:
        detail = f"{job.cause}: {job.message}"
    elif summary.job.unmet:
        detail = f"waits for {terminal.plural(summary.job.unmet, 'other job')}"
    return id, name, job.state, job.owner, job.site, job.submitted_at, ran, detail
