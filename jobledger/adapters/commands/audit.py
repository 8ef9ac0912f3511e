"""`audit`."""

import sys
from collections import deque
from typing import Any

import click

from jobledger.adapters.client.views import EventInfo
from jobledger.adapters.commands import data, terminal, wording
from jobledger.adapters.commands.command import command, open_ledger

_PAGE = 50


@command()
@click.option("--type", multiple=True, help="An event type, such as job.failed or 'site.*'.")
@click.option("--actor", multiple=True, help="Who did it.")
@click.option("--job", metavar="ID", help="A job, or an array with its elements.")
@click.option("--site", help="A site, with its workers and the jobs that it last had.")
@click.option("--since", metavar="TIME", help="Occurred then or later.")
@click.option("--until", metavar="TIME", help="Occurred before then.")
@click.option("--follow", "-f", is_flag=True, help="Go on printing events as they are recorded.")
@click.option("--limit", "-n", type=click.IntRange(1), default=_PAGE, help="Rows in the table.")
@data.csv_option
def audit(follow: bool, limit: int, as_json: bool, as_csv: bool, **query: Any) -> None:
    """Show the newest events across all jobs, sites and workers.

    With --json or --csv, every event is printed, in the order of the log.
    """
    ledger = open_ledger()
    everything = ledger.audit(**query, follow=follow)
    if data.print_rows(everything, EventInfo.__struct_fields__, as_json, as_csv, flush=follow):
        return
    # Looking back over ever longer stretches finds the newest without reading the whole log.
    head, reach = ledger.port.head(), limit + 1
    while True:
        newest = deque(ledger.audit(**query, after=max(head - reach, 0)), limit + 1)
        if len(newest) > limit or reach >= head:
            break
        reach *= 16
    header = ("position", "occurred", "stream", "event", "actor", "detail")
    terminal.table(header, [_row(event) for event in list(newest)[-limit:]])
    if follow:
        sys.stdout.flush()
        after = max(newest[-1].position, head) if newest else head
        for event in ledger.audit(**query, after=after, follow=True):
            print(
                "  ".join(terminal.coloured(terminal.cell(value)) for value in _row(event)),
                flush=True,
            )
    elif len(newest) > limit:
        terminal.warn(
            f"These are the newest {limit}. For more: --limit N, or --json or --csv for all."
        )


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
