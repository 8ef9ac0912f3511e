"""`audit`."""

import sys
from collections import deque
from itertools import chain
from typing import Any

import click

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.views import EventInfo
from jobledger.adapters.commands import data, selection, terminal, wording
from jobledger.adapters.commands.command import command, open_ledger

_PAGE = 50


@command()
@click.option("--type", multiple=True, help="An event type, such as job.failed or 'site.*'.")
@click.option("--actor", multiple=True, help="Who did it.")
@click.option("--job", metavar="ID", help="A job, or an array with its elements.")
@click.option("--site", help="A site, with its workers and the jobs that it last had.")
@click.option("--cause", multiple=True, help="A cause of failure, or several with commas.")
@click.option("--caused-by", metavar="ID", help="The command, event or import behind it.")
@click.option("--since", metavar="TIME", help="Occurred then or later.")
@click.option("--until", metavar="TIME", help="Occurred before then.")
@click.option("--follow", "-f", is_flag=True, help="Go on printing events as they are recorded.")
@click.option("--limit", "-n", type=click.IntRange(1), help="Show only the newest N.")
@data.csv_option
def audit(follow: bool, limit: int | None, as_json: bool, as_csv: bool, **query: Any) -> None:
    """Show the newest events across all jobs, sites and workers.

    With --json or --csv, every event is printed, in the order of the log.
    """
    ledger, columns = open_ledger(), EventInfo.__struct_fields__
    query["cause"] = selection.parts_of(query["cause"])
    if not limit and data.print_rows(
        ledger.audit(**query, follow=follow), columns, as_json, as_csv, flush=follow
    ):
        return
    limit = limit or _PAGE
    newest, after = _newest(ledger, query, limit + 1)
    later = ledger.audit(**query, after=after, follow=True) if follow else ()
    if data.print_rows(chain(newest[-limit:], later), columns, as_json, as_csv, flush=follow):
        return
    header = ("position", "occurred", "stream", "event", "actor", "detail")
    terminal.table(header, map(_row, newest[-limit:]))
    sys.stdout.flush()
    for event in later:
        print("  ".join(terminal.coloured(terminal.cell(v)) for v in _row(event)), flush=True)
    if len(newest) > limit:
        terminal.warn(
            f"These are the newest {limit}. For more: --limit N, or --json or --csv for all."
        )


def _newest(ledger: Client, query: dict[str, Any], count: int) -> tuple[list[EventInfo], int]:
    """The last events that match, and the position to go on from."""
    # Looking back over ever longer stretches finds them without reading the whole log.
    head, reach = ledger.port.head(), count
    while True:
        found = deque(ledger.audit(**query, after=max(head - reach, 0)), count)
        if len(found) == count or reach >= head:
            return list(found), max(found[-1].position, head) if found else head
        reach *= 16


def _row(event: EventInfo) -> tuple[object, ...]:
    occurred = terminal.cell(event.occurred_at, precise=True)
    return (
        event.position,
        occurred,
        event.stream,
        event.type,
        event.actor,
        wording.event_detail(event),
    )
