"""This part of the ledger's port. Whatever reads the followers catches them up first."""

from typing import TYPE_CHECKING, Protocol

from jobledger.domain.event import Cut
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.state import Job, State
from jobledger.domain.site.state import Site
from jobledger.domain.worker import WorkerJoined
from jobledger.engine.messages import CHUNK, Summary
from jobledger.engine.past import messages as m

if TYPE_CHECKING:
    from jobledger.domain.simulation.comparison import Comparison
    from jobledger.domain.simulation.simulator import Slot
    from jobledger.engine.past.what_if import WhatIfQuery


class PastPort(Protocol):
    def catch_up(self, wait: bool = False) -> m.Progress:
        """One bounded step. Without `wait`, it does nothing while another client takes one."""

    def rebuild(self, only: m.Projection | None = None) -> m.Differences:
        """Catch up, compare every row with a fresh fold, and mend those that differ."""

    def compare(self) -> m.Differences:
        """The same comparison, which writes nothing. Being behind is no difference."""

    def time_of(self, cut: Cut) -> int:
        """The moment at which the cut lies: the earliest of those that it names, and now."""

    def page(
        self, wanted: JobFilter, after: str | None, cut: Cut, limit: int = CHUNK
    ) -> list[Job]: ...
    def newest(self, wanted: JobFilter, limit: int, cut: Cut) -> list[Summary]: ...
    def count(self, wanted: JobFilter, cut: Cut) -> dict[State, int]: ...
    def usage(self, query: m.UsageQuery) -> m.Usage: ...
    def totals(self, query: m.UsageQuery) -> list[m.Totals]: ...
    def allocations(self, ids: list[str], cut: Cut) -> dict[str, int]:
        """The CPUs that each job's latest attempt was given, where that is known."""

    def what_if(self, query: "WhatIfQuery") -> "Comparison[Slot]": ...
    def sites(self, cut: Cut) -> list[Site]: ...
    def workers(self, cut: Cut) -> dict[str, WorkerJoined]:
        """Those that had joined, and not left."""

    def grant_views(self, role: str) -> bool:
        """Let a database role read the SQL views, and nothing else. True if it had to be made."""
