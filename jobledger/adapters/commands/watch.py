"""`watch`."""

import signal
import sys
import threading
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import click

from jobledger.adapters.commands import data, terminal
from jobledger.adapters.commands.command import assignments, command, open_ledger
from jobledger.adapters.commands.terminal import plural

if TYPE_CHECKING:
    from jobledger.adapters.watching.watcher import Poll


@command()
@click.argument("site")
@click.option("--once", is_flag=True, help="Poll once, and stop.")
@click.option("--interval", default="30s", show_default=True, help="The time between polls.")
@click.option(
    "--scheduler", type=click.Choice(["slurm", "pbs"]), help="Default: the one that is found."
)
@click.option(
    "--option",
    "options",
    multiple=True,
    metavar="KEY=VALUE",
    help="In place of the site's own, such as ssh=HOST or bin=DIR.",
)
def watch(
    site: str,
    once: bool,
    interval: str,
    scheduler: str | None,
    options: tuple[str, ...],
    as_json: bool,
) -> None:
    """Record every job and node of a Slurm or PBS cluster, until stopped.

    It needs no privileges. A new name makes a site that runs nothing. What it records merges with
    any import of the same time.
    """
    given = assignments("option", options)
    is_first, stop = True, threading.Event()

    def on_poll(poll: "Poll") -> None:
        nonlocal is_first
        if as_json:
            data.print_json(poll)
        elif poll.events or is_first:
            when = "" if once else f"{terminal.cell(datetime.now(UTC))}  "
            seen = f"{plural(poll.jobs, 'job')} on {plural(poll.nodes, 'node')}"
            print(f"{when}Saw {seen}: {plural(poll.events, 'new event')}.")
        sys.stdout.flush()
        is_first = False

    # Setting the event in the handler itself could wait for a lock that this thread holds.
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop.set).start())
    last = open_ledger().watch_site(
        site, once=once, interval=interval, scheduler=scheduler,
        options=given, stop=stop, on_poll=on_poll,
        on_problem=terminal.warn,
    )  # fmt: skip
    sys.exit(int(once and last.rejected > 0))
