"""Cancel, hold, release and rerun, by ids or by filter."""

from collections.abc import Callable, Sequence
from functools import partial

from jobledger.domain.errors import Refused
from jobledger.domain.event import Fact
from jobledger.domain.job import decisions, events
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import WHOLE, split_id
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import HELD, WAITING, Job
from jobledger.engine import consequences, entry, upkeep
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.engine.messages import CHUNK, Change, Control
from jobledger.engine.scheduling.limits import Gate
from jobledger.projections import jobs, listing
from jobledger.store.database import Database

_DECISIONS: dict[str, Callable[[Job, str | None, int], list[Fact]]] = {
    "cancel": decisions.cancel,
    "hold": decisions.hold,
    "release": decisions.release,
    "rerun": decisions.rerun,
}
_MOVES_FROM = {"hold": WAITING, "release": HELD}


def control(database: Database, request: Control) -> list[Change]:
    """Jobs are taken in the order of their ids, so a rerun reaches a job before its dependants."""
    upkeep.finish(database)
    run = partial(decide, database, command_id(request.action))
    results: list[Change] = []

    def each_page(wanted: JobFilter) -> None:
        after = None
        while page := run(
            partial(_page, request, decisions.eligible(request.action, wanted), after)
        ):
            results.extend(page)
            after = split_id(page[-1].id)

    def each_id(ids: Sequence[str]) -> None:
        for start in range(0, len(ids), CHUNK):
            results.extend(run(partial(_named, request, ids[start : start + CHUNK])))

    if request.filter is not None and not request.ids:
        each_page(request.filter)
    arrays = {job.id for job in jobs.load(database, request.ids) if job.array_size}
    plain: list[str] = []
    for id in sorted(set(request.ids), key=split_id):
        if id not in arrays:
            plain.append(id)
            continue
        each_id(plain)
        plain, before = [], len(results)
        each_page(JobFilter(numbers=(int(id),)))
        results.extend(run(partial(_parent, request, id, len(results) > before)))
    each_id(plain)
    if request.action in _MOVES_FROM:
        moved = (split_id(change.id) for change in results if change.changed)
        for number in sorted({number for number, element in moved if element != WHOLE}):
            run(partial(_follow, request, number))
    upkeep.finish(database)
    return results


def _page(
    request: Control, wanted: JobFilter | None, after: tuple[int, int] | None, changes: Changes
) -> list[Change]:
    found = listing.page(changes.database, wanted, after, CHUNK) if wanted else []
    return _apply(request, [job.id for job in changes.know(found)], changes)


def _named(request: Control, ids: Sequence[str], changes: Changes) -> list[Change]:
    changes.load(ids)
    return _apply(request, ids, changes)


def _apply(request: Control, ids: Sequence[str], changes: Changes) -> list[Change]:
    decision = _DECISIONS[request.action]
    specs: dict[int, Spec] = {}
    gate = None
    if request.action == "rerun":
        gate = Gate(changes.database, [changes.jobs[id] for id in ids if id in changes.jobs])
        firsts = entry.submissions(changes.database, {split_id(id)[0] for id in ids})
        specs = {
            n: first.spec
            for n, first in firsts.items()
            if isinstance(first, events.Submitted) and first.spec
        }
    results = []
    for id in ids:
        job = changes.jobs.get(id)
        if job is None:
            results.append(Change(id, None, False, f"there is no job {id}"))
            continue
        try:
            decisions.require_managed(job)
            facts = decision(job, request.reason, changes.now)
            if gate is not None:
                mine = (request.environment or None) if request.user == job.owner else None
                facts = entry.reenter(
                    changes, job, specs[job.number], request.reason, mine, gate.admit
                )
        except Refused as refusal:
            results.append(Change(id, job.state, False, str(refusal)))
        else:
            results.append(Change(id, changes.record(job, facts).state, bool(facts)))
    consequences.settle(changes)
    return results


def _follow(request: Control, number: int, changes: Changes) -> None:
    """Hold or release a parent along with the last of its elements, however they were chosen."""
    changes.load([str(number)])
    parent, before = changes.jobs[str(number)], _MOVES_FROM[request.action]
    left = JobFilter(state=(before,), numbers=(number,))
    if parent.state is before and not listing.page(changes.database, left, None, 1):
        changes.record(parent, _DECISIONS[request.action](parent, request.reason, changes.now))


def _parent(request: Control, id: str, any_element: bool, changes: Changes) -> list[Change]:
    """A parent follows its elements, and answers for them when the command applied to none."""
    changes.load([id])
    parent = changes.jobs[id]
    if parent.state is _MOVES_FROM.get(request.action):
        changes.record(parent, _DECISIONS[request.action](parent, request.reason, changes.now))
    if any_element:
        return []
    try:
        _DECISIONS[request.action](parent, request.reason, changes.now)
    except Refused as refusal:
        return [Change(id, parent.state, False, str(refusal))]
    return [Change(id, parent.state, False)]
