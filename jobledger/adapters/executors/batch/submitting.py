"""Taking new attempts to the scheduler: their files first, then a mark, and then the request."""

import logging
import shutil
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from jobledger.adapters.executors.batch import parcel, requests
from jobledger.adapters.executors.batch.attempt import Attempt, Phase
from jobledger.adapters.executors.batch.cluster import Cluster
from jobledger.adapters.executors.batch.requests import Submission
from jobledger.adapters.executors.batch.scheduler import Full
from jobledger.adapters.executors.contract import Observations
from jobledger.adapters.executors.local import staging
from jobledger.adapters.executors.local.endings import FILE_ERRORS
from jobledger.adapters.histories.report import Ending
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.job.events import Cause
from jobledger.domain.job.ids import split_id
from jobledger.domain.job.reports import End
from jobledger.engine.port import Port

#: More elements than this would make one submission's files slow to send.
_MOST_ELEMENTS = 1000

logger = logging.getLogger("jobledger.worker")


class _Staged(NamedTuple):
    attempts: Sequence[Attempt]
    script: str
    failures: dict[Attempt, Ending]


class Submitting:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._staged: deque[_Staged] = deque()
        self._due: deque[Submission] = deque()
        self._next_at = 0.0
        #: Why the scheduler takes no more jobs for now.
        self.refusal: str | None = None

    def due_at(self) -> float | None:
        return self._next_at if self._staged or self._due else None

    def stage(self) -> None:
        cluster, groups = self._cluster, dict[object, list[list[Attempt]]]()
        if not (new := cluster.among(Phase.NEW)):
            return
        present = cluster.spool.existing({each.order.context.directory for each in new})
        for attempt in new:
            attempt.phase, order = Phase.STAGING, attempt.order
            kinds = groups.setdefault((split_id(order.job)[0], order.attempt), [])
            if kinds and kinds[-1][0].order.spec == order.spec:
                kinds[-1].append(attempt)
            else:
                kinds.append([attempt])
        for alike in (alike for kinds in groups.values() for alike in kinds):
            order = alike[0].order
            work = partial(self._make_parcels, alike, order.context.directory in present)
            cluster.transfers.start(work, self._take, bool(staging.input_lfns(order.spec)))

    def submit(self) -> None:
        """At most one request, so that the site's rate is kept."""
        while self._staged:
            attempts, script, _ = self._staged[0]
            self._due += self._plan(attempts, script, _MOST_ELEMENTS)
            self._staged.popleft()
        if not self._due or time.monotonic() < self._next_at:
            return
        _, members = submission = self._due[0]
        if any(each.phase is not Phase.READY for each in members.values()):
            again = self._replan(submission, len(members))
            self._due.popleft()
            return self._due.extendleft(reversed(again))
        self._next_at = time.monotonic() + 1 / self._cluster.settings.submit_rate
        self._send_files(submission)
        self._due.popleft()
        self._request(submission)

    def _make_parcels(self, alike: list[Attempt], has_directory: bool, port: Port) -> _Staged:
        cluster, failures, script = self._cluster, {}, None
        for attempt in alike:
            order, cause = attempt.order, Cause.SUBMISSION

            def is_wanted(attempt: Attempt = attempt) -> bool:
                return cluster.transfers.is_open() and attempt.phase is Phase.STAGING

            self._discard(attempt)
            try:
                parcel.check(cluster, attempt)
                cause = Cause.STAGING
                if script is None and order.spec.script and order.spec.script.digest:
                    script = b"".join(port.read_file(order.spec.script.digest, 0, order.job))
                if is_wanted() and not attempt.marks.sent:
                    parcel.make(cluster, port, attempt, script, has_directory, is_wanted)
            except (*FILE_ERRORS, BadInput) as error:
                failures[attempt] = Ending("failed", f"cannot start the job: {error}", cause)
        return _Staged(alike, (script or b"").decode(errors="replace"), failures)

    def _take(self, future: Future[_Staged]) -> None:
        staged = future.result()
        for attempt in staged.attempts:
            if attempt.phase is not Phase.STAGING:
                self._discard(attempt)
            elif attempt in staged.failures:
                self._fail([attempt], staged.failures[attempt])
            else:
                attempt.phase = Phase.READY
        self._staged.append(staged)

    def _replan(self, submission: Submission, most: int) -> list[Submission]:
        script = submission.request.script
        return self._plan([*submission.members.values()], script.text if script else "", most)

    def _plan(self, attempts: Sequence[Attempt], script: str, most: int) -> list[Submission]:
        for attempt in attempts:
            if attempt.phase is not Phase.READY:
                self._discard(attempt)
        ready = [each for each in attempts if each.phase is Phase.READY]
        return requests.submissions(self._cluster, ready, script, most)

    def _send_files(self, submission: Submission) -> None:
        """Files that have a mark are whole, and a job may be using them, so they stay."""
        cluster, name = self._cluster, submission.request.name
        unmarked = {
            index: each
            for index, each in submission.members.items()
            if (name, index) not in each.marks.sent
        }
        sources = {
            f"jobs/{each.token}": cluster.outbox(each.token)
            for each in unmarked.values()
            if not each.marks.sent
        }
        open(empty := f"{cluster.workplace.directory}/mark", "w").close()
        for index, attempt in unmarked.items():
            sources[cluster.spool.sent_mark(attempt.token, name, index)] = empty
        if sources:
            cluster.shell.put(cluster.spool.root, sources)
        for index, attempt in unmarked.items():
            attempt.marks.sent += ((name, index),)
            self._discard(attempt)

    def _request(self, submission: Submission) -> None:
        cluster, scheduler = self._cluster, self._cluster.scheduler
        request, members = submission
        for attempt in members.values():
            attempt.phase, attempt.missing_since = Phase.IN_DOUBT, None
        try:
            id = scheduler.submit(request, requests.job_script(cluster, submission))
        except Full as full:
            if self.refusal is None:
                logger.warning("the scheduler takes no more jobs for now: %s", full)
            self.refusal, self._next_at = str(full), time.monotonic() + cluster.settings.poll
            for attempt in members.values():
                attempt.phase = Phase.READY
            # Those behind it wait too, but keep any refusal that they have had themselves.
            behind = [each for each in cluster.among(Phase.READY) if each.queueing is None]
            why = f"it takes no more jobs for now: {full}"
            told = [report for each in (*members.values(), *behind) for report in each.waits(why)]
            cluster.tell(Observations(told))
            # Each element counts against a limit on queued jobs, so a large array may never fit.
            return self._due.extend(self._replan(submission, -(-len(members) // 2)))
        except (Refused, BadInput) as refusal:
            cluster.settled.update(each.token for each in members.values())
            return self._fail([*members.values()], Ending("failed", str(refusal), Cause.SUBMISSION))
        self.refusal, news = None, Observations()
        for index, attempt in members.items():
            attempt.native_id = id if index is None else scheduler.element(id, index)
            attempt.phase = Phase.SENT
            news.reports += attempt.waits(None)
        cluster.tell(news)

    def _fail(self, attempts: Sequence[Attempt], why: Ending) -> None:
        now, news = self._cluster.workplace.ledger_time(time.monotonic_ns()), Observations()
        for attempt in attempts:
            self._discard(attempt)
            news.reports.append(End(*attempt.id, now, cause=why.cause, message=why.message))
        self._cluster.tell(news, attempts)

    def _discard(self, attempt: Attempt) -> None:
        shutil.rmtree(self._cluster.outbox(attempt.token), ignore_errors=True)
