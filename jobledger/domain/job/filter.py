"""How jobs are chosen, on every command that selects them."""

from msgspec import Struct

from jobledger.domain.job.events import Cause
from jobledger.domain.job.state import State


class JobFilter(Struct, frozen=True, omit_defaults=True):
    """A job must match every field that is set, and any one of that field's values."""

    state: tuple[State, ...] = ()
    owner: tuple[str, ...] = ()
    group: tuple[str, ...] = ()
    account: tuple[str, ...] = ()
    project: tuple[str, ...] = ()
    queue: tuple[str, ...] = ()
    site: tuple[str, ...] = ()
    cause: tuple[Cause, ...] = ()
    #: `*` stands for any text.
    name: tuple[str, ...] = ()
    #: All must be there. None stands for any value.
    labels: dict[str, str | None] | None = None
    #: On the time of submission; `until` is excluded.
    since: int | None = None
    until: int | None = None
    #: A number covers all of an array.
    numbers: tuple[int, ...] = ()
    #: Only lower numbers: the next page of a list that begins with the newest.
    below: int | None = None
    #: Only jobs that another scheduler ran, or only the ledger's own.
    observed: bool | None = None
