"""Matching waiting jobs to a worker."""

from collections.abc import Callable
from typing import NamedTuple

from jobledger.domain.job import decisions, events
from jobledger.domain.job.state import Job
from jobledger.domain.ledger import Context
from jobledger.domain.matching import Room
from jobledger.domain.matching.matcher import Matcher
from jobledger.domain.matching.meters import Meters
from jobledger.domain.matching.ranking import Ranking, arrival
from jobledger.domain.site import black_holes
from jobledger.domain.site.state import Site
from jobledger.domain.worker import WorkerJoined
from jobledger.engine import entry
from jobledger.engine.changes import Changes
from jobledger.engine.messages import CHUNK, Order
from jobledger.engine.scheduling.heads import Asked, Heads
from jobledger.engine.scheduling.scene import Present, SiteScene, Spending
from jobledger.projections import experiments, queue, settings
from jobledger.store import environments
from jobledger.store.database import Database


class Claim(NamedTuple):
    jobs: list[Job]
    #: When the next of the jobs that are not ready will be.
    due_at: int | None = None
    #: A limit keeps jobs back, so the end of another worker's job may bring work.
    is_metered: bool = False


class Claimer:
    """One worker's claims, under the settings that it was made with."""

    def __init__(self, database: Database, worker: str, joined: WorkerJoined) -> None:
        self._database, self._joined = database, joined
        self.policy, limits, _ = settings.rules(database)
        self.site = site = settings.site(database, joined.site)
        self._meters = Meters("max_run", limits, [site])
        self._matcher = Matcher(worker, joined.capacity, site, self.policy, self._meters)
        self._heads, self._spending = Heads(database, self._matcher), Spending(database)
        self._matched = events.Matched(site.name, worker)

    def present(self, now: int) -> Present:
        return Present(self._database, self.policy, self._meters, self._spending, now)

    def ask(self) -> Asked | None:
        """Queue the query that a claim begins with."""
        joined = self._joined
        return self._heads.ask() if joined.only is None or joined.pipeline is not None else None

    def claim(self, changes: Changes, room: Room, site: Site, asked: Asked | None) -> Claim:
        """`site` has the quarantines of this very transaction, and `asked` is still current."""
        now, joined, most = changes.now, self._joined, CHUNK
        present = self.present(now)
        if site.quarantines and joined.only is None and (under := site.quarantine_of(joined.host)):
            if not black_holes.may_probe(under, present.held_at(site.name, under.node), now):
                return Claim([])
            room, most = Room(room.free), 1
        only = joined.only if joined.pipeline is None else None
        if joined.experiment is not None:
            trials = experiments.open_trials(self._database, joined.experiment)
            only = tuple(int(trial.job) for trial in trials if trial.job)
        scene = SiteScene(present, site, only)
        if only is None:
            heads = self._heads.read(scene, Ranking(self.policy, scene.standing, now), asked)
            scene.has_no_backlog = self._heads.is_alone
            heads = heads if joined.only is None else list(filter(joined.is_for, heads))
        else:
            heads = sorted(queue.heads_among(self._database, only), key=arrival)
        due_at = None
        if heads and heads[-1].ready_at > now:
            later = self._matcher.able(job for job in heads if job.ready_at > now)
            due_at = later[0].ready_at if later else None
            heads = [job for job in heads if job.ready_at <= now]
        if most == 1:
            # A job that has failed before may itself be broken, and so makes a poor probe.
            heads = self._matcher.able(job for job in heads if not job.excused) or heads
        plan = self._matcher.match(heads, room, scene, now, most)
        jobs = [changes.record(job, decisions.match(job, self._matched, now)) for job in plan.jobs]
        return Claim(jobs, due_at, plan.is_metered or self._heads.has_skipped)


def ask_orders(
    database: Database, claimed: list[Job], context: Callable[[str], Context]
) -> Callable[[], list[Order]]:
    """Specs never change, so they are read after the commit has let the locks go."""
    if not claimed:
        return list
    fetch = entry.ask_submissions(database, {job.number for job in claimed}, after_commit=True)

    def orders() -> list[Order]:
        firsts = fetch()
        inheriting = {job.number for job in claimed if job.needs.inherits_env}
        private = environments.get(database, inheriting) if inheriting else {}
        return [
            Order(
                job.id, job.attempt, str(job.owner), job.shape, job.needs,
                entry.spec_of(first := firsts[job.number]), digest := str(first.context),
                context(digest), job.sandboxes, private.get(job.number), first.trial,
                job.native_id, job.started_at,
            )
            for job in claimed
        ]  # fmt: skip

    return orders
