"""`--wait`, with which a command runs an experiment's or a pipeline's jobs itself."""

from collections.abc import Callable
from typing import Any

import click

from jobledger.adapters.client.client import Client
from jobledger.adapters.commands import terminal
from jobledger.adapters.commands.command import options


def wait_options(what: str) -> Callable[[Any], Any]:
    return options(
        click.option("--wait", is_flag=True, help=f"Run its {what} here until it ends."),
        click.option(
            "--slots", type=click.IntRange(1), help="CPUs for --wait to use. Default: all."
        ),
    )


def check_slots(wait: bool, slots: int | None) -> None:
    if slots and not wait:
        raise click.UsageError("--slots is for the worker that --wait runs: add --wait")


def show_last_words(ledger: Client, job: str, prefix: str) -> None:
    """The end of a failed job's stderr."""
    for reason in ledger.why(job).reasons:
        for line in reason.message.split("\n") if reason.code == "stderr" else ():
            terminal.warn(prefix + line)
