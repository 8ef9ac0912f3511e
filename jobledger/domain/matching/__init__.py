"""Which waiting jobs a worker gets: requirements, limits, order and backfill."""

from msgspec import Struct

from jobledger.domain.capacity import Resources


class Room(Struct, frozen=True, omit_defaults=True):
    """What a worker can take now."""

    free: Resources
    #: For shapes whose jobs are proving very short: how many more it would queue up behind those
    #: that it runs, and behind each that it is now given room for.
    ahead: dict[int, int] = {}
    depths: dict[int, int] = {}
    #: Of a pilot: the seconds within which a job must be sure to end.
    seconds: float | None = None
    #: It leaves to the site's pilots the jobs that suit them.
    spares_pilots: bool = False
