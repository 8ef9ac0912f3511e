"""A site as `site list` and `site show` give it."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.times import to_datetime
from jobledger.adapters.commands import data, site_wording, terminal, wording
from jobledger.adapters.executors.installed import is_installed
from jobledger.domain.capacity import Resources
from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.quantities import format_size
from jobledger.domain.site.description import Description
from jobledger.domain.site.state import Site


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


class _Quarantine(Struct):
    node: str | None
    since: datetime
    probe_at: datetime
    jobs: int
    owners: int
    failed_probes: int


class SiteInfo(Struct):
    name: str
    state: str
    executor: str | None
    #: Its bounds; or where it has none, what was seen of it.
    cpus: int | None
    memory_bytes: int | None
    gpus: int | None
    owners: tuple[str, ...]
    storage: str | None
    dialect: str | None
    nodes: list[_Node]
    #: Who gave it its state, when and why.
    state_by: str | None
    state_at: datetime | None
    state_reason: str | None
    #: On this machine.
    executor_installed: bool | None
    quarantines: list[_Quarantine]
    seen: Resources | None
    description: Description


def infos(ledger: Client, sites: list[Site], cut: Cut = PRESENT) -> list[SiteInfo]:
    workers = list(_workers(ledger, cut))
    installed = {name: is_installed(name) for name in {site.executor for site in sites} if name}
    return [
        _info(
            site, [it for at, it in workers if at == site.name], installed.get(site.executor or "")
        )
        for site in sites
    ]


def _workers(ledger: Client, cut: Cut) -> Iterator[tuple[str, _Node]]:
    present = {each.worker: each for each in ledger.port.workers()} if cut == PRESENT else {}
    joined = (
        {worker: each.joined for worker, each in present.items()}
        if cut == PRESENT
        else ledger.port.past.workers(cut)
    )
    for worker, it in joined.items():
        has, now = it.capacity, present.get(worker)
        heard = (now.alive, to_datetime(now.seen_at)) if now else (None, None)
        yield it.site, _Node(it.host, has.cpus, has.memory, has.gpus, worker, it.pid, *heard)


def _info(site: Site, workers: list[_Node], installed: bool | None) -> SiteInfo:
    nodes = workers + [
        _Node(n.name, n.cpus, n.memory, n.gpus, state=n.state, properties=n.properties, note=n.note)
        for n in site.nodes
    ]
    quarantines = [
        _Quarantine(
            q.node, to_datetime(q.since), to_datetime(q.probe_at), q.jobs, q.owners, q.failed_probes
        )
        for q in site.quarantines
    ]
    mark, seen = site.mark, None if site.capacity == Resources(0, 0, 0) else site.capacity

    def amount(name: str) -> int | None:
        bound: int | None = getattr(site.description, name)
        return getattr(seen, name, None) if bound is None else bound

    return SiteInfo(
        site.name, site.state, site.executor, amount("cpus"), amount("memory"), amount("gpus"),
        site.owners, site.storage, site.dialect, nodes,
        mark.by if mark else None, to_datetime(mark.at) if mark else None,
        mark.reason if mark else None, installed, quarantines, seen, site.description,
    )  # fmt: skip


def executor(site: SiteInfo) -> str | None:
    return f"{site.executor} (not installed)" if site.executor_installed is False else site.executor


def warn_if_not_installed(site: SiteInfo) -> None:
    if site.executor_installed is False:
        terminal.warn(
            f"note: no {site.executor} executor is installed here, so the jobs of site {site.name} "
            f"run only on workers that you start there: jobledger worker --site {site.name}"
        )


def show_table(sites: list[SiteInfo]) -> None:
    terminal.table(
        ("name", "state", "executor", "cpus", "memory", "gpus", "workers", "owners"),
        [
            (s.name, _state(s), executor(s), s.cpus, _memory(s), s.gpus,
             sum(bool(node.alive) for node in s.nodes), ", ".join(s.owners))
            for s in sites
        ],
    )  # fmt: skip


def _state(site: SiteInfo) -> str:
    nodes = [each.node for each in site.quarantines]
    if None in nodes:
        return f"{site.state}, quarantined"
    return (
        f"{site.state}, {terminal.plural(len(nodes), 'node')} quarantined" if nodes else site.state
    )


def show(site: SiteInfo, as_json: bool) -> None:
    if as_json:
        return data.print_json(site)
    described, seen = site_wording.lines(site.description), site.seen
    paths = [directory.path for directory in site.description.directories]
    terminal.pairs(
        {
            "name": site.name,
            "state": site.state,
            "set by": site.state_by,
            "set at": site.state_at,
            "reason": site.state_reason,
            "owners": ", ".join(site.owners) or "nobody",
            "dialect": site.dialect,
            "capacity seen": seen and wording.capacity(seen.cpus, seen.memory, seen.gpus),
            "storage": None if site.storage in paths else site.storage,
        }
        | described
        | {"executor": executor(site)}
    )
    if site.quarantines:
        print()
        terminal.table(
            ("quarantined", "since", "next probe", "failed probes", "evidence"),
            [
                (site_wording.place(q.node), q.since, q.probe_at, q.failed_probes,
                 site_wording.evidence(q.jobs, q.owners))
                for q in site.quarantines
            ],
        )  # fmt: skip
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


def _memory(node: _Node | SiteInfo) -> str | None:
    return None if node.memory_bytes is None else format_size(node.memory_bytes)
