"""`cancel`, `hold`, `release` and `rerun`."""

import sys
from typing import Any

import click

from jobledger.adapters.commands import data, selection, terminal
from jobledger.adapters.commands.command import Command, command, open_ledger
from jobledger.domain.errors import BadInput
from jobledger.domain.job.decisions import eligible
from jobledger.engine.messages import Action

_MOST_NAMED = 20


def _control(action: Action, done: str, help: str) -> Command:
    @command(action)
    @click.argument("jobs", nargs=-1)
    @selection.filter_options
    @click.option("--reason", help="Why, for the record.")
    @click.option("--yes", "-y", is_flag=True, help="Do not ask before changing jobs by filter.")
    def control(
        jobs: tuple[str, ...], reason: str | None, yes: bool, as_json: bool, **given: Any
    ) -> None:
        filters = selection.filters(given)
        if bool(jobs) == bool(filters):
            raise click.UsageError("choose jobs by id or by filter, but not both")
        ledger = open_ledger()
        if filters and not yes:
            wanted = eligible(action, ledger.filter(**filters))
            if count := sum(ledger.port.count(wanted).values()) if wanted else 0:
                _confirm(f"{action} {terminal.plural(count, 'job')}")
            else:
                return terminal.warn(f"No job that matches can be {done}.")
        results = getattr(ledger, action)(*jobs, reason=reason, **filters)
        changed = [result.id for result in results if result.changed]
        for result in results:
            if as_json:
                data.print_json(result)
            if result.error:
                terminal.warn(f"error: {result.error}")
        if not as_json and (changed or not any(result.error for result in results)):
            named = f": {' '.join(changed)}" if 0 < len(changed) <= _MOST_NAMED else "."
            print(f"{done.capitalize()} {terminal.plural(len(changed), 'job')}{named}")
        sys.exit(int(any(result.error for result in results)))

    control.help = (
        f"{help}\n\nName jobs by id or by filter. An array's id covers its elements, and "
        "'42[3-9]' some of them."
    )
    return control


def _confirm(what: str) -> None:
    try:
        is_sure = click.confirm(f"{what.capitalize()}?", err=True)
    except click.Abort:
        print(file=sys.stderr)
        raise BadInput(f"nothing was changed: to {what} without being asked, add --yes") from None
    if not is_sure:
        terminal.warn("Nothing was changed.")
        sys.exit(1)


cancel = _control("cancel", "cancelled", "Cancel jobs, and stop those that run.")
hold = _control("hold", "held", "Keep waiting jobs from starting.")
release = _control("release", "released", "Let held jobs start.")
rerun = _control("rerun", "requeued", "Put failed or cancelled jobs back in the queue.")
