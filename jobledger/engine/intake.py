"""Recording what a worker reports in one sync."""

from jobledger.domain.errors import Forbidden
from jobledger.domain.job import decisions
from jobledger.domain.job.events import Adopted, Matched
from jobledger.domain.job.ids import STREAM_PREFIX, parse_id
from jobledger.domain.job.reports import End, Queueing
from jobledger.domain.job.state import ACTIVE, Job
from jobledger.domain.worker import WorkerJoined
from jobledger.engine.changes import Changes
from jobledger.engine.experiments import trials
from jobledger.engine.messages import Sync
from jobledger.engine.retention import uploads
from jobledger.engine.scheduling.claims import Claimer
from jobledger.engine.scheduling.quarantine import Review
from jobledger.store import blobs, live_output, log
from jobledger.store.unused_files import GRACE


class Intake:
    def __init__(
        self, changes: Changes, claimer: Claimer, worker: str, held: dict[str, Job]
    ) -> None:
        """`held` are jobs that the worker is known to hold, as they now stand."""
        self._changes, self._claimer, self._held = changes, claimer, held
        self._worker = worker
        #: With any quarantine that the reports began or lifted.
        self.site = claimer.site
        #: An early stop took a job from the worker, which must then hear what it holds.
        self.has_stopped_one = False

    def take(self, request: Sync, joined: WorkerJoined, has_suspects: bool) -> None:
        changes, held, jobs = self._changes, self._held, self._changes.jobs
        if joined.token is not None:
            self._check_are_its_own(request)
        self._store_files(request)
        changes.load(report.job for report in request.reports if report.job not in held)
        excuses: dict[str, str] = {}
        if joined.only is None and (
            has_suspects
            or self.site.quarantines
            or any(type(report) is End and report.cause for report in request.reports)
        ):
            review = Review(changes, self._claimer.present(changes.now), self.site, joined.host)
            review.run(self._ends(request))
            self.site, excuses = review.site, review.excuses
        if request.measurements:
            self._take_measurements(request)
        policy, now, matches = self._claimer.policy, changes.now, self._match_times(request)
        long_ago = now - GRACE // 2
        for report in request.reports:
            if job := jobs.get(report.job) or held.get(report.job):
                if type(report) is End and report.at < long_ago:
                    report = uploads.as_kept(changes.database, report)
                if job.trial and isinstance(report, End) and _is_current(job, report.attempt):
                    trials.take_result(changes, job, report)
                culprit = excuses.get(report.job) if excuses else None
                matched_at = matches.get(job.id) if matches else None
                changes.record(job, decisions.report(job, report, policy, now, culprit, matched_at))

    def _match_times(self, request: Sync) -> dict[str, int]:
        """Of the latest attempts that are reported late. Only the log has them."""
        jobs, held = self._changes.jobs, self._held
        # A reason for waiting is timed now, and so comes after a start that is reported with it.
        delayed = {each.job for each in request.reports if type(each) is Queueing and each.reason}
        names = {
            STREAM_PREFIX + job.id
            for report in request.reports
            if (job := jobs.get(report.job) or held.get(report.job))
            if decisions.is_backdated(job, report)
            or (job.id in delayed and type(report) is not Queueing)
        }
        streams = log.read_named(self._changes.database, names).values() if names else ()
        return {
            event.stream.removeprefix(STREAM_PREFIX): event.fact.occurred_at
            for stream in streams
            for event in stream
            if isinstance(event.fact.data, Matched)
        }

    def _check_are_its_own(self, request: Sync) -> None:
        """A late word on an attempt that the worker did hold is recorded, as refused."""
        about = (*request.reports, *request.output, *request.measurements)
        held = self._held
        unsure = {
            (id, attempt)
            for id, attempt in (*[(each.job, each.attempt) for each in about], *request.streamed)
            if id not in held or held[id].attempt != attempt
        }
        names = {STREAM_PREFIX + parse_id(id) for id, _ in unsure}
        for stream in log.read_named(self._changes.database, names).values():
            unsure -= {
                (event.stream.removeprefix(STREAM_PREFIX), event.fact.attempt)
                for event in stream
                if isinstance(event.fact.data, Matched | Adopted)
                and event.fact.data.worker == self._worker
            }
        for id, attempt in unsure:
            raise Forbidden(f"{self._worker} was never given attempt {attempt} of job {id}")

    def _store_files(self, request: Sync) -> None:
        database = self._changes.database
        if request.contents:
            blobs.put_small(database, request.contents)
        for piece in request.output:
            live_output.add(
                database, piece.job, piece.attempt, piece.stream, piece.start, piece.data
            )
        if request.streamed:
            live_output.drop(database, request.streamed)

    def _take_measurements(self, request: Sync) -> None:
        changes, held = self._changes, self._held
        changes.know(held[each.job] for each in request.measurements if each.job in held)
        changes.load(each.job for each in request.measurements)
        ending = {report.job for report in request.reports if isinstance(report, End)}
        for each in request.measurements:
            job = changes.jobs.get(each.job)
            if job and job.trial and _is_current(job, each.attempt):
                it, may_stop = trials.trial(changes, job.trial), job.id not in ending
                it = trials.report(changes, it, each.attempt, each.steps, each.final, may_stop)
                self.has_stopped_one |= it.state == "stopped"

    def _ends(self, request: Sync) -> list[tuple[Job, End]]:
        """Those that will not be refused."""
        jobs = self._held | self._changes.jobs
        return [
            (job, report)
            for report in request.reports
            if isinstance(report, End) and (job := jobs.get(report.job))
            if _is_current(job, report.attempt)
        ]


def _is_current(job: Job, attempt: int) -> bool:
    return job.attempt == attempt and job.state in ACTIVE
