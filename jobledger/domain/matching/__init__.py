"""Which waiting jobs a worker gets: requirements, limits, order and backfill."""

from msgspec import Struct

from jobledger.domain.capacity import Resources


class Room(Struct, frozen=True, omit_defaults=True):
    """What a worker can take now."""

    free: Resources
    #: For shapes whose jobs are proving very short: how many more it would queue up.
    ahead: dict[int, int] = {}
