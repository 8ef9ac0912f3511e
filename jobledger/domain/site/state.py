"""A site's state, and the fold that makes it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from jobledger.domain.capacity import Resources
from jobledger.domain.event import Fact, Recorded
from jobledger.domain.imports import standing
from jobledger.domain.site import events
from jobledger.domain.site.description import UNDESCRIBED, Description

LOCAL = "local"
EVERYONE = "*"

SiteState = Literal["open", "draining", "banned"]
_STATES: dict[type, SiteState] = {
    events.SiteOpened: "open",
    events.SiteDrained: "draining",
    events.SiteBanned: "banned",
}


class Mark(Struct, frozen=True):
    """Who did something, when, and why."""

    by: str
    at: int
    reason: str | None = None


class Quarantine(Struct, frozen=True):
    #: None for the whole site.
    node: str | None
    since: int
    #: From then on, it may run one job at a time.
    probe_at: int
    #: What the first event's evidence came to.
    jobs: int
    owners: int
    failed_probes: int = 0


class Site(Struct, frozen=True):
    name: str
    #: What was seen of it: the machine that the ledger was made on, or its imported nodes.
    capacity: Resources
    owners: tuple[str, ...]
    storage: str | None
    description: Description = UNDESCRIBED
    version: int = 1
    state: SiteState = "open"
    #: Who gave it that state. None if it has always been open.
    mark: Mark | None = None
    quarantines: tuple[Quarantine, ...] = ()
    nodes: tuple[events.Node, ...] = ()
    dialect: events.Dialect | None = None

    @property
    def executor(self) -> str | None:
        """None for a site that only holds imported history."""
        return self.description.executor

    def allows(self, owner: str) -> bool:
        return owner in self.owners or EVERYONE in self.owners

    def quarantine_of(self, node: str | None) -> Quarantine | None:
        """The one that covers a node: its own, or else the whole site's."""
        by_node = {each.node: each for each in self.quarantines}
        return by_node.get(node) or by_node.get(None)


def begin(name: str, fact: Fact) -> Site:
    added = fact.data
    assert isinstance(added, events.SiteAdded)
    description = replace(added.description, executor=added.executor)
    return Site(name, added.capacity, added.owners, added.storage, description)


def fold(stream: Sequence[Recorded]) -> Site:
    site = begin(stream[0].stream.removeprefix(events.SITE_PREFIX), stream[0].fact)
    stands = set(map(id, standing([event.fact for event in stream[1:]])))
    for event in stream[1:]:
        if id(event.fact) in stands:
            site = evolve(site, event)
    return replace(site, version=len(stream))


def evolve(site: Site, recorded: Recorded) -> Site:
    event, at = recorded.fact.data, recorded.fact.occurred_at
    site = replace(site, version=recorded.version)
    match event:
        case events.SiteChanged(fields=fields, after=after):
            changed = {name: getattr(after, name) for name in fields if hasattr(after, name)}
            return replace(site, description=replace(site.description, **changed))
        case events.SiteOpened() | events.SiteDrained() | events.SiteBanned():
            mark = Mark(recorded.actor, at, event.reason)
            return replace(site, state=_STATES[type(event)], mark=mark)
        case events.Quarantined(node=node, evidence=evidence, probe_at=probe_at, more=more):
            owners = len({each.owner for each in evidence})
            quarantine = Quarantine(node, at, probe_at, len(evidence) + more, owners)
            for earlier in (each for each in site.quarantines if each.node == node):
                quarantine = replace(
                    earlier, probe_at=probe_at, failed_probes=earlier.failed_probes + 1
                )
            return replace(site, quarantines=(*_others(site, node), quarantine))
        case events.QuarantineLifted(node=node):
            return replace(site, quarantines=_others(site, node))
        case events.OwnersChanged(allowed=allowed, denied=denied):
            return replace(site, owners=(*(o for o in site.owners if o not in denied), *allowed))
        case events.StorageChanged(storage=storage):
            return replace(site, storage=storage)
        case events.DialectSet(dialect=dialect):
            return replace(site, dialect=dialect)
        case events.NodesObserved(nodes=seen):
            by_name = {node.name: node for node in (*site.nodes, *seen)}
            nodes = tuple(by_name[name] for name in sorted(by_name))
            totals = (
                sum(getattr(n, field) or 0 for n in nodes) for field in Resources.__struct_fields__
            )
            return replace(site, nodes=nodes, capacity=Resources(*totals))
    raise TypeError(f"{event.TYPE} cannot follow a site's first event")


def _others(site: Site, node: str | None) -> tuple[Quarantine, ...]:
    return tuple(each for each in site.quarantines if each.node != node)
