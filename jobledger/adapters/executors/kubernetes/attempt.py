"""One attempt on the cluster, from its order to its report."""

import asyncio
import logging
import os
import shutil
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from jobledger.adapters.executors import tokens
from jobledger.adapters.executors.kubernetes import (
    naming,
    settings,
    submission,
    sweeping,
    verdicts,
    workloads,
)
from jobledger.adapters.executors.kubernetes.api import Rejected
from jobledger.adapters.executors.kubernetes.cluster import Cluster
from jobledger.adapters.executors.kubernetes.files import Files
from jobledger.adapters.executors.kubernetes.output import Output
from jobledger.adapters.executors.kubernetes.remote import Remote
from jobledger.adapters.executors.kubernetes.steps import StepOrder
from jobledger.adapters.executors.kubernetes.verdicts import Verdict
from jobledger.adapters.executors.local import collection
from jobledger.adapters.executors.local.endings import FILE_ERRORS
from jobledger.adapters.trials import nni
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.job.events import Cause, Outcome
from jobledger.domain.job.reports import End, Queueing, Report, Return, Start
from jobledger.domain.quantities import format_duration
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order
from jobledger.engine.port import Port

#: Seconds beyond its grace that a pod gets to be gone, and a leaving worker to reach the cluster.
_PATIENCE = 15

logger = logging.getLogger("jobledger.worker")


class Attempt:
    """Used only from the executor's event loop."""

    def __init__(
        self, cluster: Cluster, order: Order, site: Site, report: Callable[[Report], None]
    ) -> None:
        self._cluster, self.order, self._site, self._report = cluster, order, site, report
        self.id = order.job, order.attempt
        self._remote = Remote(cluster, tokens.token(cluster.workplace.ledger, self.id))
        self._directory = f"{cluster.workplace.directory}/{self._remote.token}"
        self.output = Output(cluster, self.id, self._directory, order.trial is not None)
        self._settings = settings.Settings()
        self._files: Files | None = None
        self._is_split = False
        #: Monotonic seconds.
        self._ordered_at = time.monotonic()
        self._started_at: float | None = None
        self._stuck_since: float | None = None
        #: The last reason that the cluster gave for a wait, and the last that was reported.
        self._delay: str | None = None
        self._told: str | None = None
        #: Why the executor is stopping it.
        self._stop: Verdict | None = None
        self._withdrawal: str | None = None
        self._is_leaving = False
        self.is_removed = False
        #: What `cancel`, `withdraw` and `preempt` cut short.
        self._running: asyncio.Timeout | None = None
        self._ending: asyncio.Timeout | None = None

    def cancel(self) -> None:
        self._interrupt(Verdict(Cause.SIGNAL, "stopped, as the ledger no longer wants it"))

    def withdraw(self, reason: str) -> None:
        if not self._remote.may_exist:
            self.preempt(reason)
        elif self._withdrawal is None:
            self._withdrawal = reason
            self._remote.doubt()

    def preempt(self, reason: str) -> None:
        """The worker is leaving, so it cannot wait out an outage."""
        if not self._is_leaving:
            self._is_leaving = True
            self._interrupt(Verdict(Cause.PREEMPTED, reason))
            if self._ending:
                self._ending.reschedule(self._deadline())

    async def run(self) -> None:
        token, verdict = self._remote.token, None
        self._cluster.observers[token] = self._remote
        try:
            os.mkdir(self._directory, 0o700)
            if self._stop is None:
                with suppress(TimeoutError):
                    async with asyncio.timeout(None) as self._running:
                        verdict = await self._submit() or await self._await_verdict()
            self._running = None
            # One that had ended by itself was not stopped, even if the news came late.
            verdict = verdict or verdicts.judge(self._remote.picture) or self._stop
            assert verdict is not None
            ended_at = self._when(verdict.at)
            is_stopped = await self._within_patience(self._end(verdict))
            self.is_removed = True
            self._report(await self._conclude(verdict, ended_at, is_stopped))
        finally:
            self.output.abandon()
            del self._cluster.observers[token]

    def _interrupt(self, verdict: Verdict) -> None:
        if self._stop is None:
            self._stop = verdict
            if self._running:
                self._running.reschedule(0)

    async def _submit(self) -> Verdict | None:
        cluster, order, site, cause = self._cluster, self.order, self._site, Cause.SUBMISSION
        try:
            options = self._settings = settings.read(site.description.options)
            workloads.refuse_unfit(order.spec)
            cause = Cause.STAGING
            if isinstance(order, StepOrder):
                self.output.begin_with(order.notices)
            files = self._files = Files(order, site, options, self._remote.token, self._directory)
            if files.is_needed:
                await cluster.transfer(lambda port: files.stage(port, self._is_wanted), True)
            cause = Cause.SUBMISSION
            if order.attempt > 1:
                # The attempt before may be a dead worker's, and still running.
                before = tokens.token(cluster.workplace.ledger, (order.job, order.attempt - 1))
                await sweeping.sweep(cluster, f"{naming.ATTEMPT}={before}")
            self._is_split = options.logs == "auto" and await cluster.splits_logs()
            await submission.submit(cluster, self._remote, order, site, options, files)
        except Rejected as rejected:
            return Verdict(cause, f"the cluster refused it: {rejected}")
        except (BadInput, Refused, *FILE_ERRORS) as error:
            return Verdict(cause, str(error))
        return None

    async def _await_verdict(self) -> Verdict:
        remote = self._remote
        while True:
            self._note_start()
            if self._started_at is None:
                self._note_delay()
            if self._withdrawal and not remote.picture.is_placed and not remote.is_in_doubt:
                self.preempt(self._withdrawal)
            due, overdue = self._next_deadline()
            if verdicts.judge(remote.picture) or (due is not None and time.monotonic() >= due):
                # Kinds are watched apart, and during an outage not at all.
                if not self._is_plainly_over():
                    await remote.refresh()
                self._note_start()
                due, overdue = self._next_deadline()
                if verdict := verdicts.judge(remote.picture):
                    return verdict
                if overdue and due is not None and time.monotonic() >= due:
                    return overdue
            await remote.change(due)

    def _is_plainly_over(self) -> bool:
        picture = self._remote.picture
        return bool(picture.is_plain and picture.chief and picture.chief.ended_by_itself)

    def _note_start(self) -> None:
        picture = self._remote.picture
        if self._started_at is None and picture.has_begun:
            runs = (pod.run for pod in picture.pods.values() if pod.run is not None)
            self._started_at = min(self._when(run.get("startedAt")) for run in runs)
            self._report(Start(*self.id, self._ledger_time(self._started_at)))
        self.output.follow(picture.chief, self._is_split)

    def _note_delay(self) -> None:
        if (delay := verdicts.delay(self._remote.picture)) and not self._delay:
            logger.warning("job %s waits to start: %s", self.order.job, delay)
        self._delay = delay or self._delay
        if self._delay and (reason := delay or "its pods are being started") != self._told:
            self._told = reason
            # With an id, the ledger would expect the attempt to outlive its worker.
            self._report(Queueing(*self.id, None, reason))

    def _next_deadline(self) -> tuple[float | None, Verdict | None]:
        """When the worker will give up on it, and why."""
        options, walltime, found = self._settings, self.order.needs.walltime, []
        if obstacle := verdicts.obstacle(self._remote.picture):
            verdict, is_hopeless = obstacle
            self._stuck_since = self._stuck_since or time.monotonic()
            found.append(
                (self._stuck_since + (0 if is_hopeless else options.pull_timeout), verdict)
            )
        else:
            self._stuck_since = None
        if self._started_at is not None and walltime:
            message = f"ran past its walltime of {format_duration(walltime)}"
            found.append((self._started_at + walltime, Verdict(Cause.WALLTIME, message)))
        elif self._started_at is None and options.start_timeout is not None:
            why = self._delay or f"see kubectl get events, for {self._remote.token}"
            message = f"it did not start in {format_duration(options.start_timeout)}: {why}"
            due = self._ordered_at + options.start_timeout
            found.append((due, Verdict(Cause.SUBMISSION, message)))
        return min(found, key=lambda pair: pair[0]) if found else (None, None)

    async def _end(self, verdict: Verdict) -> bool:
        """Take its logs and remove its objects. True if nothing of it can still be running."""
        remote, output, chief = self._remote, self.output, self._remote.picture.chief
        self._note_start()
        if verdict.cause is None and not remote.picture.is_plain:
            # The chief's end is the job's, and its peers are often a moment behind.
            await remote.stopped(self._settings.grace, but="ps-")
        await output.before_deletion(remote.picture, verdict.pod)
        if is_complete := verdict.cause is None or (chief is not None and chief.has_ended):
            await output.finish()
        is_stopped = False
        try:
            await remote.stop()
            # Parameter servers that outlive a success can do no harm while they stop.
            is_done = verdict.cause is None and not (self._files and self._files.has_products)
            is_stopped = is_done or await remote.stopped(self._settings.grace + _PATIENCE)
            await remote.remove_the_rest()
        except Rejected as rejected:
            logger.warning("cannot remove %s from the cluster: %s", remote.token, rejected)
        if not is_complete:
            self._note_start()
            await output.finish()
        return is_stopped

    async def _within_patience(self, work: Coroutine[Any, Any, bool]) -> bool:
        try:
            async with asyncio.timeout_at(self._deadline()) as self._ending:
                return await work
        except TimeoutError:
            logger.warning("%s may be left on the cluster, for the next worker", self._remote.token)
            return not self._remote.may_exist
        finally:
            self._ending = None

    def _deadline(self) -> float | None:
        now = asyncio.get_running_loop().time()
        return now + self._settings.grace + _PATIENCE + 5 if self._is_leaving else None

    async def _conclude(self, verdict: Verdict, ended_at: float, is_stopped: bool) -> Report:
        report: Report
        self.output.abandon()
        self.output.seal()
        is_unbegun = is_stopped and self._started_at is None and self._remote.picture.is_told
        if is_unbegun and verdict is self._stop and verdict.cause is Cause.PREEMPTED:
            report = Return(*self.id, str(verdict.message))
        else:
            started_at = self._started_at
            if started_at is None and verdict.cause is None:
                started_at = ended_at
            end = End(
                *self.id, self._ledger_time(max(ended_at, started_at or 0)),
                None if started_at is None else self._ledger_time(started_at),
                Outcome(verdict.exit_code, verdict.signal), verdict.cause, verdict.message,
            )  # fmt: skip
            has_products = bool(self._files and self._files.has_products)
            report = await self._cluster.transfer(lambda port: self._keep(port, end), has_products)
        if self._files and self._files.is_needed:
            await asyncio.to_thread(self._files.remove)
        shutil.rmtree(self._directory, ignore_errors=True)
        return report

    def _keep(self, port: Port, end: End) -> End:
        files, kept = self._files, self.output.keep(port.put_file)
        if isinstance(self.order, StepOrder) and self.order.log and end.cause is None:
            try:
                self.output.copy_to(self.order.log)
            except OSError as error:
                end = replace(end, cause=Cause.STAGING, message=f"cannot keep its log: {error}")
        if files and end.started_at is not None:
            kept += (
                *files.inputs,
                *collection.declared(self.order, files.directory, port.put_file),
            )
            if self.order.trial and files.is_on_storage and nni.left_files(files.directory):
                kept += (*collection.matching([nni.OUTPUT], files.directory, port.put_file),)
            if end.cause is None and self.order.spec.output_data:
                try:
                    kept += collection.store_data(
                        self.order, self._site, files.directory, self._cluster.transfers.is_open
                    )
                except FILE_ERRORS as error:
                    message = f"cannot store its output: {error}"
                    end = replace(end, cause=Cause.STAGING, message=message)
        return replace(end, outcome=replace(end.outcome, files=kept))

    def _is_wanted(self) -> bool:
        return self._stop is None and self._cluster.transfers.is_open()

    def _when(self, stamp: str | None) -> float:
        return max(time.monotonic() - self._cluster.api.age(stamp), self._ordered_at)

    def _ledger_time(self, monotonic: float) -> int:
        return self._cluster.workplace.ledger_time(int(monotonic * 1e9))
