"""Making an array's elements. The array is whole once its parent is stored, so anyone may."""

from itertools import dropwhile, islice

from jobledger.domain.event import Fact
from jobledger.domain.job import events
from jobledger.domain.job.state import begin
from jobledger.engine import entry
from jobledger.engine.changes import Changes, event_id
from jobledger.engine.messages import CHUNK
from jobledger.projections import arrays

_ELEMENT = events.Submitted()


def fill(changes: Changes) -> bool:
    """Make one chunk of the oldest unfinished array's elements. False if there is no such array."""
    found = changes.know(arrays.unfilled(changes.database))
    if not found:
        return False
    [parent] = found
    spec = entry.spec_of(entry.submissions(changes.database, [parent.number])[parent.number])
    assert spec.array is not None
    waits_for = entry.others(changes, parent, spec)
    last = arrays.last_element(changes.database, parent.number)
    remaining = dropwhile(lambda index: index <= last, spec.array.indices())
    for index in islice(remaining, max(CHUNK // (1 + len(waits_for)), 1)):
        fact = Fact(changes.now, _ELEMENT)
        element = begin(parent.number, index, fact, parent)
        changes.begin(element, fact, event_id(parent, 1))
        entry.enter(changes, element, spec, waits_for)
    if next(remaining, None) is None:
        parent = changes.record(parent, [Fact(changes.now, events.ArrayFilled())])
        entry.enter(changes, parent, spec, [])
    return True
