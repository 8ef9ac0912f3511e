"""A job entering the queue, whether new, an array's element, or run again."""

from collections.abc import Callable, Iterable, Mapping

from jobledger.domain import retention
from jobledger.domain.errors import Refused
from jobledger.domain.event import Fact
from jobledger.domain.job import decisions, dependencies
from jobledger.domain.job.events import Failed, SandboxesRemoved, Submitted
from jobledger.domain.job.ids import STREAM_PREFIX, WHOLE, split_id
from jobledger.domain.job.spec import Dependency, Spec
from jobledger.domain.job.state import FINAL, Job
from jobledger.domain.ledger import inherited
from jobledger.engine.changes import Changes
from jobledger.projections import listing, removals
from jobledger.store import environments, log
from jobledger.store.database import Database

#: Each dependency of a job, with the job that it is on, if there is one.
Others = list[tuple[Dependency, Job | None]]


def submissions(database: Database, numbers: Iterable[int]) -> dict[int, Submitted]:
    """The first events of these jobs, which hold their specs."""
    return ask_submissions(database, numbers)() if database.is_set_up else {}


def ask_submissions(
    database: Database, numbers: Iterable[int], after_commit: bool = False
) -> Callable[[], dict[int, Submitted]]:
    streams = [f"{STREAM_PREFIX}{number}" for number in numbers]
    fetch = log.ask_first_events(database, streams, after_commit)
    return lambda: {int(each.stream[len(STREAM_PREFIX) :]): each.fact.data for each in fetch()}  # type: ignore[misc]


def spec_of(submitted: Submitted) -> Spec:
    assert submitted.spec is not None, "only an array element has no spec"
    return submitted.spec


def others(changes: Changes, job: Job, spec: Spec) -> Others:
    wanted = list(spec.after)
    if spec.singleton and spec.name:
        changes.save_rows()
        namesakes = listing.unfinished_named(
            changes.database, str(job.owner), spec.name, job.number
        )
        wanted += [Dependency("afterany", other.id) for other in namesakes]
    changes.load(dependency.job for dependency in wanted)
    # The sanity check for this can be off. Counting only earlier jobs also rules out cycles.
    return [
        (each, changes.jobs.get(each.job) if split_id(each.job)[0] < job.number else None)
        for each in dict.fromkeys(wanted)
    ]


def enter(changes: Changes, job: Job, spec: Spec, waits_for: Others) -> Job:
    if spec.hold:
        job = changes.record(job, decisions.hold(job, None, changes.now))
    return changes.record(job, dependencies.block(waits_for, changes.now)) if waits_for else job


def reenter(
    changes: Changes,
    job: Job,
    spec: Spec,
    reason: str | None,
    environment: Mapping[str, str] | None,
    admit: Callable[[Job], None] | None = None,
) -> list[Fact]:
    """Give a job back what it lost when it ended, and give the events that run it again.

    `environment` is its owner's, if it is the owner who asks. `admit` has the last word.
    """
    facts = decisions.rerun(job, reason, changes.now)
    if job.step and not job.trial:
        pipeline = job.step.partition(".")[0]
        raise Refused(
            f"job {job.id} is a pipeline's step: use `jobledger pipeline retry {pipeline}`"
        )
    if job.sandboxes:
        gone = removals.last(changes.database, f"{STREAM_PREFIX}{job.number}", SandboxesRemoved)
        retention.require_sandboxes(gone, f"job {job.id}", "submit it again")
    if job.sandboxes and job.trial:
        from jobledger.engine.experiments import trials

        trials.require_sandboxes(changes, int(job.trial.partition(".")[0]))
    blocked = dependencies.block(others(changes, job, spec), changes.now)
    if blocked and isinstance(failure := blocked[0].data, Failed):
        raise Refused(f"job {job.id} would fail at once, as {failure.message}")
    changes.load([str(job.number)])
    whole = changes.jobs[str(job.number)]
    if whole.state in FINAL and spec.inherit_env and environment is None:
        raise Refused(
            f"job {job.id} ran with {job.owner}'s environment, which is not kept: "
            f"only {job.owner} can run it again, from a shell or with an `environment`"
        )
    if admit is not None:
        admit(job)
    if whole.state in FINAL:
        if spec.inherit_env:
            variables = inherited(spec.inherit_env, environment or {})
            environments.put(changes.database, job.number, variables)
        if job.element != WHOLE:
            changes.record(whole, decisions.rerun(whole, reason, changes.now))
    if job.trial:
        from jobledger.engine.experiments import trials

        facts += trials.reopen(changes, job, reason)
    return facts + blocked
