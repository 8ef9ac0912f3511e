"""Watching a worker's reports for a black hole, and making amends to the jobs that fell in."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from jobledger.domain.errors import Refused
from jobledger.domain.event import Fact, Recorded
from jobledger.domain.job import decisions
from jobledger.domain.job.events import Cause
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import split_id
from jobledger.domain.job.reports import End
from jobledger.domain.job.retry import can_excuse
from jobledger.domain.job.state import FAILED, Job
from jobledger.domain.site import black_holes
from jobledger.domain.site.events import SITE_PREFIX, Evidence, QuarantineLifted
from jobledger.domain.site.state import Quarantine, Site, evolve
from jobledger.engine import entry
from jobledger.engine.changes import Changes
from jobledger.engine.messages import CHUNK
from jobledger.engine.scheduling.scene import Present
from jobledger.projections import listing
from jobledger.store import leases, suspects


class Review:
    """Of one batch of reports, before they are recorded."""

    def __init__(self, changes: Changes, present: Present, site: Site, node: str) -> None:
        self._changes, self._present, self._node = changes, present, node
        self._database, self._policy, self._now = changes.database, present.policy, changes.now
        #: With the quarantines that the review began or lifted.
        self.site = site
        #: By job: the place whose fault its failure in this batch is.
        self.excuses: dict[str, str] = {}

    def run(self, ends: Sequence[tuple[Job, End]]) -> None:
        """`ends` are of attempts that the worker holds."""
        if self.site.state == "banned":
            self._excuse_now(self._failures(ends), None)
        elif under := self.site.quarantine_of(self._node):
            self._probe(under, ends)
        elif self._policy.quarantine_jobs:
            self._watch(ends)

    def _failures(self, ends: Iterable[tuple[Job, End]]) -> list[tuple[Job, Evidence]]:
        found = (
            (job, black_holes.evidence(job, end, self._node, self._policy, self._now))
            for job, end in ends
        )
        return [(job, evidence) for job, evidence in found if evidence]

    def _excuse_now(self, failures: Iterable[tuple[Job, Evidence]], node: str | None) -> None:
        place = black_holes.place(self.site.name, node)
        self.excuses |= {job.id: place for job, _ in failures}

    def _probe(self, under: Quarantine, ends: Sequence[tuple[Job, End]]) -> None:
        failures = self._failures(ends)
        self._excuse_now(failures, under.node)
        for job, end in ends:
            if end.cause is None and (job.started_at or end.started_at or 0) >= under.since:
                return self._lift(under, f"job {job.id} succeeded there")
        if self._now < under.probe_at:
            return
        if probes := [(job, each) for job, each in failures if each.failed_at >= under.probe_at]:
            # Only a job that has not failed before adds to the case against the place.
            doublings = 0 if all(job.excused for job, _ in probes) else under.failed_probes + 1
            failed = [each for _, each in probes]
            fact = black_holes.quarantine(under.node, failed, doublings, self._policy, self._now)
            self._record(fact)
        elif self._has_survivor(under.node, under.since):
            self._lift(under, "a job there has run for longer than the failures took")

    def _lift(self, under: Quarantine, reason: str) -> None:
        self._record(Fact(self._now, QuarantineLifted(under.node, reason)))

    def _watch(self, ends: Sequence[tuple[Job, End]]) -> None:
        database, name, node = self._database, self.site.name, self._node
        successes = [place for place, (_, end) in enumerate(ends, 1) if end.cause is None]
        if successes:
            suspects.clear(database, name, node)
        # A job that has been excused here, and fails here again, is itself the likelier culprit.
        here = {name, black_holes.place(name, node)}
        failures = self._failures(ends[max(successes, default=0) :])
        failures = [(job, each) for job, each in failures if here.isdisjoint(job.excused or ())]
        if ends:
            suspects.forget_old(database, self._now - black_holes.WINDOW)
        if not failures:
            return
        suspects.add(database, name, [each for _, each in failures])
        if suspects.owners(database, name) < self._policy.quarantine_owners:
            return
        for place in (node, None):
            streak = suspects.streak(database, name, place)
            if (
                black_holes.is_damning(streak, self._policy)
                and (place or len({each.node for each in streak}) > 1)
                and not self._has_survivor(place, streak[0].failed_at)
            ):
                self._record(black_holes.quarantine(place, streak, 0, self._policy, self._now))
                suspects.clear(database, name, place)
                self._excuse_now(failures, place)
                fresh = {each for _, each in failures}
                return self._make_amends([each for each in streak if each not in fresh], place)

    def _has_survivor(self, node: str | None, since: int) -> bool:
        active = self._present.held_at(self.site.name, node)
        return black_holes.has_survivor(active, since, self._policy, self._now)

    def _record(self, fact: Fact) -> None:
        site, stream = self.site, SITE_PREFIX + self.site.name
        self._changes.record_other(stream, site.version, [fact])
        self.site = evolve(site, Recorded(0, stream, site.version + 1, "", self._now, "", fact))
        leases.disturb_all(self._database)

    def _make_amends(self, earlier: Sequence[Evidence], node: str | None) -> None:
        """Give back the retries of the jobs that failed before the pattern showed."""
        changes, place = self._changes, black_holes.place(self.site.name, node)
        cause = f"{SITE_PREFIX}{self.site.name}@{self.site.version}"
        reason = f"{place} was quarantined"
        changes.load(each.job for each in earlier)
        reopened: set[str] = set()
        by_job: dict[str, list[Evidence]] = {}
        for each in earlier:
            by_job.setdefault(each.job, []).append(each)
        for id in sorted(by_job.keys() & changes.jobs.keys(), key=split_id):
            job, attempts = changes.jobs[id], {each.attempt: each.cause for each in by_job[id]}
            if not can_excuse(job, started=True):
                continue
            if job.state is FAILED and job.attempt in attempts and self._rerun(job, reason, cause):
                reopened |= {id, str(job.number)}
            job = changes.jobs[id]
            changes.record(job, decisions.excuse(job, attempts, place, self._now), cause)
        if reopened:
            self._rerun_dependants(reopened, min(each.failed_at for each in earlier), reason, cause)

    def _rerun_dependants(self, reopened: set[str], since: int, reason: str, cause: str) -> None:
        first = min(map(split_id, reopened))
        wanted = JobFilter(state=(FAILED,), cause=(Cause.DEPENDENCY,), observed=False)
        failed = self._changes.know(listing.page(self._database, wanted, first, CHUNK))
        failed = [job for job in failed if job.state is FAILED and (job.ended_at or 0) >= since]
        firsts = entry.submissions(self._database, {job.number for job in failed})
        for job in failed:
            after = {each.job for each in entry.spec_of(firsts[job.number]).after}
            if after & reopened and self._rerun(job, reason, cause):
                reopened |= {job.id, str(job.number)}

    def _rerun(self, job: Job, reason: str, cause: str) -> bool:
        spec = entry.spec_of(entry.submissions(self._database, [job.number])[job.number])
        with suppress(Refused):
            self._changes.record(job, entry.reenter(self._changes, job, spec, reason, None), cause)
            return True
        return False
