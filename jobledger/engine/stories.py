"""One job's story, read from the log, now or at a time in the past."""

from collections import Counter
from collections.abc import Iterator

from jobledger.domain.errors import NotFound
from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.job.attempts import attempts
from jobledger.domain.job.events import Submitted
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import STREAM_PREFIX, WHOLE, split_id
from jobledger.domain.job.state import Job, State
from jobledger.domain.ledger import CONTEXT_PREFIX, Context
from jobledger.engine.messages import Detail, Step
from jobledger.projections import jobs, listing
from jobledger.store import log
from jobledger.store.database import Database


def steps(database: Database, id: str, cut: Cut) -> list[Step]:
    """Each of the job's events, with the state that it led to."""
    stream = log.read_stream(database, STREAM_PREFIX + id)
    if not stream:
        raise NotFound(f"there is no job {id}")
    kept = [event for event in stream if cut.keeps(event)]
    if not kept:
        raise NotFound(f"job {id} did not exist yet at that point")
    number, element = split_id(id)
    parent = None if element == WHOLE else steps(database, str(number), PRESENT)[-1].job
    return [Step(*pair) for pair in zip(kept, jobs.steps(kept, parent), strict=True)]


def detail(database: Database, id: str, cut: Cut) -> Detail:
    story = steps(database, id, cut)
    job = story[-1].job
    whole = story if job.element == WHOLE else steps(database, str(job.number), PRESENT)
    submitted = whole[0].event.fact.data
    assert isinstance(submitted, Submitted) and submitted.spec and submitted.context
    return Detail(
        job,
        submitted.spec,
        context(database, submitted.context),
        attempts(step.event.fact for step in story),
        element_counts(database, job, cut),
    )


def context(database: Database, digest: str) -> Context:
    [first] = log.read_stream(database, CONTEXT_PREFIX + digest)
    assert isinstance(first.fact.data, Context)
    return first.fact.data


def element_counts(database: Database, job: Job, cut: Cut) -> dict[State, int] | None:
    if job.array_size is None:
        return None
    if cut == PRESENT:
        return listing.count(database, JobFilter(numbers=(job.number,)))
    return dict(Counter(element.state for element in elements(database, job, cut)))


def elements(database: Database, parent: Job, cut: Cut) -> Iterator[Job]:
    """An array's elements as they stood at the cut, folded from the log."""
    streams = log.read_streams(database, f"{STREAM_PREFIX}{parent.number}[")
    kept = ([event for event in stream if cut.keeps(event)] for stream in streams)
    return (jobs.fold(stream, parent) for stream in kept if stream)
