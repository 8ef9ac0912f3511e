"""Workers joining, reporting, claiming and leaving."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial

from jobledger.domain.errors import NotFound
from jobledger.domain.event import Fact
from jobledger.domain.job import decisions
from jobledger.domain.job.state import ACTIVE, Job
from jobledger.domain.quantities import SECOND
from jobledger.domain.site.decisions import admit_worker
from jobledger.domain.worker import WORKER_PREFIX, WorkerJoined
from jobledger.engine import consequences, rescue, stories, upkeep
from jobledger.engine.changes import Changes, ask_and_decide, decide
from jobledger.engine.intake import Intake
from jobledger.engine.messages import CHUNK, HEARTBEAT, Membership, Order, Sync, Synced
from jobledger.engine.scheduling import claims
from jobledger.engine.scheduling.heads import Asked
from jobledger.projections import dependencies, experiments, pipelines, queue, settings
from jobledger.store import leases, log
from jobledger.store.database import Conflict, Database

#: `--until-idle` waits for a job whose time comes within this, or within the longest backoff.
_SOON = 300

_Decided = tuple[Synced, Callable[[], list[Order]], Changes]


def join(database: Database, joined: WorkerJoined) -> Membership:
    def use_case(changes: Changes) -> str:
        site = settings.site(database, joined.site)
        admit_worker(site, None if joined.has_site_token else joined.user)
        worker = WORKER_PREFIX + os.urandom(3).hex()
        while log.stream_version(database, worker):
            worker = WORKER_PREFIX + os.urandom(4).hex()
        changes.caused_by = worker
        changes.record_other(worker, 0, [Fact(changes.now, joined)])
        leases.grant(database, worker, joined, changes.now)
        return worker

    worker = decide(database, "", use_case)
    return Membership(
        worker, settings.ledger_uuid(database), database.now(), settings.site(database, joined.site)
    )


def leave(database: Database, worker: str, reason: str) -> None:
    def use_case(changes: Changes) -> None:
        rescue.dismiss(changes, worker, reason, settings.policy(database)[0])
        consequences.settle(changes)

    decide(database, worker, use_case)


class Shift:
    """One worker's syncs, and what is worth remembering between them."""

    def __init__(
        self, database: Database, worker: str, drive: Callable[[Sequence[int], Sequence[int]], bool]
    ) -> None:
        self._database, self._drive = database, drive
        self._worker = worker
        stream = log.read_stream(database, worker) if worker.startswith(WORKER_PREFIX) else []
        if not stream or not isinstance(joined := stream[0].fact.data, WorkerJoined):
            raise NotFound(f"there is no worker {worker!r}")
        self.joined, self._joined_at = joined, stream[0].fact.occurred_at
        #: What the lease counted after the last sync here. Another server may have taken some.
        self._renewals = self._renewing = 0
        #: A change of the policy or the site disturbs every lease.
        self._knows_settings = False
        #: The jobs that the worker holds. They are current unless its lease says otherwise.
        self._held: dict[str, Job] = {}
        self._next_upkeep = 0
        self._context = lru_cache(256)(partial(stories.context, database))

    def sync(self, request: Sync) -> Synced:
        try:
            return self._commit(request)
        except Conflict:
            return self._commit(request)

    def _commit(self, request: Sync) -> Synced:
        # Forgotten until the commit is certain: after an error, every job is read afresh.
        held, self._held = self._held, {}
        answer, orders, changes = ask_and_decide(
            self._database, self._worker, partial(self._ask, request, held), self._worker
        )
        self._knows_settings, self._renewals = True, self._renewing
        self._remember(held, changes.jobs.items())
        answer.orders = orders()
        if request.unknown:
            asked = [held[id] for id in request.unknown[:CHUNK] if id in held]
            answer.adopted = claims.ask_orders(self._database, asked, self._context)()
        if (changes.stirred or changes.stirred_runs) and self._move_on(changes):
            answer.due_at, answer.pending = changes.now, True
        answer.now = self._database.now()
        return answer

    def _move_on(self, changes: Changes) -> bool:
        """Supply experiments and pipelines with jobs. True if there is more to do at once."""
        joined, searches, runs = self.joined, changes.stirred, changes.stirred_runs
        if joined.only is not None:
            runs &= {joined.pipeline}
            of_steps = experiments.of_pipeline(self._database, searches, joined.pipeline)
            searches &= {joined.experiment, *of_steps}
        return self._drive(sorted(searches), sorted(runs))

    def _remember(self, held: dict[str, Job], changed: Iterable[tuple[str, Job]]) -> None:
        for id, job in changed:
            if job.state in ACTIVE and job.worker == self._worker:
                held[id] = job
            else:
                held.pop(id, None)
        self._held = held

    def _ask(self, request: Sync, held: dict[str, Job]) -> Callable[[Changes], _Decided]:
        renewed = leases.renew(self._database, self._worker, request.batch)
        # Reports would change the queue before the claim reads it.
        only_claims = self._knows_settings and request.room and not request.reports
        heads = self._claimer.ask() if only_claims else None
        return lambda changes: self._decide(changes, request, held, renewed(), heads)

    def _decide(
        self,
        changes: Changes,
        request: Sync,
        held: dict[str, Job],
        renewal: leases.Renewal | None,
        heads: Asked | None,
    ) -> _Decided:
        database, now = self._database, changes.now
        wants_held = (
            renewal is None or renewal.disturbed or request.wants_held or bool(request.unknown)
        )
        if renewal is not None:
            wants_held |= renewal.renewals != self._renewals
            self._renewing = renewal.renewals + 1
        answer = Synced(now, expired=renewal is None)
        if wants_held or not self._knows_settings:
            self._knows_settings = False
            self._claimer = claims.Claimer(database, self._worker, self.joined)
            answer.site = self._claimer.site
        self._policy = self._claimer.policy
        if wants_held:
            held.clear()
            mine = changes.know(queue.held_by(database, [self._worker]))
            for job in mine:
                changes.record(job, decisions.revive(job, now))
        intake = Intake(changes, self._claimer, self._worker, held)
        # A repeat may be a request that its worker gave up long ago, whose answer nobody hears.
        # So it claims nothing, and whatever it tells is told again.
        is_repeat = renewal is not None and request.batch <= renewal.batch
        if not is_repeat:
            intake.take(request, self.joined, bool(renewal and renewal.has_suspects))

        more = has_adopted = False
        if now >= self._next_upkeep or request.wants_pending:
            changes.save_rows()
            more = upkeep.step(changes, self._policy)
            if self.joined.hands_over and renewal is not None:
                has_adopted = rescue.adopt(changes, self._worker, self.joined, self._policy)
            changes.stirred.update(experiments.running(database))
            changes.stirred_runs.update(pipelines.restless(database))
            self._next_upkeep = now + int(HEARTBEAT * SECOND)
        if consequences.settle(changes) or more:
            answer.due_at = self._next_upkeep = now
        if intake.has_stopped_one or has_adopted or is_repeat:
            # The next sync then tells the worker what it holds.
            leases.disturb(database, [self._worker])
            answer.due_at = now
        if wants_held:
            latest = (changes.jobs[job.id] for job in mine)
            answer.held = [(job.id, job.attempt) for job in latest if job.state in ACTIVE]

        claim = claims.Claim([])
        is_allowed = self.joined.has_site_token or intake.site.allows(self.joined.user)
        if request.room and renewal is not None and is_allowed and not is_repeat:
            changes.save_rows()
            heads = heads if changes.is_empty else None
            claim = self._claimer.claim(changes, request.room, intake.site, heads)
            answer.due_at = answer.due_at or claim.due_at
            # No notice comes when a limit has room again, or when a probe is due.
            answer.may_rest = not (claim.is_metered or intake.site.quarantines)
        if request.wants_pending and not claim.jobs:
            answer.pending = self._is_work_pending(answer.due_at, claim.is_metered, now)
        return answer, claims.ask_orders(database, claim.jobs, self._context), changes

    def _is_work_pending(self, due_at: int | None, is_metered: bool, now: int) -> bool:
        """Whether a retry, a dependency, a limit or a dead worker could still bring work."""
        if due_at is not None and due_at - now <= max(_SOON, self._policy.backoff_max) * SECOND:
            return True
        database = self._database
        others = set(queue.holders(database)) - {self._worker}
        if not others:
            return False
        heard_since = max(self._joined_at, now - int(3 * HEARTBEAT * SECOND))
        if any(
            lease.worker in others and lease.seen_at < heard_since
            for lease in leases.everyone(database)
        ):
            return True
        return (
            is_metered
            or dependencies.any_exist(database)
            or bool(experiments.running(database) or pipelines.running(database))
        )
