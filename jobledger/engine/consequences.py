"""What a job's start or end means for its array, its trial or step, and its dependants."""

from jobledger.domain.event import PRESENT
from jobledger.domain.job import decisions
from jobledger.domain.job import dependencies as rules
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import WHOLE
from jobledger.domain.job.state import Job
from jobledger.engine import stories
from jobledger.engine.changes import Changes, event_id
from jobledger.engine.messages import CHUNK
from jobledger.projections import arrays, dependencies, listing

#: A round of queries costs about as much as settling this many dependencies.
_ROUND = 20


def settle(changes: Changes) -> bool:
    """Follow the consequences as far as one transaction may. True if some were left for later."""
    budget = CHUNK
    while changes.started or changes.ended:
        _tell_parents(changes)
        started, ended = changes.started, changes.ended
        changes.started, changes.ended = {}, {}
        if of_trials := [job for job in ended.values() if job.trial]:
            from jobledger.engine.experiments import trials

            trials.follow(changes, of_trials)
        if of_steps := [job for job in ended.values() if job.step]:
            from jobledger.engine.pipelines import stages

            stages.follow(changes, of_steps)
        changes.save_edges()
        only_started = started.keys() - ended.keys()
        edges = dependencies.waiting_for(changes.database, only_started, ended, max(budget, 0) + 1)
        changes.load(id for id, _ in edges)
        for id, dependency in edges:
            other = dependency.kind == "after" and started.get(dependency.job)
            other = other or ended[dependency.job]
            facts = rules.settle(changes.jobs[id], dependency, other, changes.now)
            changes.record(changes.jobs[id], facts, event_id(other, other.version))
        if len(edges) > max(budget, 0):
            _tell_parents(changes)
            dependencies.defer(
                changes.database, {*started, *ended, *changes.started, *changes.ended}
            )
            changes.started, changes.ended = {}, {}
            return True
        budget -= max(len(edges), _ROUND)
    return False


def resume(changes: Changes) -> bool:
    """Take up what `settle` left. True if there was anything."""
    ids = dependencies.take_deferred(changes.database, CHUNK)
    changes.load(ids)
    for id in ids:
        job = changes.jobs[id]
        if job.ended_at is not None:
            changes.ended[id] = job
        if job.started_at is not None:
            changes.started[id] = job
        elif job.own_retries or job.infrastructure_retries:
            # The attempt whose start was left for later may have failed since.
            for step in stories.steps(changes.database, id, PRESENT):
                if step.job.started_at is not None:
                    changes.started[id] = step.job
    return bool(ids)


def _tell_parents(changes: Changes) -> None:
    started = _parents(changes.started)
    ended = _parents(changes.ended)
    changes.load(started | ended)
    for id in sorted(started):
        changes.record(changes.jobs[id], decisions.start_array(changes.jobs[id], changes.now))
    for id in sorted(ended):
        parent = changes.jobs[id]
        changes.save_rows()
        if not arrays.has_open_elements(changes.database, parent.number):
            counts = listing.count(changes.database, JobFilter(numbers=(parent.number,)))
            changes.record(parent, decisions.end_array(parent, counts, changes.now))


def _parents(moved: dict[str, Job]) -> set[str]:
    return {str(job.number) for job in moved.values() if job.element != WHOLE}
