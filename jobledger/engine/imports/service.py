"""Imports, answered straight from PostgreSQL."""

from collections.abc import Callable
from functools import partial

from jobledger.domain import imports
from jobledger.domain.errors import NotFound
from jobledger.domain.event import Fact, Recorded
from jobledger.domain.imports import IMPORT_PREFIX, ImportFinished, ImportRetracted, ImportStarted
from jobledger.domain.job.ids import STREAM_PREFIX
from jobledger.domain.site import decisions as site_decisions
from jobledger.domain.site import state as site_state
from jobledger.domain.site.events import SITE_PREFIX
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.engine.imports.filing import Filing
from jobledger.engine.imports.ours import Ours, PilotIndex
from jobledger.engine.imports.port import Delivery, Import, Stored
from jobledger.projections import jobs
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
        """The import's own event comes last, so one that is interrupted can be repeated."""
        database = self._database
        stream = log.read_stream(database, id) if id.startswith(IMPORT_PREFIX) else []
        if not stream:
            raise NotFound(f"there is no import {id!r}: see `jobledger import --list`")
        site, run = _summary(stream).site, partial(decide, database, command_id("retract"))
        changed = 0
        for streams in log.streams_caused_by(
            database, imports.source_prefix(id), stream[0].position
        ):
            ids = [
                name.removeprefix(STREAM_PREFIX)
                for name in streams
                if name.startswith(STREAM_PREFIX)
            ]
            changed += run(partial(_retract_from_jobs, id, site, ids, reason))
        run(partial(_conclude_retraction, id, site, reason))
        return changed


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

    if not version and (news or filing.used):
        filing.batch.prepend(delivery.id, Fact(now, delivery.source, None, delivery.id))
        version = 1
    if version and delivery.finished:
        filing.batch.add(delivery.id, version + 1, Fact(now, delivery.finished, None, delivery.id))
    filing.write()
    new_nodes = sum(len(getattr(fact.data, "nodes", ())) for fact in news)
    repeats = sum(
        1 for r in delivery.records if r.facts and r.facts[0].caused_by not in filing.used
    )
    return Stored(len(filing.batch.facts), repeats + len(delivery.nodes) - new_nodes, bool(version))


def _is_from(id: str) -> Callable[[Fact], bool]:
    prefix = imports.source_prefix(id)
    return lambda fact: str(fact.caused_by).startswith(prefix)


def _retract_from_jobs(
    id: str, site: str, ids: list[str], reason: str | None, changes: Changes
) -> int:
    filing = Filing(changes.database, site, changes.now, changes.caused_by)
    is_from = _is_from(id)
    filing.file(
        {str(job.native_id): [] for job in jobs.load(changes.database, ids)},
        lambda _, fact: is_from(fact),
        reason,
    )
    filing.write()
    return len(filing.changed)


def _conclude_retraction(id: str, site: str, reason: str | None, changes: Changes) -> None:
    database, now = changes.database, changes.now
    site_facts = [event.fact for event in log.read_stream(database, SITE_PREFIX + site)]
    voided = list(filter(_is_from(id), imports.standing(site_facts[1:])))
    changes.record_other(SITE_PREFIX + site, len(site_facts), site_decisions.retract(voided, now))
    if voided:
        leases.disturb_all(database)
    stream = log.read_stream(database, id)
    if _summary(stream).state != "retracted":
        changes.record_other(id, len(stream), [Fact(now, ImportRetracted(reason))])


def _summary(stream: list[Recorded]) -> Import:
    first, events = stream[0], [event.fact.data for event in stream]
    started = first.fact.data
    assert isinstance(started, ImportStarted)
    records = next((event.records for event in events if isinstance(event, ImportFinished)), None)
    state = "unfinished" if records is None else "finished"
    if any(isinstance(event, ImportRetracted) for event in events):
        state = "retracted"
    return Import(
        first.stream, started.site, started.file, started.format, first.actor,
        first.fact.occurred_at, state, records,
    )  # fmt: skip
