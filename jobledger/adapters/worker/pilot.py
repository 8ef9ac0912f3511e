"""A pilot: a worker inside a scheduler's job, which has only so long to live."""

import os
import re
import threading
import time
from typing import NamedTuple

from msgspec.structs import replace

from jobledger.adapters.executors.contract import AttemptId, Observations, Workplace
from jobledger.adapters.executors.local.executor import LocalExecutor
from jobledger.adapters.worker.stopping import Stopping
from jobledger.domain.job.events import Cause
from jobledger.domain.job.reports import End, Report
from jobledger.domain.matching import Room
from jobledger.domain.quantities import SECOND
from jobledger.domain.site import pilots

#: A scheduler signals a pilot's jobs and the pilot one after another, within this many seconds.
_SIGNAL_SPREAD = 1.0
_KILLED = "the scheduler stopped its pilot"
#: How a job ends that was signalled: by itself, by its shell's word, or with its runner.
_SUSPECT = (Cause.SIGNAL, Cause.EXIT_CODE, Cause.NODE)


class Tenure(NamedTuple):
    #: The scheduler's id for the pilot.
    native_id: str
    #: On the monotonic clock: when its last job must have ended.
    until: float
    idle: float


def tenure(walltime: float, idle: float) -> Tenure:
    """It begins now. Newer versions of Slurm say when it ends, which may be sooner."""
    left = walltime
    if said := _number("SLURM_JOB_END_TIME"):
        left = min(left, said - time.time())
    job = os.environ.get("SLURM_JOB_ID") or os.environ.get("PBS_JOBID") or "unknown"
    return Tenure(job.partition(".")[0], time.monotonic() + left - pilots.margin(walltime), idle)


def allocation() -> tuple[int | None, int | None]:
    """The CPUs and the memory that the scheduler says this job has on this node."""
    cpus = _number("SLURM_CPUS_ON_NODE") or _number("NCPUS") or _number("PBS_NUM_PPN")
    mebibytes = _number("SLURM_MEM_PER_NODE") or _number("SLURM_MEM_PER_CPU") * cpus
    return cpus or None, mebibytes << 20 or None


def _number(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if re.fullmatch(r"[0-9]{1,12}", text) else 0


class PilotExecutor(LocalExecutor):
    """It stops its worker when time is up or there is no work, and owns up to being killed."""

    def __init__(self, workplace: Workplace, tenure: Tenure, stopping: Stopping) -> None:
        super().__init__(workplace)
        self._tenure, self._stopping = tenure, stopping
        self._busy_at = time.monotonic()
        #: Ends that are not reported until it is clear that the pilot goes on, and when.
        self._doubts: list[tuple[float, End]] = []
        self._alarm: threading.Timer | None = None
        self.farewell: str | None = None
        # A worker that waits for the ledger does not poll, and must leave in time all the same.
        left = min(tenure.until - time.monotonic(), threading.TIMEOUT_MAX)
        self._closing_time = threading.Timer(left, self._leave, ["its walltime was nearly over"])
        self._closing_time.daemon = True
        self._closing_time.start()

    def room(self) -> Room:
        return replace(super().room(), seconds=max(self._tenure.until - time.monotonic(), 0))

    def held(self) -> set[AttemptId]:
        return super().held() | {(end.job, end.attempt) for _, end in self._doubts}

    def poll(self) -> Observations:
        if self._stopping.signalled_at is not None:
            self.preempt(_KILLED)
        seen, now = super().poll(), time.monotonic()
        reports: list[Report] = []
        for report in seen.reports:
            if type(report) is End and (doubt := _doubt(report)):
                self._doubts.append((now + doubt, report))
            else:
                reports.append(report)
        if (signalled_at := self._stopping.signalled_at) is not None:
            since = self._workplace.ledger_time(signalled_at) - _SIGNAL_SPREAD * SECOND
            reports += [end for _, end in self._doubts]
            reports, self._doubts = [_excuse(report, since) for report in reports], []
        seen.reports = reports + self._settled(now)
        if seen.reports or self.held():
            self._busy_at = now
        if now - self._busy_at > max(self._tenure.idle, 1):
            self._leave("it was idle")
        return seen

    def close(self) -> None:
        self._closing_time.cancel()
        if self._alarm is not None:
            self._alarm.cancel()
            self._alarm.join()
        super().close()

    def _settled(self, now: float) -> list[End]:
        """The ends that are in doubt no longer. The worker is woken for the next."""
        due = [end for until, end in self._doubts if until <= now]
        self._doubts = [each for each in self._doubts if each[0] > now]
        if self._alarm is not None:
            self._alarm.cancel()
        if self._doubts:
            self._alarm = threading.Timer(min(at for at, _ in self._doubts) - now, self._announce)
            self._alarm.start()
        return due

    def _leave(self, reason: str) -> None:
        if not self._stopping.is_asked:
            self.farewell = reason
            # Twice, for no grace: a job that is still running must be stopped in time.
            self._stopping.ask()
            self._stopping.ask()


def _doubt(end: End) -> float:
    """For how many seconds an end may yet prove to be the scheduler's doing.

    A job may answer the signal with any status, even 0. But a success is held back for only a
    tenth of its run time, or short jobs would be slow.
    """
    if end.cause is not None:
        return _SIGNAL_SPREAD if end.cause in _SUSPECT else 0
    tenth = (end.at - (end.started_at or end.at)) / SECOND / 10
    return min(tenth, _SIGNAL_SPREAD) if tenth > 0.01 else 0


def _excuse(report: Report, since: float) -> Report:
    if type(report) is End and report.cause in (None, *_SUSPECT) and report.at >= since:
        return replace(report, cause=Cause.PREEMPTED, message=_KILLED)
    return report
