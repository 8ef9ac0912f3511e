"""`site`."""

import os
from datetime import datetime

import click
from msgspec import Struct

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.times import to_datetime
from jobledger.adapters.commands import data, terminal, wording
from jobledger.adapters.commands.command import Group, open_ledger
from jobledger.domain.errors import NotFound
from jobledger.domain.quantities import format_size
from jobledger.domain.site.state import Site


class _Node(Struct):
    name: str
    worker: str
    pid: int
    cpus: int
    memory_bytes: int
    gpus: int
    alive: bool
    seen_at: datetime


class _SiteInfo(Struct):
    name: str
    state: str
    executor: str | None
    cpus: int
    memory_bytes: int
    gpus: int
    owners: tuple[str, ...]
    storage: str | None
    #: One for each worker.
    nodes: list[_Node]


@click.group(cls=Group)
def site() -> None:
    """See the sites where jobs run, and choose whose jobs they run."""


@site.command("list")
@data.csv_option
def list_sites(as_json: bool, as_csv: bool) -> None:
    """List the sites."""
    ledger = open_ledger()
    sites = [_info(ledger, each) for each in ledger.sites()]
    if not data.print_rows(sites, _SiteInfo.__struct_fields__, as_json, as_csv):
        terminal.table(
            ("name", "state", "executor", "cpus", "memory", "gpus", "workers", "owners"),
            [
                (s.name, s.state, s.executor, s.cpus, format_size(s.memory_bytes), s.gpus,
                 sum(node.alive for node in s.nodes), ", ".join(s.owners))
                for s in sites
            ],
        )  # fmt: skip


@site.command()
@click.argument("name")
def show(name: str, as_json: bool) -> None:
    """Show a site and its workers."""
    ledger = open_ledger()
    found = next((each for each in ledger.sites() if each.name == name), None)
    if found is None:
        raise NotFound(f"there is no site {name!r}: see `jobledger site list`")
    _show(_info(ledger, found), as_json)


@site.command("set")
@click.argument("name")
@click.option(
    "--allow-owner", multiple=True, metavar="NAME", help="Run this owner's jobs; * is all."
)
@click.option("--deny-owner", multiple=True, metavar="NAME", help="Stop running this owner's jobs.")
@click.option("--storage", type=click.Path(file_okay=False), help="The directory that holds LFNs.")
def set_site(
    name: str,
    allow_owner: tuple[str, ...],
    deny_owner: tuple[str, ...],
    storage: str | None,
    as_json: bool,
) -> None:
    """Change a site. A job runs with its worker's rights, so allow only owners whom you trust."""
    if not (allow_owner or deny_owner or storage):
        raise click.UsageError("give --allow-owner, --deny-owner or --storage")
    ledger = open_ledger()
    changed = ledger.port.set_site(
        name, allow_owner, deny_owner, storage and os.path.abspath(storage)
    )
    _show(_info(ledger, changed), as_json)


def _info(ledger: Client, site: Site) -> _SiteInfo:
    nodes = [
        _Node(
            w.joined.host, w.worker, w.joined.pid, w.joined.capacity.cpus, w.joined.capacity.memory,
            w.joined.capacity.gpus, w.alive, to_datetime(w.seen_at),
        )
        for w in ledger.port.workers()
        if w.joined.site == site.name
    ]  # fmt: skip
    has = site.capacity
    return _SiteInfo(
        site.name, site.state, site.executor, has.cpus, has.memory, has.gpus, site.owners,
        site.storage, nodes,
    )  # fmt: skip


def _show(site: _SiteInfo, as_json: bool) -> None:
    if as_json:
        return data.print_json(site)
    terminal.pairs(
        {
            "name": site.name,
            "state": site.state,
            "executor": site.executor,
            "capacity": wording.capacity(site.cpus, site.memory_bytes, site.gpus),
            "owners": ", ".join(site.owners) or "nobody",
            "storage": site.storage,
        }
    )
    if site.nodes:
        print()
        terminal.table(
            ("worker", "host", "pid", "cpus", "memory", "gpus", "alive", "last heard"),
            [
                (n.worker, n.name, n.pid, n.cpus, format_size(n.memory_bytes), n.gpus,
                 "yes" if n.alive else "no", n.seen_at)
                for n in site.nodes
            ],
        )  # fmt: skip
