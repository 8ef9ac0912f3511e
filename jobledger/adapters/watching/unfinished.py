"""The jobs that a watch has yet to see end, and what it infers from how they come and go."""

from collections.abc import Callable, Collection, Iterable

from msgspec import Struct

from jobledger.adapters.histories.report import Ending, Report, tell
from jobledger.domain.event import Fact
from jobledger.domain.job import events
from jobledger.domain.job.observed import sighting
from jobledger.domain.job.records import Record
from jobledger.domain.job.state import Job
from jobledger.domain.quantities import SECOND

#: The events that say how a job stands, and not that something happened.
STANDING = (events.Queued, events.Held, events.SeenRunning)
_VANISHED = Ending("failed", "it left the queue, and the scheduler no longer says how it ended")
_REQUEUED = Ending("requeued", "the scheduler requeued it")
_MISSES = 3


class _Entry(Struct):
    seen_at: int
    #: What the last poll that listed it said. Of one that is known from the ledger: its id there.
    facts: list[Fact] | str
    misses: int = 0
    missed_since: int = 0


class Unfinished:
    def __init__(
        self, jobs: Iterable[Job], story: Callable[[str], list[Fact]], grace: float
    ) -> None:
        self._entries = {str(job.native_id): _Entry(job.changed_at, job.id) for job in jobs}
        self._story, self._grace = story, grace * SECOND

    def missing_since(self, listed: Collection[str]) -> int | None:
        """When the first of those that are not listed was last seen."""
        return min((e.seen_at for id, e in self._entries.items() if id not in listed), default=None)

    def note(
        self, listed: list[Record], ended: list[Record], resubmitted: Collection[str], now: int
    ) -> list[Record]:
        """Takes a whole poll, and gives what follows from it: requeues, and ends untold."""
        inferred = [self._requeue(r) for r in listed if r.facts and r.native_id in resubmitted]
        for record in (*ended, *listed):
            last = record.facts[-1].data if record.facts else None
            if isinstance(last, STANDING):
                self._entries[record.native_id] = _Entry(now, record.facts)
            elif last is not None and not isinstance(last, events.AttemptFailed):
                self._entries.pop(record.native_id, None)
        present = {record.native_id for record in listed}
        for id, entry in list(self._entries.items()):
            entry.missed_since = entry.missed_since if entry.misses else now
            entry.misses = 0 if id in present else entry.misses + 1
            if entry.misses >= _MISSES and now - entry.missed_since >= self._grace:
                report = Report(state=_VANISHED, seen=entry.seen_at / SECOND)
                inferred.append(self._conclude(id, entry, report))
                del self._entries[id]
        return [record for record in inferred if record]

    def _requeue(self, record: Record) -> Record | None:
        """Without this, the new submit time would make it another job that reuses the id."""
        entry, at = self._entries.get(record.native_id), sighting(record.facts[0]).submitted_at
        if entry is None or at is None or (self._submitted_at(entry) or at) >= at:
            return None
        return self._conclude(record.native_id, entry, Report(state=_REQUEUED, ended=at / SECOND))

    def _conclude(self, id: str, entry: _Entry, report: Report) -> Record:
        submitted_at = self._submitted_at(entry)
        report.polled, report.submitted = True, submitted_at and submitted_at / SECOND
        before = [] if isinstance(entry.facts, str) else entry.facts
        return Record(0, id, [*before, tell(report)[-1]])

    def _submitted_at(self, entry: _Entry) -> int | None:
        facts = self._story(entry.facts) if isinstance(entry.facts, str) else entry.facts
        return max(filter(None, (sighting(fact).submitted_at for fact in facts)), default=None)
