"""Imports, answered straight from PostgreSQL."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from jobledger.domain import imports
from jobledger.domain.event import Fact, Recorded
from jobledger.domain.imports import IMPORT_PREFIX, ImportFinished, ImportRetracted, ImportStarted
from jobledger.domain.repeats import Repeats
from jobledger.domain.site import decisions as site_decisions
from jobledger.domain.site import state as site_state
from jobledger.domain.site.events import SITE_PREFIX
from jobledger.engine.changes import Changes, decide
from jobledger.engine.imports import retraction
from jobledger.engine.imports.filing import Filing
from jobledger.engine.imports.ours import Ours, PilotIndex
from jobledger.engine.imports.port import Delivery, Import, Stored
from jobledger.store import leases, log
from jobledger.store.database import Database


class ImportsService:
    def __init__(self, database: Database, set_up: Callable[[], Database]) -> None:
        self._database, self._set_up = database, set_up
        self._pilots = PilotIndex(database)

    def deliver(self, delivery: Delivery) -> Stored:
        site_decisions.check_name(delivery.source.site)
        return decide(self._set_up(), delivery.id, partial(_deliver, delivery, self._pilots))

    def listing(self) -> list[Import]:
        streams = sorted(
            log.read_streams(self._database, IMPORT_PREFIX), key=lambda s: s[0].position
        )
        return [_summary(stream) for stream in streams]

    def retract(self, id: str, reason: str | None) -> int:
        return retraction.retract(self._database, id, reason)


def _deliver(delivery: Delivery, pilots: PilotIndex, changes: Changes) -> Stored:
    database, now, name = changes.database, changes.now, delivery.source.site
    stream = log.read_stream(database, SITE_PREFIX + name)
    added = [] if stream else site_decisions.add_observed(now)
    site = site_state.fold(stream) if stream else site_state.begin(name, added[0])
    news = site_decisions.observe(site, delivery.nodes, delivery.dialect, now)
    for fact in added + news:
        fact.caused_by = imports.source(delivery.id, 1)

    arrivals: dict[str, list[Fact]] = {}
    for record in delivery.records:
        source = imports.source(delivery.id, record.line)
        for fact in record.facts:
            fact.caused_by = source
        if record.facts:
            arrivals.setdefault(record.native_id, []).extend(record.facts)
    filing = Filing(database, name, now, delivery.id)
    version = log.stream_version(database, delivery.id)
    filing.batch.extend(SITE_PREFIX + name, len(stream), added + news)
    if site.executor is not None:
        # Records of our own jobs are dropped. Any that was filed between the scheduler taking
        # the job and our recording its id is taken back.
        ours = Ours(database, name, pilots, delivery.records)
        rest = {
            native_id: [
                fact for fact in arrivals.pop(native_id, ()) if not ours.has(native_id, fact)
            ]
            for native_id in ours.native_ids
        }
        filing.file(rest, ours.has, "it is a job that this ledger submitted", delivery.only_news)
        if news:
            leases.disturb_all(database)
    filing.file(arrivals, only_news=delivery.only_news)

    repeats, finished = str(Repeats.at(filing.repeated)), delivery.finished
    is_overlap = False
    if finished and finished.sha256:
        finished = replace(finished, repeats=str(Repeats.read(finished.repeats, repeats)))
        is_overlap = bool(finished.repeats or finished.nodes) and not delivery.is_repeat
    if not version and (news or filing.used or is_overlap):
        filing.batch.prepend(delivery.id, Fact(now, delivery.source, None, delivery.id))
        version = 1
    if version and finished:
        filing.batch.add(delivery.id, version + 1, Fact(now, finished, None, delivery.id))
    filing.write()
    new_nodes = sum(len(getattr(fact.data, "nodes", ())) for fact in news)
    known = sum(1 for r in delivery.records if r.facts and r.facts[0].caused_by not in filing.used)
    known += len(delivery.nodes) - new_nodes
    return Stored(len(filing.batch.facts), known, bool(version), repeats)


def _summary(stream: list[Recorded]) -> Import:
    first, events = stream[0], [event.fact.data for event in stream]
    started = first.fact.data
    assert isinstance(started, ImportStarted)
    end = next((event for event in events if isinstance(event, ImportFinished)), None)
    state = "unfinished" if end is None else "finished"
    if any(isinstance(event, ImportRetracted) for event in events):
        state = "retracted"
    return Import(
        first.stream, started.site, started.file, started.format, first.actor,
        first.fact.occurred_at, state, end.records if end else None, end.sha256 if end else None,
    )  # fmt: skip
