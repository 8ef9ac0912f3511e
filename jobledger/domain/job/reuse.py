"""Schedulers reuse ids. This tells apart the jobs that have shared one."""

from bisect import bisect_right
from collections.abc import Sequence

from jobledger.domain.event import Fact
from jobledger.domain.job import events
from jobledger.domain.job.observed import may_be_requeue, sighting
from jobledger.domain.quantities import SECOND

_DAY = 86400 * SECOND
#: A record's stamp can be a little before the submit time that the scheduler gives the job.
_EARLY = 60 * SECOND
#: No job is unheard of for longer than this and then heard of again.
_SILENCE = 180 * _DAY
_FINAL = (events.Succeeded, events.Failed, events.Cancelled)


def separate(facts: Sequence[Fact]) -> list[list[Fact]]:
    """One id's events, in time order, as a list for each job. It reads only the set of events.

    A job is known by its submit time. An event without one joins the last job submitted before
    it, unless that had ended over a day earlier.
    """
    if not facts:
        return []
    by_submission: dict[int, list[Fact]] = {}
    undated = []
    for fact in facts:
        submitted_at = sighting(fact).submitted_at
        if submitted_at is None:
            undated.append(fact)
        else:
            by_submission.setdefault(submitted_at, []).append(fact)

    jobs: dict[int, list[Fact]] = {}
    before: list[Fact] = []
    for submitted_at, own in sorted(by_submission.items()):
        # Slurm gives a requeued job a new submit time.
        was_requeued = before and may_be_requeue(before[-1])
        if was_requeued and abs(submitted_at - before[-1].occurred_at) <= _DAY:
            before += own
        else:
            before = jobs[submitted_at] = own

    submissions, groups = list(jobs), list(jobs.values())
    reach = [_reach(own) for own in groups]
    strays: list[list[Fact]] = []
    for fact in undated:
        at = fact.occurred_at
        index = bisect_right(submissions, at + _EARLY) - 1
        if index >= 0 and at <= reach[index]:
            groups[index].append(fact)
        elif strays and at - strays[-1][-1].occurred_at <= _SILENCE:
            strays[-1].append(fact)
        else:
            strays.append([fact])
    groups += strays
    if len(groups) == 1:
        return [list(facts)]
    place = {id(fact): index for index, fact in enumerate(facts)}
    return [sorted(group, key=lambda fact: place[id(fact)]) for group in groups]


def _reach(own: list[Fact]) -> int:
    last = own[-1]
    return last.occurred_at + (_DAY if isinstance(last.data, _FINAL) else _SILENCE)
