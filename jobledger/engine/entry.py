"""A job entering the queue, whether new, an array's element, or run again."""

from collections.abc import Iterable

from jobledger.domain.job import decisions, dependencies
from jobledger.domain.job.events import Submitted
from jobledger.domain.job.ids import STREAM_PREFIX, split_id
from jobledger.domain.job.spec import Dependency, Spec
from jobledger.domain.job.state import Job
from jobledger.engine.changes import Changes
from jobledger.projections import listing
from jobledger.store import log
from jobledger.store.database import Database

#: Each dependency of a job, with the job that it is on, if there is one.
Others = list[tuple[Dependency, Job | None]]


def submissions(database: Database, numbers: Iterable[int]) -> dict[int, Submitted]:
    """The first events of these jobs, which hold their specs."""
    firsts = log.read_first_events(database, [f"{STREAM_PREFIX}{number}" for number in numbers])
    return {int(first.stream[len(STREAM_PREFIX) :]): first.fact.data for first in firsts}  # type: ignore[misc]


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
