"""`list`."""

from collections import deque
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from typing import Any

import click
from msgspec.structs import replace

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.times import to_datetime
from jobledger.adapters.client.views import JobInfo
from jobledger.adapters.commands import catching_up, data, selection, terminal
from jobledger.adapters.commands.command import command, open_ledger
from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.state import Job
from jobledger.domain.quantities import format_duration
from jobledger.engine.messages import Summary

_PAGE = 25


@command("list")
@selection.filter_options
@selection.past_options
@click.option("--limit", "-n", type=click.IntRange(1, 100_000), help="Show only the newest N.")
@data.csv_option
def list_jobs(limit: int | None, as_json: bool, as_csv: bool, **given: Any) -> None:
    """List the newest jobs, with an array as one row.

    With --json or --csv, every job is listed, oldest first, and each element is a row.
    """
    ledger = open_ledger()
    wanted, cut = ledger.select(**selection.filters(given))
    if cut != PRESENT:
        catching_up.catch_up(ledger)
    jobs = (
        _newest(ledger, wanted, cut, limit)
        if limit
        else chain.from_iterable(ledger.pages(wanted, cut))
    )
    if data.print_rows(map(JobInfo.of, jobs), JobInfo.__struct_fields__, as_json, as_csv):
        return None
    limit = limit or _PAGE
    found = ledger.newest(wanted, cut, limit + 1)
    if not found:
        nothing = "There are no jobs yet." if cut == PRESENT else "There were no jobs then."
        return terminal.warn(nothing if wanted == JobFilter() else "No jobs match.")
    now = to_datetime(ledger.port.now() if cut == PRESENT else ledger.port.past.time_of(cut))
    terminal.table(
        ("id", "name", "state", "owner", "site", "submitted", "ran", "detail"),
        [_row(summary, now) for summary in reversed(found[:limit])],
    )
    if len(found) > limit:
        terminal.warn(
            f"These are the newest {limit}. For more: --limit N, or --json or --csv for all."
        )


def _newest(ledger: Client, wanted: JobFilter, cut: Cut, limit: int) -> Iterator[Job]:
    """The last `limit` jobs, which are all among the last `limit` numbers."""
    if numbers := tuple(summary.job.number for summary in ledger.newest(wanted, cut, limit)):
        pages = ledger.pages(replace(wanted, numbers=numbers), cut)
        yield from deque(chain.from_iterable(pages), limit)


def _row(summary: Summary, now: datetime) -> tuple[object, ...]:
    job = JobInfo.of(summary.job)
    # Nothing is known of an imported job after it was last seen.
    until = job.ended_at or (to_datetime(summary.job.changed_at) if job.observed else now)
    ran = job.started_at and format_duration(max((until - job.started_at).total_seconds(), 0))
    if ran and job.observed and not job.ended_at:
        ran = None if until == job.started_at else f"{ran}+"
    site = f"{job.site}:{job.native_id}" if job.observed else job.site
    name = job.name if job.name is None or len(job.name) <= 32 else f"{job.name[:31]}…"
    id, detail = job.id, job.message
    if summary.counts is not None:
        id, detail = f"{job.id}[]", terminal.counted(summary.counts)
    elif job.observed and not job.is_final:
        detail = f"last seen {terminal.cell(to_datetime(summary.job.changed_at))}"
    elif job.cause:
        detail = f"{job.cause}: {job.message}"
    elif summary.job.unmet:
        detail = f"waits for {terminal.plural(summary.job.unmet, 'other job')}"
    return id, name, job.state, job.owner, site, job.submitted_at, ran, detail
