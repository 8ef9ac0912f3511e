"""The port, answered straight from PostgreSQL.

Use cases load when they are first called, so that `list` does not pay for `submit`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from jobledger.domain.capacity import Resources
from jobledger.domain.event import PRESENT, Cut, Recorded
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import split_id
from jobledger.domain.job.state import Job, State
from jobledger.domain.site.description import Description
from jobledger.domain.site.state import Site
from jobledger.domain.worker import WorkerJoined
from jobledger.engine import messages as m
from jobledger.engine import stories
from jobledger.projections import jobs, listing
from jobledger.store import log
from jobledger.store.database import Database

if TYPE_CHECKING:
    from jobledger.domain.policy.state import InForce, Policy
    from jobledger.domain.sanity import Check
    from jobledger.engine.access.service import AccessService
    from jobledger.engine.experiments.service import ExperimentsService
    from jobledger.engine.feeds.service import FeedsService
    from jobledger.engine.imports.port import ImportsPort
    from jobledger.engine.past.port import PastPort
    from jobledger.engine.pipelines.service import PipelinesService
    from jobledger.engine.port import Watch
    from jobledger.engine.proof.port import ProofPort
    from jobledger.engine.retention.port import RetentionPort
    from jobledger.engine.submit import Submitter
    from jobledger.engine.workers import Shift

#: A server sees workers come and go, and is not told of every one that goes.
_MOST_SHIFTS = 5000


class Surroundings(NamedTuple):
    """What the engine needs to know of the installation."""

    #: These make a new ledger's first events.
    name: Callable[[], str]
    user: str
    capacity: Callable[[], Resources]
    storage: str
    machine: Callable[[], Description]
    checks: Callable[[], Mapping[str, "Check"]]


class Engine:
    is_remote = False

    def __init__(self, database: Database, surroundings: Surroundings) -> None:
        self._database = database
        self._surroundings = surroundings
        self._submitter: Submitter | None = None
        self._shifts: dict[str, Shift] = {}
        database.refold = self.rebuild

    def another(self) -> "Engine":
        return Engine(self._database.another(), self._surroundings)

    def close(self) -> None:
        self._database.close()

    def now(self) -> int:
        return self._database.read_clock()

    def set_up(self) -> Database:
        """The database, with a ledger in it. Every write begins here."""
        if not self._database.is_set_up:
            from jobledger.engine.administration import set_up

            name, user, capacity, storage, machine, _ = self._surroundings
            set_up(self._database, name(), user, capacity(), storage, machine())
        return self._database

    @contextmanager
    def acting_as(self, name: str) -> Iterator[None]:
        self._database.identity = name.encode()
        try:
            yield
        finally:
            self._database.identity = None

    @cached_property
    def access(self) -> "AccessService":
        from jobledger.engine.access.service import AccessService

        return AccessService(self._database, self.set_up, self._surroundings.user)

    @cached_property
    def proof(self) -> "ProofPort":
        from jobledger.engine.proof.service import ProofService

        return ProofService(self._database, self.set_up)

    @cached_property
    def past(self) -> "PastPort":
        from jobledger.engine.past.service import PastService

        return PastService(self._database, self.set_up)

    @cached_property
    def imports(self) -> "ImportsPort":
        from jobledger.engine.imports.service import ImportsService

        return ImportsService(self._database, self.set_up)

    @cached_property
    def experiments(self) -> "ExperimentsService":
        from jobledger.engine.experiments.service import ExperimentsService

        return ExperimentsService(self._database, self._submitting)

    @cached_property
    def feeds(self) -> "FeedsService":
        from jobledger.engine.feeds.service import FeedsService

        return FeedsService(self._database, self.set_up, self._surroundings.user)

    @cached_property
    def pipelines(self) -> "PipelinesService":
        from jobledger.engine.pipelines.service import PipelinesService

        return PipelinesService(self._database, self._submitting)

    @cached_property
    def retention(self) -> "RetentionPort":
        from jobledger.engine.retention.service import RetentionService

        return RetentionService(self._database, self.set_up)

    def submit(self, submission: m.Submission) -> list[Job]:
        if any(spec.script or spec.input_sandbox for spec in submission.specs):
            from jobledger.engine.retention import naming

            if not submission.dry_run:
                naming.announce(self.set_up(), submission.specs)
                naming.require_packed(self._database, submission.files.values())
        return self._submitting().submit(submission)

    def _submitting(self) -> "Submitter":
        if self._submitter is None:
            from jobledger.engine.submit import Submitter

            self._submitter = Submitter(self.set_up(), self._surroundings.checks())
        return self._submitter

    def control(self, control: m.Control) -> list[m.Change]:
        from jobledger.engine.control import control as run

        return run(self.set_up(), control)

    def tidy(self) -> None:
        from jobledger.engine.upkeep import tidy

        tidy(self.set_up())

    def join(self, joined: WorkerJoined) -> m.Membership:
        from jobledger.engine.administration import purge_sandboxes
        from jobledger.engine.workers import join

        purge_sandboxes(self.set_up())
        return join(self._database, joined)

    def sync(self, sync: m.Sync) -> m.Synced:
        return self._shift(sync.worker).sync(sync)

    def _shift(self, worker: str) -> "Shift":
        if worker not in self._shifts:
            from jobledger.engine.workers import Shift

            if len(self._shifts) > _MOST_SHIFTS:
                self._shifts.clear()
            self._shifts[worker] = Shift(self._database, worker, self._drive)
        return self._shifts[worker]

    def joined(self, worker: str) -> WorkerJoined:
        return self._shift(worker).joined

    def keep_idle_leases(self, workers: Sequence[str]) -> None:
        """One that holds a job must be heard from, or a frozen worker would keep it."""
        from jobledger.projections import queue
        from jobledger.store import leases

        if workers and (idle := set(workers).difference(queue.holders(self._database))):
            leases.keep(self._database, idle)

    def _drive(self, experiments: Sequence[int], runs: Sequence[int]) -> bool:
        has_moved = bool(experiments) and self.experiments.driver.drive(experiments)
        return (bool(runs) and self.pipelines.drive(runs)) or has_moved

    def leave(self, worker: str, reason: str) -> None:
        from jobledger.engine.workers import leave

        leave(self._database, worker, reason)

    def workers(self) -> list[m.Presence]:
        from jobledger.engine.rescue import presence

        return presence(self._database)

    def backlog(self, site: str) -> m.Backlog:
        from jobledger.engine.scheduling.backlog import backlog

        return backlog(self._database, site)

    def jobs(self, ids: Sequence[str]) -> list[Job]:
        return jobs.load(self._database, ids)

    def page(self, wanted: JobFilter, after: str | None, limit: int = m.CHUNK) -> list[Job]:
        return listing.page(self._database, wanted, split_id(after) if after else None, limit)

    def newest(self, wanted: JobFilter, limit: int) -> list[m.Summary]:
        return [
            m.Summary(job, stories.element_counts(self._database, job, PRESENT))
            for job in listing.newest(self._database, wanted, limit)
        ]

    def count(self, wanted: JobFilter) -> dict[State, int]:
        return listing.count(self._database, wanted)

    def detail(self, id: str, cut: Cut) -> m.Detail:
        return stories.detail(self._database, id, cut)

    def resolve(self, site: str, native_id: str) -> str:
        return stories.resolve(self._database, site, native_id)

    def steps(self, id: str, cut: Cut) -> list[m.Step]:
        return stories.steps(self._database, id, cut)

    def why(self, id: str, cut: Cut) -> m.Explanation:
        from jobledger.engine.why.story import why

        return why(self._database, id, cut)

    def head(self) -> int:
        return log.head(self._database)

    def audit(self, query: m.AuditQuery, after: int, limit: int = m.CHUNK) -> m.AuditPage:
        from jobledger.engine.audit import page

        return page(self._database, query, after, limit)

    def follow(self, query: m.AuditQuery, after: int) -> Iterator[Recorded]:
        from jobledger.engine.audit import follow

        return follow(self.set_up(), query, after)

    def replay(self, cut: Cut) -> m.Replay:
        from jobledger.engine.replay import replay

        return replay(self._database, cut)

    def rebuild(self) -> m.Replay:
        from jobledger.engine.replay import rebuild

        return rebuild(self._database)

    def watch(self, work_only: bool, worker: str | None = None) -> "Watch":
        from jobledger.store import watch

        return watch.Watch(
            self._database, watch.WORK_CHANNEL if work_only else watch.EVENTS_CHANNEL
        )

    def policy(self) -> "Policy":
        from jobledger.projections import settings

        return settings.policy(self._database)[0]

    def set_policy(self, settings: Mapping[str, Any], reason: str | None = None) -> "Policy":
        from jobledger.engine.administration import set_policy

        set_policy(self.set_up(), settings, self._surroundings.checks(), reason)
        return self.policy()

    def limits(self, cut: Cut) -> list["InForce"]:
        from jobledger.projections import settings

        return settings.rules(self._database, cut).limits

    def change_limits(self, change: m.LimitChange) -> None:
        from jobledger.engine.scheduling import limits

        limits.change(self.set_up(), change)

    def sites(self) -> list[Site]:
        from jobledger.projections import settings

        return list(settings.sites(self._database).values())

    def add_sites(self, wanted: dict[str, Description], user: str, update: bool) -> list[Site]:
        from jobledger.engine.sites import add

        return add(self.set_up(), wanted, user, update)

    def set_site(self, change: m.SiteChange) -> Site:
        from jobledger.engine.sites import change as run

        return run(self.set_up(), change)

    def put_file(self, file: IO[bytes]) -> tuple[str, int]:
        from jobledger.store import unused_files

        return unused_files.put(self.set_up(), file)

    def read_file(self, digest: str, start: int = 0, job: str | None = None) -> Iterator[bytes]:
        from jobledger.store import unused_files

        return unused_files.read(self._database, digest, start)

    def live_output(self, id: str, attempt: int, stream: m.Stream, start: int) -> Iterator[bytes]:
        from jobledger.store import live_output

        return live_output.read(self._database, id, attempt, stream, start)

    def put_sandbox(self, owner: str | None, archive: IO[bytes]) -> str:
        from jobledger.engine.administration import put_sandbox

        return put_sandbox(self.set_up(), owner or self._surroundings.user, archive)

    def has_sandbox(self, owner: str, name: str) -> bool:
        from jobledger.store import sandboxes

        return sandboxes.has(self._database, owner, name)

    def sandboxes(self) -> list[m.Sandbox]:
        from jobledger.store import sandboxes

        return [m.Sandbox(*row) for row in sandboxes.listing(self._database)]
