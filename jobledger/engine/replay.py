"""Folding the log again: to see the state at some point, or to mend the projections."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from jobledger.domain.event import PRESENT, Cut, Recorded
from jobledger.domain.job.ids import STREAM_PREFIX, job_id
from jobledger.domain.job.state import Job, State
from jobledger.domain.matching.shares import Consumption
from jobledger.engine import stories
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.engine.messages import CHUNK, Replay
from jobledger.projections import (
    catalogue,
    consumption,
    dependencies,
    dispatches,
    file_uses,
    jobs,
)
from jobledger.projections.documents import Table
from jobledger.store import log
from jobledger.store.database import Database

_MOST_NAMED = 20

#: A job, and what it still waits for.
Folded = tuple[Job, list[dependencies.Edge]]


class Fold:
    """Streams come in the order of their names, so memory holds one job and its array's parent."""

    def __init__(self, streams: Iterator[list[Recorded]], cut: Cut) -> None:
        self._streams, self._cut = streams, cut
        self._parents: dict[int, Job] = {}
        self._events = self._position = 0
        self._states: Counter[State] = Counter()
        self.consumption = Consumption()

    def __iter__(self) -> Iterator[Folded]:
        """After an error, iterating again goes on with the next stream."""
        cut, parents = self._cut, self._parents
        for stream in self._streams:
            if cut != PRESENT and not (stream := [event for event in stream if cut.keeps(event)]):
                continue
            self._events += len(stream)
            self._position = max(self._position, stream[-1].position)
            name = stream[0].stream
            if not name.startswith(STREAM_PREFIX):
                continue
            number = name[len(STREAM_PREFIX) : name.index("[")] if name[-1] == "]" else 0
            parent = parents.get(int(number))
            job = jobs.fold(stream, parent)
            if job.attempt and job.source is None:
                consumption.fold(self.consumption, stream, job, parent)
            if job.array_size:
                parents = {n: p for n, p in parents.items() if job.id.startswith(p.id)}
                parents[job.number] = job
                self._parents = parents
            elif job.source != "retracted":
                self._states[job.state] += 1
            yield job, _edges(job, stream) if job.unmet else []

    def result(self, differing: list[str] | None = None, differences: int | None = None) -> Replay:
        states = {state: self._states[state] for state in State if self._states[state]}
        return Replay(self._events, self._position, states, differences, tuple(differing or ()))


def replay(database: Database, cut: Cut) -> Replay:
    fold = Fold(_streams(database, log.head(database)), cut)
    for _ in fold:
        pass
    return fold.result()


def rebuild(database: Database) -> Replay:
    """Compare every row with a fresh fold, and mend those that differ, while work goes on.

    Each chunk is mended in a transaction of its own, so stopping at any point harms nothing.
    """
    file_uses.rewind(database)
    totals, head = consumption.stored(database)
    fold = Fold(_streams(database, head), PRESENT)
    run = partial(decide, database, command_id("rebuild"))
    # Strays go first, since one may hold the key of a real job.
    strays = [job_id(*key) for key in jobs.remove_strays(database)]
    named, differences = strays[:_MOST_NAMED], len(strays)
    folded = iter(fold)
    while chunk := list(islice(folded, CHUNK)):
        if suspects := wrong(database, chunk):
            mended = run(partial(_mend, suspects))
            differences += len(mended)
            named = (named + mended)[:_MOST_NAMED]
    strays = dependencies.remove_strays(database)
    for table in catalogue.TABLES:
        strays += table.strays(database, remove=True)
        for states in table.folded(database):
            if names := table.differing(database, states):
                strays += run(partial(_mend_documents, table, names))
    strays += dispatches.strays(database, remove=True)
    for rows in dispatches.wrong(database):
        dispatches.save(database, rows)
        strays += [row.job for row in rows if row.job not in strays[:_MOST_NAMED]]
    if corrections := consumption.corrections(totals, fold.consumption.totals):
        run(lambda _: consumption.add(database, corrections))
        strays += sorted({f"the use by {owner}" for _, _, owner in corrections})
    return fold.result((named + strays)[:_MOST_NAMED], differences + len(strays))


def _streams(database: Database, head: int) -> Iterator[list[Recorded]]:
    yield from log.read_streams(database, "", until=head)


def _edges(job: Job, stream: list[Recorded]) -> list[dependencies.Edge]:
    return [(job.id, each) for each in dependencies.fold(event.fact for event in stream)]


def wrong(database: Database, chunk: list[Folded]) -> list[Folded]:
    """Those of the jobs whose rows say something else."""
    ids = {chunk[place][0].id for place in jobs.differing(database, [job for job, _ in chunk])}
    stored = set(dependencies.of_jobs(database, [job.id for job, _ in chunk]))
    ids.update(id for id, _ in stored ^ {edge for _, edges in chunk for edge in edges})
    return [each for each in chunk if each[0].id in ids]


def _mend(suspects: list[Folded], changes: Changes) -> list[str]:
    """A row may differ only because its job has moved on, so such jobs are folded again."""
    database = changes.database
    moved = log.moved_past(database, [(STREAM_PREFIX + job.id, job.version) for job, _ in suspects])
    if moved:
        again = [_refold(database, stream.removeprefix(STREAM_PREFIX)) for stream in moved]
        suspects = [each for each in suspects if STREAM_PREFIX + each[0].id not in moved]
        suspects += wrong(database, again)
    ids = [job.id for job, _ in suspects]
    if suspects:
        jobs.save(database, [job for job, _ in suspects])
        dependencies.remove_jobs(database, ids)
        dependencies.add(database, [edge for _, edges in suspects for edge in edges])
    return ids


def _mend_documents(table: Table[Any], streams: list[str], changes: Changes) -> list[str]:
    read = log.read_named(changes.database, streams)
    states = {name: table.fold(stream) for name, stream in read.items()}
    names = table.differing(changes.database, states)
    table.save(changes.database, [states[name] for name in names])
    return names


def _refold(database: Database, id: str) -> Folded:
    story = stories.steps(database, id, PRESENT)
    return story[-1].job, _edges(story[-1].job, [step.event for step in story])
