"""A site's state, and the fold that makes it."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from jobledger.domain.capacity import Resources
from jobledger.domain.event import Fact
from jobledger.domain.imports import standing
from jobledger.domain.site import events

LOCAL = "local"
EVERYONE = "*"


class Site(Struct, frozen=True):
    name: str
    executor: str | None
    capacity: Resources
    owners: tuple[str, ...]
    storage: str | None
    version: int = 1
    state: str = "open"
    nodes: tuple[events.Node, ...] = ()
    dialect: events.Dialect | None = None

    def allows(self, owner: str) -> bool:
        return owner in self.owners or EVERYONE in self.owners


def fold(name: str, facts: Sequence[Fact]) -> Site:
    site = evolve(name, None, facts[0])
    for fact in standing(facts[1:]):
        site = evolve(name, site, fact)
    return replace(site, version=len(facts))


def evolve(name: str, site: Site | None, fact: Fact) -> Site:
    event = fact.data
    if site is None:
        assert isinstance(event, events.SiteAdded)
        return Site(name, event.executor, event.capacity, event.owners, event.storage)
    site = replace(site, version=site.version + 1)
    match event:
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
