"""A site's token works only there, and a submitter's only on their own jobs."""

from msgspec.structs import replace

from jobledger.domain.errors import Forbidden, NotFound
from jobledger.domain.site.state import Site
from jobledger.domain.worker import WorkerJoined
from jobledger.engine import messages as m
from jobledger.engine.access import vetting
from jobledger.engine.access.rules.bearer import Bearer


class WorkingRules(Bearer):
    def join(self, joined: WorkerJoined) -> m.Membership:
        vetting.worker(joined)
        site = self._token.grant.site
        if self._role == "worker" and joined.site != site:
            raise Forbidden(f"this token is for site {site}: start the worker with --site {site}")
        if self._role == "submitter":
            self._check_is_for_own_jobs(joined)
        joined = replace(joined, user=self._name, token=self._token.id, has_site_token=bool(site))
        return self._engine.join(joined)

    def sync(self, sync: m.Sync) -> m.Synced:
        if not self.is_mine(sync.worker):
            raise Forbidden(f"{sync.worker} joined with another token")
        vetting.sync(sync)
        return self._engine.sync(sync)

    def leave(self, worker: str, reason: str) -> None:
        if not (self._is_operator or self.is_mine(worker)):
            raise Forbidden(f"{worker} joined with another token")
        self._engine.leave(worker, reason)

    def backlog(self, site: str) -> m.Backlog:
        if (own := self._token.grant.site) not in (None, site):
            raise Forbidden(f"this token is for site {own}")
        return self._engine.backlog(site)

    def sites(self) -> list[Site]:
        return [
            site for site in self._engine.sites() if self._token.grant.site in (None, site.name)
        ]

    def _check_is_for_own_jobs(self, joined: WorkerJoined) -> None:
        if joined.only is None:
            raise Forbidden(
                "a submitter may `run` their own jobs, but a worker needs a site's token"
            )
        if joined.experiment is not None:
            self._own_experiment(joined.experiment)
        if joined.pipeline is not None:
            self._own_pipeline(joined.pipeline)
        found = self._engine.jobs([str(number) for number in set(joined.only)])
        if len(found) < len(set(joined.only)):
            raise NotFound("the worker is for a job that does not exist")
        for job in found:
            self._own(job.owner, f"job {job.id}")
