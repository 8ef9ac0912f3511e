"""How many more pilots a site's waiting jobs could keep busy."""

from fractions import Fraction
from math import ceil

from msgspec.structs import astuple

from jobledger.domain.capacity import Resources
from jobledger.domain.event import PRESENT
from jobledger.domain.matching import Room
from jobledger.domain.matching.matcher import Matcher
from jobledger.domain.site import black_holes, pilots
from jobledger.engine.messages import CHUNK, Backlog
from jobledger.engine.why.moment import Moment
from jobledger.engine.why.pilots import would_take
from jobledger.projections import queue, settings
from jobledger.store.database import Database


def backlog(database: Database, name: str) -> Backlog:
    """A round of matching for all the pilots that the site may have, of which nothing is recorded.

    So it heeds limits and the site's state, and reads no more jobs than those pilots could start.
    """
    site, moment = settings.site(database, name), Moment(database, PRESENT, database.now())
    kept = pilots.of(site.executor, site.description.options)
    alive = {w: j.pilot for w, j in moment.workers.items() if j.site == name and j.pilot}
    busy = alive.keys() & queue.holders(database) if alive else set()
    most = kept.most
    if under := site.quarantine_of(None):
        most = min(most, black_holes.may_probe(under, moment.held_at(name, None), moment.now))
    matcher = Matcher("", kept.capacity, site, moment.policy, moment.meters)
    room = Room(Resources(*(most * each for each in astuple(kept.capacity))), seconds=kept.longest)
    heads = moment.heads(matcher) if most else []
    jobs = matcher.match(heads, room, moment.scene(site), moment.now, CHUNK).jobs
    wanted = ceil(sum(Fraction(1, kept.capacity.room_for(job.needs)) for job in jobs))
    # One that has just joined is about to claim them.
    for joined in (moment.workers[worker] for worker in alive.keys() - busy):
        if not site.quarantine_of(joined.host):
            wanted -= bool(jobs) and would_take(joined, jobs[0], site, moment.now)
    return Backlog(
        site, max(min(wanted, most), 0), list(alive.values()), bool(busy or (alive and jobs))
    )
