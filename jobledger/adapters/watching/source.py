"""What a watch asks of a scheduler. A call with no whole answer raises `Outage`."""

import io
from collections.abc import Sequence
from datetime import UTC
from typing import NamedTuple, Protocol

from jobledger.adapters.executors.batch.shell import Done, Outage, Shell
from jobledger.adapters.histories import reading
from jobledger.adapters.histories.history import Item, Options
from jobledger.domain.errors import BadInput
from jobledger.domain.site.events import Node

#: The commands write times in the caller's zone, so they are told one that has no summer time.
_VARIABLES = {"TZ": "UTC", "LC_ALL": "C", "SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}


class Listing(NamedTuple):
    items: list[Item]
    #: Jobs that were requeued, and got a new submit time for it.
    resubmitted: frozenset[str] = frozenset()


class Source(Protocol):
    #: What `import --list` shows as the format.
    format: str

    def queue(self) -> Listing: ...

    def ended(self, since: int) -> list[Item] | None:
        """Jobs that ended after this second. None if the cluster keeps no history."""

    def nodes(self) -> list[Node]: ...


def run(shell: Shell, argv: Sequence[str], env: dict[str, str] | None = None) -> Done:
    return shell.run(argv, env=_VARIABLES | (env or {}))


def answer(done: Done, program: str) -> Done:
    if done.status:
        raise Outage(f"{program}: {done.complaint}")
    return done


def read(done: Done, program: str) -> list[Item]:
    """With the readers that `import` uses."""
    output = io.BytesIO(answer(done, program).stdout)
    try:
        return list(reading.read(program, output, Options(UTC)).items)
    except BadInput as error:
        raise Outage(str(error)) from None
