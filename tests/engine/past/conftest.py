"""Another scheduler's records, written by hand."""

from datetime import datetime
from itertools import count

import pytest

from jobledger.domain.event import Fact
from jobledger.domain.imports import ImportFinished, ImportStarted
from jobledger.domain.job import events
from jobledger.domain.job.events import Cause, Outcome, Sighting
from jobledger.domain.job.records import Record
from jobledger.engine.imports.port import Delivery


def microseconds(time):
    if isinstance(time, int):
        return time
    return int(datetime.fromisoformat(time if "+" in time else f"{time}+00:00").timestamp() * 1e6)


class Scheduler:
    """Times are microseconds, or text that is in UTC unless it says otherwise."""

    def __init__(self, port):
        self.port, self._numbers = port, count(1)

    def facts(self, submitted, started=None, ended=None, cause=None, used=None, **described):
        submitted = microseconds(submitted)
        seen = Sighting(submitted)
        facts = [Fact(submitted, events.Submitted(sighting=Sighting(submitted, **described)))]
        if started:
            facts.append(Fact(microseconds(started), events.Started(seen)))
        if ended:
            outcome = Outcome(**used or {})
            end = (
                events.Failed(Cause(cause), cause, outcome, sighting=seen)
                if cause
                else events.Succeeded(outcome, seen)
            )
            facts.append(Fact(microseconds(ended), end))
        return facts

    def deliver(self, by_id, periods=(), site="hpc", **more):
        """Import one file, and give the import's id."""
        id = f"import-{next(self._numbers)}"
        records = [Record(line, str(n), facts) for line, (n, facts) in enumerate(by_id.items(), 1)]
        periods = tuple(tuple(map(microseconds, period)) for period in periods)
        finished = ImportFinished(len(records), 0, periods)
        source = ImportStarted(site, f"/logs/{id}", "test")
        stored = self.port.imports.deliver(Delivery(id, source, records, finished=finished, **more))
        return id if stored.has_begun else None

    def ran(self, *times, **fields):
        return self.deliver({next(self._numbers): self.facts(*times, **fields)})


@pytest.fixture(scope="session")
def scheduler_of():
    return Scheduler


@pytest.fixture
def scheduler(ledger):
    return Scheduler(ledger.port)
