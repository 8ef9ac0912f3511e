"""Answers for the sanity checks, each looked up once for a batch."""

import os
from functools import cached_property

from jobledger.domain.site import locations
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

    @cached_property
    def _storage(self) -> set[str]:
        """Only directories: a submit asks no server, so the rest is left to the stage-out."""
        urls = (
            url
            for site in self._sites.values()
            for url in (*locations.file_servers(site, "get"), *locations.file_servers(site, "put"))
        )
        return set(filter(None, map(locations.local_path, urls)))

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
        return any(os.path.lexists(directory + lfn) for directory in self._storage)
