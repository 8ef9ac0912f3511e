"""What a job's own story says of why it waits, or why it failed."""

from collections.abc import Iterator
from itertools import chain

from jobledger.domain import retention
from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.job import events
from jobledger.domain.job.attempts import Attempt
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import STREAM_PREFIX
from jobledger.domain.job.state import CANCELLED, FAILED, HELD, STALLED, WAITING, Job, State
from jobledger.domain.quantities import SECOND, format_duration, format_time
from jobledger.domain.worker import WorkerJoined
from jobledger.engine import rescue, stories
from jobledger.engine.messages import Explanation, Reason, Step
from jobledger.engine.past import cuts
from jobledger.engine.why import moment, observed
from jobledger.engine.why.obstacles import NEVER, Obstacles
from jobledger.projections import dependencies, listing, removals
from jobledger.store import blobs
from jobledger.store.database import Database

_TAIL_BYTES, _TAIL_LINES, _MOST_DEPENDENCIES = 2000, 10, 20


def why(database: Database, id: str, cut: Cut) -> Explanation:
    story = stories.steps(database, id, cut)
    reasons = [*_reasons(database, story, cut), *_removals(database, story, cut)]
    return Explanation(id, story[-1].job.state, reasons)


def _removals(database: Database, story: list[Step], cut: Cut) -> Iterator[Reason]:
    job = story[-1].job
    tried = stories.attempts_in(database, story, cut) if job.attempt and not job.source else ()
    if tried and tried[-1].removed:
        yield Reason("output-removed", f"its output was {tried[-1].removed}")
    whole = f"{STREAM_PREFIX}{job.number}"
    gone = removals.last(database, whole, events.SandboxesRemoved) if job.sandboxes else None
    if gone and cut == PRESENT:
        yield Reason("sandboxes-removed", f"its input files were {retention.wording(gone)}")


def _reasons(database: Database, story: list[Step], cut: Cut) -> Iterator[Reason]:
    job = story[-1].job
    if job.source:
        yield from observed.reasons([step.event for step in story], job, cut != PRESENT)
    elif job.array_size:
        yield from _array(database, job, cut)
    elif job.state is FAILED:
        yield from _failure(database, story, cut)
    elif job.state in (HELD, WAITING):
        yield from _wait(database, story, cut)
    elif job.state is CANCELLED:
        yield Reason("cancelled", f"cancelled {_by(story, events.Cancelled)}")
    elif job.ended_at is not None:
        yield Reason("succeeded", f"attempt {job.attempt} succeeded at {format_time(job.ended_at)}")
    elif job.state is State.SUBMITTED:
        yield Reason("submitted", "its sanity checks had not been recorded yet")
    else:
        doing = "has claimed" if job.started_at is None else "is running"
        yield Reason(job.state, f"{job.worker} at site {job.site} {doing} attempt {job.attempt}")
        if job.native_id:
            says = f", and says that it waits: {job.message}" if job.message else ""
            yield Reason("scheduler", f"the site's scheduler has it as {job.native_id}{says}")
        elif job.message:
            yield Reason("scheduler", f"it waits for the site's scheduler: {job.message}")
        is_silent = job.state is STALLED or (cut == PRESENT and job.worker not in _alive(database))
        if is_silent and job.native_id:
            yield Reason(
                "silent-worker",
                "that worker has gone or fallen silent. The job goes on, and the next one that "
                f"the same user starts takes it up: jobledger worker --site {job.site}",
            )
        elif is_silent:
            yield Reason(
                "silent-worker",
                "that worker has fallen silent; unless it comes back, another will count the "
                "attempt as lost",
            )


def _array(database: Database, parent: Job, cut: Cut) -> Iterator[Reason]:
    counts = stories.element_counts(database, parent, cut) or {}
    summary = ", ".join(f"{count} {state}" for state, count in counts.items())
    yield Reason("array", f"{parent.array_size} elements: {summary}")
    states = [state for state in (FAILED, HELD, WAITING) if counts.get(state)]
    for element in _first_elements(database, parent, states, cut):
        for reason in why(database, element.id, cut).reasons:
            yield Reason(reason.code, f"{element.id}: {reason.message}")


def _first_elements(database: Database, parent: Job, states: list[State], cut: Cut) -> list[Job]:
    """One for each of the states."""
    if cut == PRESENT or not states:
        filters = (JobFilter(state=(state,), numbers=(parent.number,)) for state in states)
        return [each for wanted in filters for each in listing.page(database, wanted, None, 1)]
    firsts: dict[State, Job] = {}
    for each in stories.elements(database, parent, cut):
        if each.element < firsts.setdefault(each.state, each).element:
            firsts[each.state] = each
    return [firsts[state] for state in states if state in firsts]


def _failure(database: Database, story: list[Step], cut: Cut) -> Iterator[Reason]:
    job, failed = story[-1].job, _failed(story)
    if failed.problems:
        yield from (Reason("sanity", f"{p.check}: {p.message}") for p in failed.problems)
        return
    yield Reason(failed.cause, failed.message)
    if failed.dependency:
        yield Reason("root-failure", _root(database, story, cut))
        yield from _rerun_since(database, story, failed.dependency.job, cut)
        return
    tried = [a for a in stories.attempts_in(database, story, cut) if a.state == "failed"]
    if len(tried) > 1:
        causes = ", ".join(f"{attempt.number} ({attempt.cause})" for attempt in tried)
        yield Reason("attempts", f"these attempts failed: {causes}")
    elif job.needs.never_twice and failed.cause.is_infrastructure:
        yield Reason("never-twice", "it may have run, and must never run twice")
    if tried and (tail := _stderr_tail(database, tried[-1])):
        yield Reason("stderr", tail)


def _root(database: Database, story: list[Step], cut: Cut) -> str:
    """Follow failed dependencies back, each as it stood when it failed the next."""
    while story[-1].job.state is FAILED:
        job = story[-1].job
        if job.array_size:
            culprit = _failed_element(database, job, cut)
        else:
            dependency = _failed(story).dependency
            culprit = dependency.job if dependency else None
            cut = Cut(position=_last(story, events.Failed).event.position)
        if culprit is None:
            break
        story = stories.steps(database, culprit, cut)
    job = story[-1].job
    if job.state is FAILED:
        return f"it began with job {job.id}, which failed: {job.message}"
    if job.state is CANCELLED and not job.array_size:
        return f"it began with job {job.id}, cancelled {_by(story, events.Cancelled)}"
    return f"it began with job {job.id}, which {job.state.as_said}"


def _rerun_since(database: Database, story: list[Step], other: str, cut: Cut) -> Iterator[Reason]:
    theirs, failed_at = stories.steps(database, other, cut), _last(story, events.Failed).event
    later = (step.event for step in theirs if step.event.position > failed_at.position)
    if any(isinstance(event.fact.data, events.Rerun) for event in later):
        yield Reason(
            "rerun-since",
            f"job {other} has been rerun since, and {theirs[-1].job.state.as_said}; "
            f"this one comes back only with `jobledger rerun {story[-1].job.id}`",
        )


def _failed_element(database: Database, parent: Job, cut: Cut) -> str | None:
    """One that is failed now is the quick guess; after a rerun, only the log knows."""
    wanted = JobFilter(state=(FAILED,), numbers=(parent.number,))
    guesses = (
        stories.steps(database, each.id, cut)[-1].job
        for each in listing.page(database, wanted, None, 1)
    )
    elements = chain(guesses, stories.elements(database, parent, cut))
    return next((each.id for each in elements if each.state is FAILED), None)


def _wait(database: Database, story: list[Step], cut: Cut) -> Iterator[Reason]:
    job = story[-1].job
    now = cuts.time_of(database, cut)
    if job.state is HELD:
        message = f"held {_by(story, events.Held)}; `jobledger release {job.id}` lets it go"
        yield Reason("held", message)
    pending = dependencies.fold(step.event.fact for step in story)
    others = [stories.steps(database, each.job, cut) for each in pending[:_MOST_DEPENDENCIES]]
    for dependency, theirs in zip(pending, others, strict=False):
        state = theirs[-1].job.state
        yield Reason("dependency", f"it waits for {dependency}, and that job {state.as_said}")
    if len(pending) > _MOST_DEPENDENCIES:
        yield Reason("dependency", f"and for {len(pending) - _MOST_DEPENDENCIES} more")
    if job.excused:
        yield Reason(
            "excused", f"its failure at {job.excused[-1]} was that place's fault, and cost no retry"
        )
    if job.ready_at > now:
        when = f"{format_time(job.ready_at)}, in {format_duration((job.ready_at - now) / SECOND)}"
        if job.cause:
            message = (
                f"attempt {job.attempt} failed ({job.message}), and the retry is due at {when}"
            )
            yield Reason("backoff", message)
        else:
            yield Reason("start-time", f"it may not start before {when}")
    is_ready = job.state is WAITING and not pending and job.ready_at <= now
    then = moment.at(database, cut, now, job)
    obstacles = Obstacles(then, job, is_ready)
    yield from obstacles.reasons()
    if others and obstacles.can_ever_run() and (stuck := _hopeless(then, others, cut)):
        yield Reason("never", f"it depends on job {stuck.id}, which {NEVER}")


def _hopeless(then: moment.Moment, others: list[list[Step]], cut: Cut) -> Job | None:
    """One that no site could run, among these jobs and the nearest of those that they wait for."""
    found, seen = list(others), {story[-1].job.id for story in others}
    for story in found:
        job = story[-1].job
        if job.source or job.state not in (HELD, WAITING):
            continue
        if not Obstacles(then, job, False).can_ever_run():
            return job
        for each in dependencies.fold(step.event.fact for step in story):
            if each.job not in seen and len(seen) < _MOST_DEPENDENCIES:
                seen.add(each.job)
                found.append(stories.steps(then.database, each.job, cut))
    return None


def _alive(database: Database) -> dict[str, WorkerJoined]:
    return {each.worker: each.joined for each in rescue.presence(database) if each.alive}


def _stderr_tail(database: Database, attempt: Attempt) -> str:
    for file in attempt.outcome.files:
        if file.role == "stderr" and file.digest and file.size:
            data = b"".join(blobs.read(database, file.digest, max(file.size - _TAIL_BYTES, 0)))
            return "\n".join(data.decode(errors="replace").splitlines()[-_TAIL_LINES:])
    return ""


def _last(story: list[Step], kind: type) -> Step:
    return next(step for step in reversed(story) if isinstance(step.event.fact.data, kind))


def _failed(story: list[Step]) -> events.Failed:
    failed = _last(story, events.Failed).event.fact.data
    assert isinstance(failed, events.Failed)
    return failed


def _by(story: list[Step], kind: type) -> str:
    step = _last(story, kind)
    reason = f": {step.job.message}" if step.job.message else ""
    return f"by {step.event.actor} at {format_time(step.event.fact.occurred_at)}{reason}"
