"""Answers for the sanity checks, each looked up once for a batch."""

import os
from functools import cached_property

from jobledger.domain.site.state import Site
from jobledger.projections import jobs, settings
from jobledger.store import sandboxes
from jobledger.store.database import Database


class LedgerWorld:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._exists: dict[tuple[str, ...], bool] = {}

    @cached_property
    def _sites(self) -> dict[str, Site]:
        return settings.sites(self._database)

    def has_site(self, name: str) -> bool:
        return name in self._sites

    def has_job(self, id: str) -> bool:
        if (id,) not in self._exists:
            self._exists[id,] = any(not job.source for job in jobs.load(self._database, [id]))
        return self._exists[id,]

    def has_sandbox(self, owner: str, name: str) -> bool:
        if (owner, name) not in self._exists:
            self._exists[owner, name] = sandboxes.has(self._database, owner, name)
        return self._exists[owner, name]

    def has_data(self, lfn: str) -> bool:
        return any(
            site.storage and os.path.lexists(site.storage + lfn) for site in self._sites.values()
        )
