"""`token`."""

from typing import get_args

import click

from jobledger.adapters.client.granting import TokenInfo
from jobledger.adapters.commands import data, terminal
from jobledger.adapters.commands.command import Group, open_ledger
from jobledger.domain.token import Role


@click.group(cls=Group)
def token() -> None:
    """Grant and revoke access over HTTP. Both are events."""


@token.command()
@click.argument("name")
@click.option("--role", type=click.Choice(get_args(Role)), required=True)
@click.option("--site", help="The site that a worker's token is for.")
@click.option("--group", help="The group of the jobs that it submits. Default: NAME.")
@click.option("--expires", default="90d", show_default=True, help="How long it lasts.")
def create(
    name: str, role: Role, site: str | None, group: str | None, expires: str, as_json: bool
) -> None:
    """Print a new token that acts as NAME. It is shown only this once."""
    ledger = open_ledger()
    made = ledger.create_token(name, role, site=site, group=group, expires=expires)
    if as_json:
        data.print_json(made)
    else:
        print(made.token)
    if role in ("submitter", "operator") and not any(s.allows(name) for s in ledger.sites()):
        terminal.warn(
            f"No site runs {name}'s jobs yet. A job runs with its worker's rights, so if you "
            f"trust them: jobledger site set local --allow-owner {name}"
        )


@token.command("list")
@data.csv_option
def list_tokens(as_json: bool, as_csv: bool) -> None:
    """List every token that was ever granted."""
    _show(open_ledger().tokens(), as_json, as_csv)


@token.command()
@click.argument("token")
@click.option("--reason", help="Recorded with the revocation.")
def revoke(token: str, reason: str | None, as_json: bool) -> None:
    """End a token at once, by its id. A name ends all of that name's."""
    _show(open_ledger().revoke_token(token, reason=reason), as_json)


def _show(tokens: list[TokenInfo], as_json: bool, as_csv: bool = False) -> None:
    if not data.print_rows(tokens, TokenInfo.__struct_fields__, as_json, as_csv):
        terminal.table(
            ("id", "name", "role", "site", "state", "granted by", "expires"),
            [(t.id, t.name, t.role, t.site, t.state, t.granted_by, t.expires_at) for t in tokens],
        )
