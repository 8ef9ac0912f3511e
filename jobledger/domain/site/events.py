"""What can happen to a site."""

from jobledger.domain.event import Event
from jobledger.domain.matching import Resources

SITE_PREFIX = "site-"


class SiteAdded(Event, frozen=True):
    TYPE = "site.added"
    executor: str
    capacity: Resources
    #: Whose jobs may run there; `*` is everyone.
    owners: tuple[str, ...]
    #: The directory under which logical file names are found.
    storage: str | None = None


class OwnersChanged(Event, frozen=True):
    TYPE = "site.owners-changed"
    allowed: tuple[str, ...] = ()
    denied: tuple[str, ...] = ()


class StorageChanged(Event, frozen=True):
    TYPE = "site.storage-changed"
    storage: str
