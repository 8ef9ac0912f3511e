"""A token changes only its own jobs, and sees others' without what is private."""

from collections.abc import Sequence

from msgspec.structs import replace

from jobledger.domain.errors import BadInput, Forbidden
from jobledger.domain.event import Cut
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import parse_id
from jobledger.domain.job.state import Job
from jobledger.engine import messages as m
from jobledger.engine.access import privacy
from jobledger.engine.access.rules.bearer import Bearer


class JobRules(Bearer):
    def control(self, control: m.Control) -> list[m.Change]:
        control = replace(control, user=self._name, ids=tuple(map(parse_id, control.ids)))
        if self._is_operator:
            return self._engine.control(control)
        if not control.ids:
            wanted = control.filter or JobFilter(numbers=(0,))
            if set(wanted.owner) - {self._name}:
                raise Forbidden(f"this token may change only {self._name}'s jobs")
            mine = replace(wanted, owner=(self._name,))
            return self._engine.control(replace(control, filter=mine))
        found = {job.id: job for job in self._engine.jobs(control.ids)}
        for job in found.values():
            self._own(job.owner, f"job {job.id}")
        # One that does not exist may be somebody else's by the time that the lock is taken.
        absent = [
            m.Change(id, None, False, f"there is no job {id}")
            for id in control.ids
            if id not in found
        ]
        ids = tuple(id for id in control.ids if id in found)
        return (self._engine.control(replace(control, ids=ids)) if ids else []) + absent

    def jobs(self, ids: Sequence[str]) -> list[Job]:
        found = self._engine.jobs([parse_id(id) for id in ids])
        return list(map(privacy.bare, found)) if self._role == "worker" else self._seen(found)

    def page(self, wanted: JobFilter, after: str | None, limit: int = m.CHUNK) -> list[Job]:
        return self._seen(self._engine.page(wanted, after and parse_id(after), _bounded(limit)))

    def past_page(
        self, wanted: JobFilter, after: str | None, cut: Cut, limit: int = m.CHUNK
    ) -> list[Job]:
        after = after and parse_id(after)
        return self._seen(self._engine.past.page(wanted, after, cut, _bounded(limit)))

    def newest(self, wanted: JobFilter, limit: int) -> list[m.Summary]:
        return self._summaries(self._engine.newest(wanted, _bounded(limit)))

    def past_newest(self, wanted: JobFilter, limit: int, cut: Cut) -> list[m.Summary]:
        return self._summaries(self._engine.past.newest(wanted, _bounded(limit), cut))

    def detail(self, id: str, cut: Cut) -> m.Detail:
        found = self._engine.detail(parse_id(id), cut)
        return found if self._is_operator else privacy.detail(found, self._name)

    def steps(self, id: str, cut: Cut) -> list[m.Step]:
        found = self._engine.steps(parse_id(id), cut)
        if self._is_operator:
            return found
        events = privacy.events([step.event for step in found], self._name, self._engine.jobs)
        return list(map(m.Step, events, self._seen([step.job for step in found])))

    def audit(self, query: m.AuditQuery, after: int, limit: int = m.CHUNK) -> m.AuditPage:
        page = self._engine.audit(query, after, _bounded(limit))
        if self._is_operator:
            return page
        seen = privacy.events(page.events, self._name, self._engine.jobs, self._pipeline_owner)
        return replace(page, events=seen)

    def why(self, id: str, cut: Cut) -> m.Explanation:
        found = self._engine.why(parse_id(id), cut)
        if self._is_operator or self._job(id).owner == self._name:
            return found
        return replace(found, reasons=[each for each in found.reasons if each.code != "stderr"])

    def _seen(self, jobs: list[Job]) -> list[Job]:
        return jobs if self._is_operator else [privacy.job(job, self._name) for job in jobs]

    def _summaries(self, found: list[m.Summary]) -> list[m.Summary]:
        jobs = self._seen([each.job for each in found])
        return [m.Summary(job, each.counts) for job, each in zip(jobs, found, strict=True)]


def _bounded(limit: int) -> int:
    if not 0 <= limit <= m.CHUNK:
        raise BadInput(f"a page may have {m.CHUNK:,} rows at most")
    return limit
