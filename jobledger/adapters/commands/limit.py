"""`limit`."""

import click

from jobledger.adapters.client.limiting import LimitInfo
from jobledger.adapters.commands import data, selection, terminal
from jobledger.adapters.commands.command import Group, open_ledger, options

_where_and_why = options(
    click.option("--site", help="The site that it holds at. Default: the whole ledger."),
    click.option("--reason", help="Recorded with the change, and shown by `why`."),
)


@click.group(cls=Group)
def limit() -> None:
    """Limit what users, groups and projects may run or queue, in PBS's syntax."""


@limit.command("set")
@click.argument("limits", nargs=-1, required=True, metavar="LIMIT...")
@_where_and_why
def set_limits(
    limits: tuple[str, ...], site: str | None, reason: str | None, as_json: bool
) -> None:
    """Add rules, or change their amounts. Jobs that run already go on.

    \b
    jobledger limit set 'max_run=[u:PBS_GENERIC=4],[u:alice=10]'
    jobledger limit set 'max_run_res.mem=[g:physics=64gb]' --site cluster
    jobledger limit set 'max_queued=[o:PBS_ALL=100000]' 'max_run_soft=[p:atlas=50]'
    """
    from jobledger.domain.capacity import BUILT_IN
    from jobledger.domain.policy.limits import parse

    ledger = open_ledger()
    _show(ledger.set_limits(*limits, site=site, reason=reason), as_json)
    known = {*BUILT_IN, *(name for each in ledger.sites() for name in each.description.resources)}
    named = {rule.resource for text in limits for rule in parse(text, site) if rule.resource}
    for name in sorted(named - known):
        terminal.warn(
            f"warning: no site has a resource {name}, so its limit holds nothing back yet; "
            f"there are {', '.join(sorted(known))}"
        )


@limit.command()
@click.argument("limits", nargs=-1, required=True, metavar="LIMIT...")
@_where_and_why
def unset(limits: tuple[str, ...], site: str | None, reason: str | None, as_json: bool) -> None:
    """Remove all the rules of a limit, such as max_run, or some, as in 'max_run=[u:alice]'."""
    _show(open_ledger().unset_limits(*limits, site=site, reason=reason), as_json)


@limit.command("list")
@click.option("--site", help="Only those that hold at this site.")
@data.csv_option
@selection.past_options
def list_limits(
    site: str | None,
    as_json: bool,
    as_csv: bool,
    as_of: str | None,
    known_at: str | None,
    position: int | None,
) -> None:
    """List the rules in force, with who set them."""
    found = open_ledger().limits(as_of=as_of, known_at=known_at, position=position)
    _show([each for each in found if site is None or each.site in (None, site)], as_json, as_csv)


def _show(limits: list[LimitInfo], as_json: bool, as_csv: bool = False) -> None:
    if data.print_rows(limits, LimitInfo.__struct_fields__, as_json, as_csv):
        return
    if not limits:
        return terminal.warn("No limit is set.")
    terminal.table(
        ("limit", "site", "set by", "set at", "reason"),
        [
            (each.limit, each.site or "all", each.set_by, each.set_at, each.reason)
            for each in limits
        ],
    )
