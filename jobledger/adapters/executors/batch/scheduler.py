"""What the batch executor asks of a scheduler's dialect.

Every call that asks the scheduler raises `Outage` unless it has a whole, trustworthy answer. So a
job that is missing from an answer is one that the scheduler does not know.
"""

from collections.abc import Collection
from typing import NamedTuple, Protocol

from msgspec import Struct

from jobledger.adapters.histories.report import Ending, Standing
from jobledger.domain.job.spec import Script


class Full(Exception):
    """The scheduler surely made no job, and would later: a limit on queued jobs is reached."""


class Request(Struct, frozen=True):
    """One submission. The amounts are totals for a job, or for each element of an array."""

    #: Starts with `jl-`, and has only lower-case letters, digits and `-`. `find` looks for it.
    name: str
    #: The file for the scheduler's stdout and stderr, joined. An element's has `.INDEX` added.
    #: It is absolute, and has no blank, quote, backslash, `%`, `:`, `,` or `$`.
    log: str
    cpus: int = 1
    #: Bytes.
    memory: int | None = None
    gpus: int = 0
    #: Seconds. Round amounts up, never down.
    walltime: float | None = None
    queue: str | None = None
    account: str | None = None
    project: str | None = None
    #: Two or more indices, all below `largest_array()`.
    array: range | None = None
    #: Of a job script in either dialect. `local.dialects.script.layout` gives its nodes and tasks.
    script: Script | None = None
    #: Options in this scheduler's own words, quoted as in a directive: the site's, then the job's.
    kept: tuple[str, ...] = ()
    #: Licences and the like, if the job was written for this scheduler.
    resources: dict[str, int] = {}
    #: False forbids the scheduler to requeue it.
    may_rerun: bool = True


class Seen(NamedTuple):
    """What the scheduler says of a job, or of one element."""

    name: str
    #: An `Ending` only once its processes are gone. A `cancelled` one's message says by whom.
    state: Standing | Ending
    #: Why it waits. Leave out what changes with every poll, such as a time.
    reason: str | None = None
    has_started: bool = False
    cpu_seconds: float | None = None
    peak_memory: int | None = None


class Scheduler(Protocol):
    """Made from a `Shell` and the site's `Settings`, without a call. One thread uses it."""

    #: As in `Script.dialect` and `Origin.format`.
    dialect: str
    #: Bash, for use inside a job. In double quotes, the first two expand to the id that `poll`
    #: knows it by, and to its array index. The last is a command that prints its hosts, once each.
    own_id: str
    own_index: str
    own_hosts: str

    def largest_array(self) -> int:
        """An array's indices must be below this. 0 if there are no arrays."""

    def directives(self, request: Request) -> list[str]:
        """The request as the submit command's arguments. `Refused` if it cannot be said."""

    def submit(self, request: Request, script: str) -> str:
        """The id of the job, or of the whole array. `script` is bash, with its `#!` line.

        `Refused` has the scheduler's words. After `Outage`, the job may or may not have been made.
        """

    def element(self, array: str, index: int) -> str:
        """An element's id."""

    def find(self, name: str) -> str | None:
        """What `submit` gave, or would have given, for a request's name. It may have ended."""

    def poll(self, ids: Collection[str]) -> dict[str, Seen]:
        """These jobs and elements, in a fixed few calls. It may tell of others too."""

    def history(self, ids: Collection[str]) -> dict[str, Seen]:
        """Those that `poll` no longer lists. Empty where the cluster keeps no history."""

    def cancel(self, ids: Collection[str]) -> None:
        """One that is unknown, or has ended, is no error."""

    def last_words(self, log: str) -> Ending | None:
        """Why the scheduler stopped a job, if it wrote that in the request's `log`."""
