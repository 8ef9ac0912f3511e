"""One job's story, read from the log, now or at a time in the past."""

from collections import Counter
from collections.abc import Iterator

from jobledger.domain.errors import NotFound, NotYet, Refused
from jobledger.domain.event import PRESENT, Cut, Recorded
from jobledger.domain.job import observed
from jobledger.domain.job.attempts import Attempt, remove_output
from jobledger.domain.job.events import OutputRemoved, Retracted, Submitted
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import STREAM_PREFIX, WHOLE, split_id
from jobledger.domain.job.state import Job, State
from jobledger.domain.ledger import CONTEXT_PREFIX, Context
from jobledger.domain.quantities import format_time
from jobledger.engine.messages import Detail, Step
from jobledger.projections import dispatches, jobs, listing, removals
from jobledger.store import log
from jobledger.store.database import Database


def steps(database: Database, id: str, cut: Cut) -> list[Step]:
    """Each of the job's events, with the state that it led to."""
    stream = log.read_stream(database, STREAM_PREFIX + id)
    if not stream:
        raise NotFound(f"there is no job {id}")
    kept = [event for event in stream if cut.keeps(event)]
    if not kept:
        raise NotYet(f"job {id} did not exist yet at that point")
    number, element = split_id(id)
    parent = None if element == WHOLE else steps(database, str(number), PRESENT)[-1].job
    story = [Step(*pair) for pair in zip(kept, jobs.steps(kept, parent), strict=True)]
    if story[-1].job.source == "retracted" and cut != PRESENT and not _is_voided(kept):
        raise NotYet(f"job {id} did not exist yet at that point")
    return story


def _is_voided(stream: list[Recorded]) -> bool:
    return isinstance(stream[-1].fact.data, Retracted)


def resolve(database: Database, site: str, native_id: str) -> str:
    """The one job that a scheduler's id stands for."""
    names = {native_id, native_id.partition(".")[0]}
    found = listing.observed(database, [observed.key(site, name) for name in names])
    found = [job for job in found if job.source == "observed"]
    ours = jobs.load(database, {each.job for each in dispatches.find(database, site, names)})
    found = sorted(found + ours, key=lambda job: job.number)
    if not found:
        raise NotFound(f"site {site!r} has no job {native_id}")
    if len(found) > 1:
        candidates = ", ".join(
            f"{job.id} (of {job.owner}, {format_time(job.ready_at)})" for job in found
        )
        raise Refused(
            f"site {site} has used the id {native_id} more than once: name one of {candidates}"
        )
    return found[0].id


def attempts_in(database: Database, story: list[Step], cut: Cut) -> list[Attempt]:
    """Output that has been removed since is as absent from the past as from the present."""
    found, last = jobs.attempts_of([step.event for step in story]), story[-1].event
    if cut != PRESENT and (removal := removals.last(database, last.stream, OutputRemoved)):
        remove_output(found if removal.occurred_at > last.fact.occurred_at else (), removal)
    return found


def detail(database: Database, id: str, cut: Cut) -> Detail:
    story = steps(database, id, cut)
    job, attempts = story[-1].job, attempts_in(database, story, cut)
    if observed.require_standing(job).source:
        return Detail(job, None, None, attempts)
    whole = story if job.element == WHOLE else steps(database, str(job.number), PRESENT)
    submitted = whole[0].event.fact.data
    assert isinstance(submitted, Submitted) and submitted.spec and submitted.context
    return Detail(
        job,
        submitted.spec,
        context(database, submitted.context),
        attempts,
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
