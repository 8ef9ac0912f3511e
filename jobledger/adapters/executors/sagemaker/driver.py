"""What the SageMaker executor's thread does: stop, send, look, read and collect."""

import logging
import shutil
import time
from collections.abc import Collection
from functools import cached_property

from jobledger.adapters.executors.batch.attempt import Attempt, Phase
from jobledger.adapters.executors.batch.mailbox import Mailbox
from jobledger.adapters.executors.contract import AttemptId, Observations, Workplace
from jobledger.adapters.executors.sagemaker import kinds, remote, settings
from jobledger.adapters.executors.sagemaker.aws import Aws, Outage, Rejected, SignedOut
from jobledger.adapters.executors.sagemaker.pace import Pace
from jobledger.adapters.executors.sagemaker.remote import Remote
from jobledger.adapters.executors.sagemaker.roster import Roster
from jobledger.adapters.histories.report import Ending
from jobledger.domain.errors import Forbidden, Refused
from jobledger.domain.job.reports import Return
from jobledger.domain.job.state import ACTIVE
from jobledger.engine.port import Port

_UNSENT, _UNSURE = (Phase.NEW, Phase.READY), (Phase.UNKNOWN, Phase.IN_DOUBT)
#: In each poll: how many logs are read, and how many jobs that have not begun are described.
_VISITS = 10
_POLLS_A_SWEEP = 6
#: CloudWatch lags behind a job's end. Its log is read until it is quiet, and at most this often.
_LAST_READS = 6
#: Seconds for which a worker that leaves goes on trying to stop jobs.
_PATIENCE = 15

logger = logging.getLogger("jobledger.worker")


class Driver:
    def __init__(self, workplace: Workplace) -> None:
        options = settings.read(workplace.site.description.options)
        self._workplace, self._aws, self._poll = workplace, Aws(options), options.poll
        self._check()
        self._held: dict[AttemptId, Remote] = {}
        self.mailbox = Mailbox()
        self._rosters = {k: Roster(self._aws.sagemaker, k, workplace.ledger) for k in kinds.JOBS}
        self._swept_at = float("-inf")
        #: When each quota that was full is next tried, and what SageMaker said of it.
        self._full: dict[tuple[str, ...], tuple[float, Rejected]] = {}
        self._leave_by: float | None = None
        poll = self._poll
        self._stopping = Pace("stop jobs on SageMaker", self._stop, poll)
        self._sending = Pace("send jobs to SageMaker", self._send, poll)
        self._looking = Pace("ask SageMaker about its jobs", self._look, poll, poll)
        self._paces = (
            *(self._stopping, self._sending, self._looking),
            Pace("read logs in CloudWatch", self._read, poll, poll / 2),
            Pace("keep what jobs have left", self._collect, poll),
        )

    @property
    def is_blocked(self) -> bool:
        return bool(self._sending.failures or self._looking.failures)

    def add(self, attempts: Collection[Attempt]) -> None:
        self._held |= {each.id: Remote(self._aws, self._workplace, each) for each in attempts}

    def stop(self, ids: Collection[AttemptId] | None, why: Ending) -> None:
        for id, each in list(self._held.items()):
            if ids is None or id in ids:
                each.attempt.stop = each.attempt.stop or why
                if each.attempt.phase in _UNSENT:
                    self._tell(Observations(), each)

    def withdraw(self, reason: str) -> None:
        for each in self._among(*_UNSENT):
            self._tell(Observations([Return(*each.attempt.id, reason)]), each)

    def leave(self) -> None:
        self._leave_by = time.monotonic() + _PATIENCE

    def close(self) -> None:
        if "_port" in vars(self):
            self._port.close()
        self._aws.close()
        self.mailbox.close()

    def turn(self) -> float | None:
        for pace in self._paces if self._leave_by is None else [self._stopping]:
            pace.turn()
        now = time.monotonic()
        if self._leave_by and (now > self._leave_by or not self._stopping.failures):
            return None
        waits = [pace.due_at - now for pace in self._paces if pace.due_at > now]
        return min(1, self._poll / 2, *waits)

    @cached_property
    def _port(self) -> Port:
        return self._workplace.open_port()

    def _check(self) -> None:
        """A worker that AWS turns away stops before it claims anything."""
        try:
            self._aws.sagemaker.call("ListProcessingJobs", MaxResults=1)
        except (SignedOut, Rejected) as refusal:
            self._aws.close()
            raise Refused(f"{refusal}: see docs/sagemaker.md for what a worker needs") from None
        except Outage:
            pass

    def _among(self, *phases: Phase) -> list[Remote]:
        return [each for each in self._held.values() if each.attempt.phase in phases]

    def _tell(self, news: Observations, done: Remote | None = None) -> None:
        if done:
            del self._held[done.attempt.id]
            shutil.rmtree(done.log.directory, ignore_errors=True)
        self.mailbox.tell(news, [done.attempt.id] if done else [])

    def _stop(self) -> None:
        for each in self._among(Phase.SENT, *_UNSURE):
            each.stop()

    def _send(self) -> None:
        until = time.monotonic() + self._poll
        # One request that always fails must not keep back the others.
        for each in sorted(self._among(*_UNSURE, *_UNSENT), key=lambda each: each.failed_at):
            if self.mailbox.has_calls or time.monotonic() > until:
                # A long queue must not put off a cancel or a poll.
                return self.mailbox.wake.set()
            try:
                self._send_one(each)
            except Outage:
                each.failed_at = time.monotonic()
                raise

    def _send_one(self, each: Remote) -> None:
        attempt = each.attempt
        if attempt.phase in _UNSURE and each.find():
            self.mailbox.wake.set()
        elif attempt.stop:
            return self._tell(Observations([Return(*attempt.id, attempt.stop.message)]), each)
        elif (full := self._full.get(each.quota)) and time.monotonic() < full[0]:
            each.wait_for_room(full[1])
            if attempt.phase is Phase.UNKNOWN:
                attempt.phase = Phase.READY
        else:
            job, number = attempt.id
            if attempt.phase is Phase.NEW and (job, number - 1) not in self._held:
                each.stop_the_one_before()
            if refusal := each.send(any(it.kind is each.kind for it in self._among(Phase.SENT))):
                self._full[each.quota] = time.monotonic() + self._poll, refusal
                each.wait_for_room(refusal)
        self._tell(Observations(each.news()))

    def _look(self) -> None:
        """A list says which jobs have changed, and only those are described."""
        now, sent = time.monotonic(), self._among(Phase.SENT)
        is_sweep = self._looking.failures or now - self._swept_at >= self._poll * _POLLS_A_SWEEP
        rows = {
            name: (kind, row)
            for kind, roster in self._rosters.items()
            # Past a page for each job, it is cheaper to describe them.
            if (count := sum(each.kind is kind for each in sent)) or is_sweep
            for name, row in roster.running(None if is_sweep else count).items()
        }
        sent.sort(key=lambda each: each.seen_at)
        # A list does not say whether a job has begun.
        waiting = [each for each in sent if each.attempt.started_at is None][:_VISITS]
        for each in sent:
            row = rows[each.name][1] if each.name in rows else None
            if row is None or row != each.row or each in waiting:
                each.look(self._poll * _POLLS_A_SWEEP)
                each.row = row
                self._tell(Observations(each.news()))
        if is_sweep:
            self._sweep({name: kind for name, (kind, _) in rows.items()})
            self._swept_at = now

    def _sweep(self, running: dict[str, kinds.Kind]) -> None:
        """Stop the jobs of attempts that the ledger has done with, whichever worker sent them."""
        ids = {name: kinds.attempt_of(self._workplace.ledger, name) for name in running}
        if not (strays := {name: id for name, id in ids.items() if id and id not in self._held}):
            return
        try:
            jobs = self._port.jobs(list({job for job, _ in strays.values()}))
        except Forbidden as refusal:
            return logger.warning("cannot tell which SageMaker jobs are left over: %s", refusal)
        active = {(job.id, job.attempt) for job in jobs if job.state in ACTIVE}
        for name, id in strays.items():
            if id not in active and remote.stop(self._aws, running[name], name):
                logger.warning("stopped %s, whose attempt is over", name)

    def _read(self) -> None:
        for each in self._among(Phase.ENDED):
            if each.has_log and each.last_reads < _LAST_READS:
                is_quiet = not each.log.read(is_over=True) and each.last_reads > 0
                # A plain job's last line says that it is the last, unless it was stopped.
                is_awaited = kinds.is_plain(each.attempt.order) and not each.attempt.stop
                is_whole = each.log.code is not None or (is_quiet and not is_awaited)
                each.last_reads = _LAST_READS if is_whole else each.last_reads + 1
        running = [e for e in self._among(Phase.SENT) if e.has_log and e.attempt.started_at]
        for each in sorted(running, key=lambda each: each.read_at)[:_VISITS]:
            each.read_at, news = time.monotonic(), Observations()
            if not each.log.is_in_step:
                each.log.catch_up(self._port)
            each.log.read()
            each.log.follow(news)
            self._tell(news)

    def _collect(self) -> None:
        for each in self._among(Phase.ENDED):
            if each.has_log and each.last_reads < _LAST_READS:
                continue
            if not each.log.is_in_step:
                each.log.catch_up(self._port)
            end = each.conclude(self._port.put_file)
            streamed = [each.attempt.id] if each.log.streamed else []
            steps = list(each.log.measurements())
            self._tell(Observations([end], streamed=streamed, measurements=steps), each)
