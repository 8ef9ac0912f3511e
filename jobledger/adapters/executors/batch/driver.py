"""What the batch executor's thread does: submit, track, collect and sweep."""

import logging
import time
from collections.abc import Collection
from contextlib import suppress

from jobledger.adapters.executors.batch import sweeping, tracking
from jobledger.adapters.executors.batch.attempt import Attempt, Phase
from jobledger.adapters.executors.batch.cluster import Cluster
from jobledger.adapters.executors.batch.collecting import Collecting
from jobledger.adapters.executors.batch.shell import Outage
from jobledger.adapters.executors.batch.submitting import Submitting
from jobledger.adapters.executors.contract import AttemptId, Observations
from jobledger.adapters.histories.report import Ending
from jobledger.domain.errors import Forbidden, Unreachable
from jobledger.domain.job.reports import Return

#: Seconds between looks at the spool, and between polls while an attempt's end waits for one.
_LOOK, _HASTE = 1.0, 2.0
_POLLS_A_SWEEP = 6

logger = logging.getLogger("jobledger.worker")


class Driver:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self.mailbox = cluster, cluster.mailbox
        self._submitting, self._collecting = Submitting(cluster), Collecting(cluster)
        self._looked_at = self._asked_at = self._swept_at = float("-inf")
        #: While the scheduler or the login node is down, when it was last tried.
        self._failed_at: float | None = None
        self._leave_by: float | None = None

    @property
    def is_blocked(self) -> bool:
        submitting = self._submitting
        return self._failed_at is not None or bool(submitting.refusal and submitting.due_at())

    def add(self, attempts: Collection[Attempt]) -> None:
        self._cluster.attempts |= {each.id: each for each in attempts}

    def stop(self, ids: Collection[AttemptId] | None, why: Ending) -> None:
        held = self._cluster.attempts
        attempts = [held[id] for id in (list(held) if ids is None else ids) if id in held]
        for attempt in attempts:
            attempt.stop = attempt.stop or why
        self._drop_stopped()

    def withdraw(self, reason: str) -> None:
        unsent = [each for each in self._cluster.attempts.values() if each.is_unsent]
        self._cluster.tell(Observations([Return(*each.id, reason) for each in unsent]), unsent)

    def leave(self) -> None:
        self._leave_by = time.monotonic() + self._cluster.settings.timeout

    def close(self) -> None:
        self._cluster.close()

    def turn(self) -> float | None:
        self._cluster.transfers.deliver()
        if self._leave_by is not None:
            self._wind_up(self._leave_by)
            return None
        self._step()
        return self._rest()

    def _rest(self) -> float:
        rest, due_at = min(self._cluster.settings.poll, _LOOK), self._submitting.due_at()
        if due_at is None or self._failed_at is not None:
            return rest
        return max(min(rest, due_at - time.monotonic()), 0)

    def _step(self) -> None:
        cluster, poll, now = self._cluster, self._cluster.settings.poll, time.monotonic()
        if self._failed_at is None or now - self._failed_at >= poll:
            try:
                self._use_scheduler(now)
            except Outage as outage:
                self._note(outage)
            else:
                if self._failed_at is not None:
                    logger.warning("reached the cluster again")
                self._failed_at = None
        if now - self._looked_at >= min(poll, _LOOK) and cluster.among(*tracking.FOLLOWED):
            try:
                tracking.look(cluster)
                self._collecting.follow()
            except Outage as outage:
                self._note(outage)
            # After a failure, ssh is not made to log in every second.
            self._looked_at = max(now, self._failed_at or 0) + (poll if self._failed_at else 0)
        self._drop_stopped()
        self._collecting.collect()

    def _use_scheduler(self, now: float) -> None:
        cluster, poll = self._cluster, self._cluster.settings.poll
        if self._failed_at is not None:
            cluster.scheduler.find("jl-none")  # Nothing is submitted until it answers again.
        tracking.stop(cluster)
        waited, followed = now - self._asked_at, cluster.among(*tracking.FOLLOWED)
        is_due = waited >= poll or (waited >= _HASTE and any(map(tracking.is_urgent, followed)))
        if followed and is_due:
            tracking.ask(cluster)
            self._asked_at = time.monotonic()
            self._drop_stopped()
        self._submitting.stage()
        self._submitting.submit()
        if now - self._swept_at >= poll * _POLLS_A_SWEEP:
            self._swept_at = now
            self._sweep()

    def _drop_stopped(self) -> None:
        """Of those that wait to be submitted, one that was tried before may have a job."""
        waiting = self._cluster.among(Phase.NEW, Phase.STAGING, Phase.READY)
        stopped = [each for each in waiting if each.stop]
        for attempt in stopped:
            if not attempt.is_unsent:
                attempt.phase = Phase.IN_DOUBT
        self._cluster.tell(Observations(), [each for each in stopped if each.is_unsent])

    def _sweep(self) -> None:
        try:
            with suppress(Unreachable):
                sweeping.sweep(self._cluster)
        except Forbidden as refusal:
            logger.warning("cannot tell which spool directories to remove: %s", refusal)
            self._swept_at = float("inf")

    def _note(self, outage: Outage) -> None:
        if self._failed_at is None:
            logger.warning("cannot reach the cluster: %s; trying again", outage)
        self._failed_at = time.monotonic()
        for attempt in self._cluster.attempts.values():
            attempt.missing_since = None

    def _wind_up(self, deadline: float) -> None:
        cluster = self._cluster
        try:
            while any(each.stop for each in cluster.among(*tracking.FOLLOWED)):
                tracking.stop(cluster)
                tracking.ask(cluster)
                if time.monotonic() > deadline:
                    break
                time.sleep(min(cluster.settings.poll, _LOOK) / 2)
            ended = cluster.among(Phase.ENDED, Phase.COLLECTING)
            cluster.tell(Observations(), [each for each in ended if each.stop])
            if self._failed_at is None:
                self._sweep()
        except Outage as outage:
            logger.warning("cannot reach the cluster: %s; the next worker will tidy up", outage)
