"""`sandbox`."""

import click

from jobledger.adapters.client.views import SandboxInfo
from jobledger.adapters.commands import data, terminal
from jobledger.adapters.commands.command import Group, open_ledger
from jobledger.domain.quantities import format_size


@click.group(cls=Group)
def sandbox() -> None:
    """Store input files once, for many jobs to use."""


@sandbox.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(readable=False))
@click.option("--owner", help="Store it for this owner.")
def put(paths: tuple[str, ...], owner: str | None, as_json: bool) -> None:
    """Store files and directories, and print the SB: name to give to --input.

    A sandbox that no job is given is purged after 15 days.
    """
    name = open_ledger().put_sandbox(*paths, owner=owner)
    if as_json:
        data.print_json({"name": name})
    else:
        print(name)


@sandbox.command("list")
@data.csv_option
def list_sandboxes(as_json: bool, as_csv: bool) -> None:
    """List the stored sandboxes."""
    rows = list(map(SandboxInfo.of, open_ledger().port.sandboxes()))
    if not data.print_rows(rows, SandboxInfo.__struct_fields__, as_json, as_csv):
        terminal.table(
            ("name", "owner", "size", "stored", "assigned"),
            [
                (r.name, r.owner, format_size(r.size), r.stored_at, "yes" if r.assigned else "no")
                for r in rows
            ],
        )
