"""Taking an import back, less whatever an import that stands has reported too."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice

from jobledger.domain import imports
from jobledger.domain.errors import NotFound
from jobledger.domain.event import Fact, Recorded
from jobledger.domain.imports import IMPORT_PREFIX, ImportFinished, ImportRetracted, ImportStarted
from jobledger.domain.job.ids import STREAM_PREFIX
from jobledger.domain.repeats import Repeats
from jobledger.domain.site import decisions as site_decisions
from jobledger.domain.site.events import SITE_PREFIX
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.engine.imports.filing import Filing
from jobledger.projections import jobs
from jobledger.store import leases, log
from jobledger.store.database import Database


def retract(database: Database, id: str, reason: str | None) -> int:
    """The import's own event comes last, so one that is interrupted can be repeated."""
    stream = log.read_stream(database, id) if id.startswith(IMPORT_PREFIX) else []
    if not stream:
        raise NotFound(f"there is no import {id!r}: see `jobledger import --list`")
    run = partial(decide, database, command_id("retract"))
    changed, done = 0, None
    # Two that are retracted at once would each spare what they share, for the other's sake.
    while (it := _Retraction(database, stream, reason)).void != done:
        for ids in it.touched():
            changed += run(partial(it.void_in_jobs, ids))
        run(it.conclude)
        done = it.void
    return changed


class _Retraction:
    def __init__(self, database: Database, stream: list[Recorded], reason: str | None) -> None:
        self._database, self._stream, self._reason = database, stream, reason
        self._id, self._site = stream[0].stream, _site(stream)
        #: This import, and the site's others that were retracted.
        self.void = {self._id}
        #: The `import.finished` of each that stands.
        self._standing: list[Recorded] = []
        for other in log.read_streams(database, IMPORT_PREFIX):
            if _site(other) == self._site and other[0].stream != self._id:
                if _find(other, ImportRetracted):
                    self.void.add(other[0].stream)
                else:
                    self._standing += _find(other, ImportFinished)
        self._spared = _repeats(self._standing)

    def touched(self) -> Iterator[list[str]]:
        """The jobs that it added to, and those where another's facts may have stayed for it."""
        prefix, start = imports.source_prefix(self._id), self._stream[0].position
        pages = log.streams_caused_by(self._database, prefix, start)
        for names in chain(pages, self._repeated() if len(self.void) > 1 else ()):
            yield [n.removeprefix(STREAM_PREFIX) for n in names if n.startswith(STREAM_PREFIX)]

    def _repeated(self) -> Iterator[set[str]]:
        names = (
            event.stream
            for first, last in _repeats(_find(self._stream, ImportFinished)).runs
            for start in range(first - 1, min(last, log.head(self._database)), log.PAGE)
            for event in log.read_after(self._database, start, min(start + log.PAGE, last))
        )
        while page := set(islice(names, log.PAGE)):
            yield page

    def void_in_jobs(self, ids: list[str], changes: Changes) -> int:
        filing = Filing(changes.database, self._site, changes.now, changes.caused_by, self._spared)
        filing.file(
            {str(job.native_id): [] for job in jobs.load(changes.database, ids)},
            lambda _, fact: imports.of_source(fact.caused_by) in self.void,
            self._reason,
        )
        filing.write()
        return len(filing.changed)

    def conclude(self, changes: Changes) -> None:
        database, now, name = changes.database, changes.now, SITE_PREFIX + self._site
        site = log.read_stream(database, name)
        facts = site_decisions.retract(site, self._id, self._standing, now)
        for version, fact in enumerate(facts, len(site)):
            changes.record_other(name, version, [fact], fact.caused_by)
        if facts:
            leases.disturb_all(database)
        stream = log.read_stream(database, self._id)
        if not _find(stream, ImportRetracted):
            changes.record_other(self._id, len(stream), [Fact(now, ImportRetracted(self._reason))])


def _site(stream: list[Recorded]) -> str:
    started = stream[0].fact.data
    assert isinstance(started, ImportStarted)
    return started.site


def _find(stream: list[Recorded], kind: type) -> list[Recorded]:
    return [event for event in stream if isinstance(event.fact.data, kind)]


def _repeats(finishes: Sequence[Recorded]) -> Repeats:
    ends = (event.fact.data for event in finishes)
    return Repeats.read(*(end.repeats for end in ends if isinstance(end, ImportFinished)))
