"""`site`."""

import os
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click
from msgspec import Struct

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.times import to_datetime
from jobledger.adapters.commands import data, selection, terminal, wording
from jobledger.adapters.commands.command import Group, open_ledger
from jobledger.domain.errors import NotFound
from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.quantities import format_size
from jobledger.domain.site.state import Site
from jobledger.engine.messages import SiteChange


class _Node(Struct):
    """A worker, or a node that another scheduler reported."""

    name: str
    cpus: int | None
    memory_bytes: int | None
    gpus: int | None
    worker: str | None = None
    pid: int | None = None
    #: Heartbeats are not history, so these two are known only of the present.
    alive: bool | None = None
    seen_at: datetime | None = None
    #: In the scheduler's own words.
    state: str | None = None
    properties: tuple[str, ...] = ()
    note: str | None = None


class _SiteInfo(Struct):
    name: str
    state: str
    executor: str | None
    cpus: int
    memory_bytes: int
    gpus: int
    owners: tuple[str, ...]
    storage: str | None
    dialect: str | None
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
                 sum(bool(node.alive) for node in s.nodes), ", ".join(s.owners))
                for s in sites
            ],
        )  # fmt: skip


@site.command()
@click.argument("name")
@selection.past_options
def show(name: str, as_json: bool, **past: Any) -> None:
    """Show a site, with its workers or its imported nodes."""
    ledger = open_ledger()
    cut = ledger.cut(**past)
    found = next((each for each in ledger.port.past.sites(cut) if each.name == name), None)
    if found is None:
        if any(each.name == name for each in ledger.sites()):
            raise NotFound(f"site {name} did not exist yet at that point")
        raise NotFound(f"there is no site {name!r}: see `jobledger site list`")
    _show(_info(ledger, found, cut), as_json)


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
        SiteChange(name, allow_owner, deny_owner, storage and os.path.abspath(storage))
    )
    _show(_info(ledger, changed), as_json)


def _workers(ledger: Client, site: str, cut: Cut) -> Iterator[_Node]:
    present = {each.worker: each for each in ledger.port.workers()} if cut == PRESENT else {}
    joined = (
        {worker: each.joined for worker, each in present.items()}
        if cut == PRESENT
        else ledger.port.past.workers(cut)
    )
    for worker, it in joined.items():
        if it.site == site:
            has, now = it.capacity, present.get(worker)
            heard = (now.alive, to_datetime(now.seen_at)) if now else (None, None)
            yield _Node(it.host, has.cpus, has.memory, has.gpus, worker, it.pid, *heard)


def _info(ledger: Client, site: Site, cut: Cut = PRESENT) -> _SiteInfo:
    nodes = [*_workers(ledger, site.name, cut)] + [
        _Node(n.name, n.cpus, n.memory, n.gpus, state=n.state, properties=n.properties, note=n.note)
        for n in site.nodes
    ]
    has = site.capacity
    return _SiteInfo(
        site.name, site.state, site.executor, has.cpus, has.memory, has.gpus, site.owners,
        site.storage, site.dialect, nodes,
    )  # fmt: skip


def _show(site: _SiteInfo, as_json: bool) -> None:
    if as_json:
        return data.print_json(site)
    terminal.pairs(
        {
            "name": site.name,
            "state": site.state,
            "executor": site.executor,
            "dialect": site.dialect,
            "capacity": wording.capacity(site.cpus, site.memory_bytes, site.gpus),
            "owners": ", ".join(site.owners) or "nobody",
            "storage": site.storage,
        }
    )
    if workers := [node for node in site.nodes if node.worker]:
        print()
        terminal.table(
            ("worker", "host", "pid", "cpus", "memory", "gpus", "alive", "last heard"),
            [
                (n.worker, n.name, n.pid, n.cpus, _memory(n), n.gpus,
                 None if n.alive is None else ("no", "yes")[n.alive], n.seen_at)
                for n in workers
            ],
        )  # fmt: skip
    if imported := [node for node in site.nodes if not node.worker]:
        print()
        terminal.table(
            ("node", "state", "cpus", "memory", "gpus", "properties", "note"),
            [
                (n.name, n.state, n.cpus, _memory(n), n.gpus, ",".join(n.properties), n.note)
                for n in imported
            ],
        )


def _memory(node: _Node) -> str | None:
    return None if node.memory_bytes is None else format_size(node.memory_bytes)
