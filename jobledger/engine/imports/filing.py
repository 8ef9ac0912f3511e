"""Filing observations under the jobs that they belong to."""

from collections.abc import Callable, Container, Mapping

from jobledger.domain.event import Fact, Recorded
from jobledger.domain.imports import source_prefix, standing
from jobledger.domain.job import events, news, observed, reuse
from jobledger.domain.job.ids import STREAM_PREFIX
from jobledger.domain.job.state import Job
from jobledger.projections import jobs, listing
from jobledger.store import log
from jobledger.store.database import Database

_REFILED = "a later record showed that these belong to another job with the same id"


class _Known:
    """A job that has had the id, as the log has it."""

    def __init__(self, number: int, stream: list[Recorded]) -> None:
        self.number, self.version, self.start = number, len(stream), stream[0].position
        self.facts: dict[observed.Identity, Fact] = {}
        #: Where it first had each, whether that event still stands or not.
        self.positions: dict[observed.Identity, int] = {}
        stands = set(map(id, standing([event.fact for event in stream])))
        for event in stream:
            if hasattr((fact := event.fact).data, "sighting"):
                self.positions.setdefault(key := observed.identity(fact), event.position)
                if id(fact) in stands:
                    self.facts[key] = fact


class Filing:
    """One transaction's changes to the observed jobs of a site. It needs the decision lock.

    All of an id's standing events are separated into jobs afresh whenever any is added or voided.
    That is what makes the result the same in whatever order the records come.
    """

    def __init__(
        self, database: Database, site: str, now: int, caused_by: str, spared: Container[int] = ()
    ) -> None:
        """No fact is voided that the log first had at one of the positions `spared`."""
        self._database, self._site, self._now, self._caused_by = database, site, now, caused_by
        self._spared, self._own = spared, source_prefix(caused_by)
        self.batch = log.Batch()
        #: The sources of the events that were new.
        self.used: set[str | None] = set()
        #: Where the log first had those that were not, and that another import brought.
        self.repeated: set[int] = set()
        self._new: list[Job] = []
        self.changed: list[Job] = []

    def file(
        self,
        arrivals: Mapping[str, list[Fact]],
        is_void: Callable[[str, Fact], bool] | None = None,
        reason: str | None = _REFILED,
        only_news: bool = False,
    ) -> None:
        """Add events by native id, and void those of these ids' that `is_void` picks."""
        known = self._load(arrivals)
        for native_id, facts in arrivals.items():
            siblings = known.get(native_id, [])
            everything: dict[observed.Identity, Fact] = {}
            for sibling in siblings:
                everything |= sibling.facts
            before, positions = len(everything), _first_positions(siblings)
            if is_void is not None:
                everything = {
                    k: f
                    for k, f in everything.items()
                    if not is_void(native_id, f) or positions[k] in self._spared
                }
            kept = len(everything)
            for fact in news.among(facts, everything) if only_news else facts:
                if (had := everything.setdefault(key := observed.identity(fact), fact)) is fact:
                    self.used.add(fact.caused_by)
                elif key in positions and not str(had.caused_by).startswith(self._own):
                    self.repeated.add(positions[key])
            for sibling in siblings:
                # A stream's first event is never void, and counting it joins two runs.
                if sibling.start + 1 in self.repeated:
                    self.repeated.add(sibling.start)
            if not before == kept == len(everything):
                groups = reuse.separate([everything[key] for key in sorted(everything)])
                self._assign(events.Observed(self._site, native_id), groups, siblings, reason)

    def write(self) -> None:
        if self.changed:
            jobs.save(self._database, self.changed)
        if self.batch.facts:
            parameters = self.batch.parameters(None, wake=False, now=self._now)
            if self._new:
                jobs.send_new(self._database, parameters, jobs.new_rows(self._new))
            else:
                log.send(self._database, parameters)
            log.receive(self._database)

    def _load(self, native_ids: Mapping[str, object]) -> dict[str | None, list[_Known]]:
        keys = [observed.key(self._site, native_id) for native_id in native_ids]
        found = sorted(listing.observed(self._database, keys), key=lambda job: job.number)
        streams = log.read_named(self._database, [STREAM_PREFIX + job.id for job in found])
        known: dict[str | None, list[_Known]] = {}
        for job in found:
            stream = streams[STREAM_PREFIX + job.id]
            known.setdefault(job.native_id, []).append(_Known(job.number, stream))
        return known

    def _assign(
        self,
        origin: events.Observed,
        groups: list[list[Fact]],
        siblings: list[_Known],
        reason: str | None,
    ) -> None:
        homes = _homes(groups, siblings)
        for index, group in enumerate(groups):
            if index in homes:
                self._update(origin, homes[index], group, reason)
            else:
                self._create(origin, group)
        if len(homes) < len(siblings):
            taken = set(homes.values())
            for sibling in siblings:
                if sibling not in taken:
                    self._update(origin, sibling, [], reason)

    def _create(self, origin: events.Observed, group: list[Fact]) -> None:
        stream = f"{STREAM_PREFIX}-{len(self._new) + 1}"
        self.batch.extend(stream, 0, [Fact(self._now, origin, None, group[0].caused_by), *group])
        self._new.append(observed.summarise(0, origin, group, len(group) + 1)[0])

    def _update(
        self, origin: events.Observed, known: _Known, group: list[Fact], reason: str | None
    ) -> None:
        wanted = set(map(id, group))
        voided = {str(fact.caused_by) for fact in known.facts.values() if id(fact) not in wanted}
        kept = {id(fact) for fact in known.facts.values() if fact.caused_by not in voided}
        facts = [fact for fact in group if id(fact) not in kept]
        if voided:
            retracted = events.Retracted(tuple(sorted(voided)), reason)
            facts.insert(0, Fact(self._now, retracted, None, self._caused_by))
        if facts:
            self.batch.extend(f"{STREAM_PREFIX}{known.number}", known.version, facts)
            version = known.version + len(facts)
            self.changed.append(observed.summarise(known.number, origin, group, version)[0])


def _first_positions(siblings: list[_Known]) -> dict[observed.Identity, int]:
    """A fact that has moved from job to job is still known by these."""
    if len(siblings) == 1:
        return siblings[0].positions
    everywhere = [pair for each in siblings for pair in each.positions.items()]
    return dict(sorted(everywhere, key=lambda pair: -pair[1]))


def _homes(groups: list[list[Fact]], siblings: list[_Known]) -> dict[int, _Known]:
    """A job keeps its number: each group goes to the stream that has most of it already.

    Events that give the submit time count first. Other groups get the streams that are empty.
    """
    if not siblings:
        return {}
    if len(groups) == len(siblings) == 1:
        return {0: siblings[0]}
    holders = {id(fact): at for at, each in enumerate(siblings) for fact in each.facts.values()}
    shares: dict[tuple[int, int], tuple[int, int]] = {}
    for index, group in enumerate(groups):
        for fact in group:
            if (at := holders.get(id(fact))) is not None:
                dated, held = shares.get((index, at), (0, 0))
                is_dated = observed.sighting(fact).submitted_at is not None
                shares[index, at] = dated + is_dated, held + 1
    homes: dict[int, _Known] = {}
    taken = set()
    for index, at in sorted(sorted(shares), key=shares.__getitem__, reverse=True):
        if index not in homes and at not in taken:
            homes[index] = siblings[at]
            taken.add(at)
    homeless = [index for index in range(len(groups)) if index not in homes]
    return homes | dict(zip(homeless, (each for each in siblings if not each.facts), strict=False))
