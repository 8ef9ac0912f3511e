"""A site's state, and the fold that makes it."""

from msgspec import Struct
from msgspec.structs import replace

from jobledger.domain.event import Fact
from jobledger.domain.matching import Resources
from jobledger.domain.site import events

LOCAL = "local"
EVERYONE = "*"


class Site(Struct, frozen=True):
    name: str
    executor: str
    capacity: Resources
    owners: tuple[str, ...]
    storage: str | None
    version: int = 1
    state: str = "open"

    def allows(self, owner: str) -> bool:
        return owner in self.owners or EVERYONE in self.owners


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
    raise TypeError(f"{event.TYPE} cannot follow a site's first event")
