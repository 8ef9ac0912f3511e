"""One transaction's decisions: the events, and the projections that move with them."""

import os
from collections.abc import Callable, Collection, Iterable
from functools import reduce
from typing import Any, TypeVar

from jobledger.domain.event import Fact
from jobledger.domain.job import events
from jobledger.domain.job.ids import STREAM_PREFIX, WHOLE
from jobledger.domain.job.state import ACTIVE, WAITING, Job, evolve
from jobledger.domain.matching.shares import Consumption
from jobledger.projections import consumption, dependencies, dispatches, jobs
from jobledger.projections.documents import S, Table
from jobledger.store import environments, leases, locks, log
from jobledger.store.database import Database

T = TypeVar("T")

#: This many rows go with the append, to save a round trip. More would hold its lock too long.
_FEW = 8
#: The events that have rows in other tables than `jobs`.
_RARE = {events.Blocked, events.DependencyMet, events.Dispatched}


def command_id(name: str) -> str:
    """A name for one command, which every event that it causes carries."""
    return f"{name}-{os.urandom(4).hex()}"


def event_id(job: Job, version: int) -> str:
    """How `caused_by` names an event."""
    return f"{STREAM_PREFIX}{job.id}@{version}"


def decide(
    database: Database,
    caused_by: str,
    use_case: Callable[["Changes"], T],
    worker: str | None = None,
) -> T:
    """Run a use case under the decision lock, and commit what it recorded.

    It may be run again, so it must change nothing but the database.
    """
    return ask_and_decide(database, caused_by, lambda: use_case, worker)


def ask_and_decide(
    database: Database,
    caused_by: str,
    ask: Callable[[], Callable[["Changes"], T]],
    worker: str | None,
) -> T:
    """`ask` gives the use case, and queues queries for it that share the lock's round trip."""

    def transaction() -> T:
        with locks.deciding(database, at_once=False):
            use_case = ask()
            database.flush()
            changes = Changes(database, caused_by, worker)
            result = use_case(changes)
            changes.write()
        return result

    return locks.patiently(database, transaction)


class Changes:
    def __init__(self, database: Database, caused_by: str, worker: str | None) -> None:
        self.database = database
        self.now = database.now()
        self.caused_by = caused_by
        #: Every job read or changed so far, as it now stands.
        self.jobs: dict[str, Job] = {}
        #: Jobs whose dependants and parents have yet to hear of it, as they were at that moment.
        self.started: dict[str, Job] = {}
        self.ended: dict[str, Job] = {}
        #: The experiments that may now have room for more trials.
        self.stirred: set[int] = set()
        #: The pipelines that have steps to move on, and what those steps' jobs left.
        self.stirred_runs: set[int] = set()
        self.outcomes: dict[str, events.Outcome] = {}
        self._worker = worker
        self._documents: dict[Table[Any], dict[str, Any]] = {}
        self._unsaved_documents: dict[Table[Any], dict[str, Any]] = {}
        self._batch = log.Batch()
        self._unsaved: dict[str, Job] = {}
        self._new_edges: list[dependencies.Edge] = []
        self._met_edges: list[dependencies.Edge] = []
        self._done_waiting: list[str] = []
        self._dispatches: list[dispatches.Dispatch] = []
        self._disturbed: set[str] = set()
        self._spent_environments: list[int] = []
        self._consumption = Consumption()
        self._wake = False

    @property
    def is_empty(self) -> bool:
        return not self._batch.facts

    def load(self, ids: Iterable[str]) -> None:
        """Bring those of the jobs that exist into `jobs`."""
        self.know(jobs.load(self.database, {id for id in ids if id not in self.jobs}))

    def know(self, found: Iterable[Job]) -> list[Job]:
        """Take in rows that a query gave, and give them as they stand in this transaction."""
        return [self.jobs.setdefault(job.id, job) for job in found]

    def begin(self, job: Job, fact: Fact, caused_by: str) -> None:
        """Record a job's first event."""
        id = job.id
        fact.caused_by = caused_by
        self._batch.add(STREAM_PREFIX + id, 1, fact)
        self.jobs[id] = self._unsaved[id] = job
        self._wake = True

    def record(self, job: Job, facts: list[Fact], caused_by: str | None = None) -> Job:
        if not facts:
            return job
        id, before = job.id, job
        stream = STREAM_PREFIX + id
        for fact in facts:
            fact.caused_by = caused_by or self.caused_by
            previous, job = job, evolve(job, fact)
            if previous.started_at is not None:
                self._consumption.note(previous, job)
            self._batch.add(stream, job.version, fact)
            event = fact.data
            if isinstance(event, events.Started | events.ArrayStarted):
                self.started[id] = job
            elif type(event) in _RARE:
                self._note(id, fact)
        self.jobs[id] = self._unsaved[id] = job

        if job.ended_at is not None and before.ended_at is None:
            self.ended[id] = job
            if job.step and isinstance(event, events.Succeeded):
                self.outcomes[id] = event.outcome
            if before.unmet:
                self._done_waiting.append(id)
            if job.needs.inherits_env and job.element == WHOLE:
                self._spent_environments.append(job.number)
        elif job.state is WAITING:
            self._wake = True
        if before.worker != self._worker and before.worker and before.state in ACTIVE:
            self._disturbed.add(before.worker)
        return job

    def _note(self, id: str, fact: Fact) -> None:
        match fact.data:
            case events.Blocked(after=after):
                self._new_edges += [(id, dependency) for dependency in after]
            case events.DependencyMet(dependency=dependency):
                self._met_edges.append((id, dependency))
            case events.Dispatched():
                self._dispatches.append(dispatches.of(id, fact))

    def documents(self, table: Table[S], ids: Collection[str]) -> list[S]:
        """Those of the table's states that exist, as they stand in this transaction."""
        known = self._documents.setdefault(table, {})
        unknown = [id for id in ids if table.prefix + id not in known]
        known |= {state.stream: state for state in table.load(self.database, unknown)}
        return [known[name] for id in ids if (name := table.prefix + id) in known]

    def remember(self, table: Table[S], stream: str, state: S) -> None:
        """Take in a state that a query gave, unless it has changed in this transaction."""
        self._documents.setdefault(table, {}).setdefault(stream, state)

    def begin_document(
        self, table: Table[S], state: S, fact: Fact, caused_by: str | None = None, *, wake: bool
    ) -> None:
        """Record the first event of a stream, which leads to `state`."""
        self.record_other(state.stream, 0, [fact], caused_by, wake)
        self._keep(table, state)

    def record_document(
        self,
        table: Table[S],
        state: S,
        facts: list[Fact],
        caused_by: str | None = None,
        *,
        wake: bool,
    ) -> S:
        """Record more events of a stream, and give the state that they lead to."""
        if facts:
            self.record_other(state.stream, state.version, facts, caused_by, wake)
            self._keep(table, state := reduce(table.evolve, facts, state))
        return state

    def _keep(self, table: Table[S], state: S) -> None:
        stream = state.stream
        self._documents.setdefault(table, {})[stream] = state
        self._unsaved_documents.setdefault(table, {})[stream] = state

    def record_other(
        self,
        stream: str,
        version: int,
        facts: list[Fact],
        caused_by: str | None = None,
        wake: bool = True,
    ) -> None:
        """Record events of a stream that is not a job's, and that stands at `version`."""
        for number, fact in enumerate(facts, version + 1):
            fact.caused_by = caused_by or self.caused_by
            self._batch.add(stream, number, fact)
            self._wake |= wake

    def save_rows(self) -> None:
        """Write the jobs' rows now, for a query that must see them."""
        if self._unsaved:
            jobs.save(self.database, list(self._unsaved.values()))
            self._unsaved.clear()
        self._save_others()

    def _save_others(self) -> None:
        if self._consumption.totals:
            consumption.add(self.database, self._consumption.totals)
            self._consumption.totals.clear()
        if self._dispatches:
            dispatches.save(self.database, self._dispatches)
            self._dispatches = []
        while self._unsaved_documents:
            table, states = self._unsaved_documents.popitem()
            table.save(self.database, states.values())

    def save_edges(self) -> None:
        if self._new_edges:
            dependencies.add(self.database, self._new_edges)
        if self._met_edges:
            dependencies.remove(self.database, self._met_edges)
        if self._done_waiting:
            dependencies.remove_jobs(self.database, self._done_waiting)
        self._new_edges, self._met_edges, self._done_waiting = [], [], []

    def flush(self) -> None:
        """Append the events so far, for others that are appended apart to come after them."""
        self.write()
        self._batch, self._unsaved, self._spent_environments = log.Batch(), {}, []

    def write(self) -> None:
        """The append comes last, so that its lock is held only until the commit."""
        if not self._batch.facts:
            return
        if len(self._unsaved) > _FEW:
            self.save_rows()
        self._save_others()
        self.save_edges()
        if self._spent_environments:
            environments.drop(self.database, self._spent_environments)
        if self._disturbed:
            leases.disturb(self.database, self._disturbed)
        events = self._batch.parameters(None, wake=self._wake or bool(self._disturbed))
        jobs.queue_changed(self.database, events, list(self._unsaved.values()))
