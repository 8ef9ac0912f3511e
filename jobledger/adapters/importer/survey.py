"""What only a file as a whole shows: the time that it covers, and the order within a second."""

from msgspec.structs import replace

from jobledger.domain import imports
from jobledger.domain.job.events import Queued
from jobledger.domain.job.observed import sighting
from jobledger.domain.job.records import Record


class Survey:
    def __init__(self) -> None:
        self._days: dict[int, tuple[int, int]] = {}
        self._second = 0
        self._queues: dict[str, list[str | None]] = {}

    def note(self, record: Record, at: int) -> None:
        """`at` is the record's own time. A snapshot covers no time, and has no order."""
        fact = record.facts[-1]
        seen = sighting(fact)
        if seen.polled:
            return
        first, last = self._days.get(day := at // imports.GAP, (at, at))
        self._days[day] = (at if at < first else first), (at if at > last else last)
        if type(fact.data) is Queued:
            # A routing queue passes a job on within the second, and only the file knows which way.
            if at != self._second:
                self._second, self._queues = at, {}
            queues = self._queues.setdefault(record.native_id, [])
            if seen.queue not in queues:
                queues.append(seen.queue)
            if turn := queues.index(seen.queue):
                fact.data = Queued(replace(seen, turn=turn))

    def periods(self) -> tuple[tuple[int, int], ...]:
        return tuple(imports.merged(self._days.values()))
