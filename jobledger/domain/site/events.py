"""What can happen to a site."""

from typing import Literal

from msgspec import Struct

from jobledger.domain.capacity import Resources
from jobledger.domain.event import Event
from jobledger.domain.job.events import Cause
from jobledger.domain.site.description import UNDESCRIBED, Description

SITE_PREFIX = "site-"

#: These give some of the same exit statuses different meanings.
Dialect = Literal["torque", "pbspro"]


class Node(Struct, frozen=True, omit_defaults=True):
    name: str
    #: In the scheduler's own words.
    state: str | None = None
    cpus: int | None = None
    memory: int | None = None
    gpus: int | None = None
    properties: tuple[str, ...] = ()
    note: str | None = None


class SiteAdded(Event, frozen=True):
    TYPE = "site.added"
    #: None for a site that only holds imported history.
    executor: str | None
    capacity: Resources
    #: Whose jobs may run there; `*` is everyone.
    owners: tuple[str, ...]
    #: The directory under which logical file names are found.
    storage: str | None = None
    description: Description = UNDESCRIBED


class SiteChanged(Event, frozen=True):
    """The two descriptions hold only the fields that are named."""

    TYPE = "site.changed"
    fields: tuple[str, ...]
    before: Description
    after: Description


class SiteOpened(Event, frozen=True):
    TYPE = "site.opened"
    reason: str | None = None


class SiteDrained(Event, frozen=True):
    TYPE = "site.drained"
    reason: str | None = None


class SiteBanned(Event, frozen=True):
    TYPE = "site.banned"
    reason: str | None = None


class Evidence(Struct, frozen=True, omit_defaults=True):
    """An attempt that failed quickly."""

    job: str
    attempt: int
    owner: str
    node: str
    cause: Cause
    failed_at: int
    seconds: float
    exit_code: int | None = None


class Quarantined(Event, frozen=True):
    """Recorded again whenever a probe fails."""

    TYPE = "site.quarantined"
    #: None for the whole site.
    node: str | None
    evidence: tuple[Evidence, ...]
    probe_at: int
    #: How many more failures there were than the evidence shows.
    more: int = 0


class QuarantineLifted(Event, frozen=True):
    TYPE = "site.quarantine-lifted"
    node: str | None
    reason: str | None = None


class OwnersChanged(Event, frozen=True):
    TYPE = "site.owners-changed"
    allowed: tuple[str, ...] = ()
    denied: tuple[str, ...] = ()


class StorageChanged(Event, frozen=True):
    TYPE = "site.storage-changed"
    storage: str


class NodesObserved(Event, frozen=True):
    """Nodes that are new, or that have changed."""

    TYPE = "site.nodes-observed"
    nodes: tuple[Node, ...]


class DialectSet(Event, frozen=True):
    TYPE = "site.dialect-set"
    dialect: Dialect


class SiteRetracted(Event, frozen=True):
    """Voids the stream's earlier events that these source records caused."""

    TYPE = "site.retracted"
    IS_TIMELESS = True
    sources: tuple[str, ...]
