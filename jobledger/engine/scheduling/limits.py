"""Changing the limits, and holding submissions to those on the queue."""

from collections.abc import Sequence

from jobledger.domain.errors import Refused
from jobledger.domain.job.state import Job
from jobledger.domain.matching import wording
from jobledger.domain.matching.meters import NO_PROJECT, Meter, Meters
from jobledger.domain.policy import limits as rules
from jobledger.domain.policy.events import POLICY_STREAM
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.engine.messages import LimitChange
from jobledger.projections import queue, settings
from jobledger.store import leases
from jobledger.store.database import Database

_COLUMNS = {"u": "owner", "g": "group", "p": "project"}


def change(database: Database, asked: LimitChange) -> None:
    wanted = [rule for text in asked.set for rule in rules.parse(text, asked.site)]

    def use_case(changes: Changes) -> None:
        if asked.site is not None:
            settings.site(database, asked.site)
        _, limits, version = settings.rules(database)
        facts = rules.unset_rules(limits, asked.unset, asked.site, asked.reason, changes.now)
        facts += rules.set_rules(limits, wanted, asked.reason, changes.now)
        changes.record_other(POLICY_STREAM, version, facts)
        leases.disturb_all(database)

    decide(database, command_id("limit"), use_case)


class Gate:
    """Counts the jobs that enter the queue in one transaction against `max_queued`."""

    def __init__(self, database: Database, jobs: Sequence[Job]) -> None:
        self._database = database
        self._meters = Meters("max_queued", settings.rules(database).limits)
        meters = {meter.key: meter for job in jobs for meter in self._of(job)}.values()
        counted = queue.unfinished(database, _entities([*meters])) if meters else []
        self._used = self._meters.used((job, _site(job), count) for job, count in counted)
        self._waiting: set[str | None] | None = None

    def admit(self, job: Job) -> None:
        count, meters = job.array_size or 1, self._of(job)
        for meter in meters:
            if meter.room(self._used) < count and (not meter.is_soft or self._do_others_wait(job)):
                raise Refused(wording.queue_is_full(meter, self._used[meter.key], count))
        for meter in meters:
            self._used[meter.key] += meter.weight * count

    def _of(self, job: Job) -> Sequence[Meter]:
        return self._meters.of(job, _site(job))

    def _do_others_wait(self, job: Job) -> bool:
        if self._waiting is None:
            self._waiting = {other.owner for other in queue.waiting_lines(self._database)}
        return bool(self._waiting - {job.owner})


def _site(job: Job) -> str | None:
    """A site's limit on its queue counts the jobs that can run nowhere else."""
    return job.needs.sites[0] if len(job.needs.sites) == 1 else None


def _entities(meters: Sequence[Meter]) -> dict[str, list[str]] | None:
    """Whose jobs must be counted, by column; None for everybody's."""
    found: dict[str, list[str]] = {}
    for meter in meters:
        if (scope := meter.limit.rule.scope) == "o":
            return None
        names = [meter.entity, ""] if meter.entity == NO_PROJECT else [meter.entity]
        found.setdefault(_COLUMNS[scope], []).extend(names)
    return found
