"""Files that a worker has uploaded, and whose report is late."""

from collections.abc import Iterator

from msgspec.structs import replace

from jobledger.domain.job.events import Stalled
from jobledger.domain.job.ids import STREAM_PREFIX
from jobledger.domain.job.reports import End
from jobledger.projections import queue
from jobledger.store import leases, log, unused_files
from jobledger.store.database import Database
from jobledger.store.unused_files import GRACE

_GONE = "it was removed under the retention policy before its worker reported it"


def awaited(database: Database, now: int) -> list[tuple[int, int]]:
    """The periods whose stamps keep a file: from a day ago on, and around each long silence.

    Nothing says whose an upload is, but a worker made it about when it was last heard.
    """
    silences = {at for at in _last_heard(database) if at < now - GRACE // 2}
    return [(now - GRACE, 1 << 62), *((at - GRACE, at + GRACE) for at in silences)]


def _last_heard(database: Database) -> Iterator[int]:
    """One that has come back may have more to upload before it reports."""
    yield from (lease.seen_at for lease in leases.everyone(database))
    attempts = {STREAM_PREFIX + job.id: job.attempt for job in queue.active(database)}
    for name, stream in log.read_named(database, attempts).items():
        for fact in (event.fact for event in stream):
            if isinstance(fact.data, Stalled) and fact.attempt == attempts[name]:
                yield fact.data.last_heard_at


def as_kept(database: Database, end: End) -> End:
    """A late report, which names no file that a cleaning has taken meanwhile."""
    files = tuple(
        replace(file, digest=None, note=_GONE)
        if file.digest and not unused_files.want(database, file.digest)
        else file
        for file in end.outcome.files
    )
    return replace(end, outcome=replace(end.outcome, files=files))
