"""What is news in a poll of a scheduler's queue, whose clock and counters never stand still."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from jobledger.domain.event import Fact
from jobledger.domain.job import events, observed, reuse
from jobledger.domain.job.events import NO_OUTCOME

_ANY_JOB = events.Observed("", "")


def among(arrivals: Sequence[Fact], known: Mapping[observed.Identity, Fact]) -> list[Fact]:
    """All that accounting says of an id, and of what snapshots say, only what makes a change."""
    fresh = {key: fact for fact in arrivals if (key := observed.identity(fact)) not in known}
    polled = [key for key, fact in fresh.items() if observed.sighting(fact).polled]
    if not polled:
        return list(fresh.values())
    whole = _standing({**known, **fresh})
    for key in sorted(polled, reverse=True):
        without = {other: fact for other, fact in fresh.items() if other != key}
        if _standing({**known, **without}) == whole:
            fresh = without
    return list(fresh.values())


def _standing(facts: Mapping[observed.Identity, Fact]) -> list[object]:
    """The jobs and their attempts, less all that changes by itself while a job waits or runs."""
    found: list[object] = []
    for group in reuse.separate([facts[key] for key in sorted(facts)]):
        job, attempts = observed.summarise(0, _ANY_JOB, group, 0)
        found.append(replace(job, changed_at=0))
        found += [
            replace(each, last_seen_at=None, outcome=NO_OUTCOME)
            if each.state == "running"
            else each
            for each in attempts
        ]
    return found
