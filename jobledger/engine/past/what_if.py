"""What-if: the recorded jobs under other rules. It writes nothing to the log."""

from msgspec import Struct

from jobledger.domain.errors import BadInput, NotFound
from jobledger.domain.event import PRESENT
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.simulation.comparison import Comparison, compare
from jobledger.domain.simulation.scenario import Scenario, Setup, apply
from jobledger.domain.simulation.simulator import Slot
from jobledger.engine.past import cuts
from jobledger.projections import settings
from jobledger.projections.past import workload
from jobledger.store.database import Database


class WhatIfQuery(Struct, frozen=True):
    scenario: Scenario = Scenario()
    filter: JobFilter = JobFilter()
    #: Whether the answer lists every attempt.
    with_runs: bool = False


def answer(database: Database, query: WhatIfQuery) -> Comparison[Slot]:
    wanted, sites = query.filter, settings.sites(database)
    if not sites:
        raise NotFound("the ledger has no jobs to replay: run some, or use `jobledger import`")
    for name in (name for name in wanted.site if name not in sites):
        raise NotFound(f"there is no site {name!r}: see `jobledger site list`")
    if wanted.since is not None and wanted.until is not None and wanted.since >= wanted.until:
        raise BadInput("the period is empty: --since must be before --until")
    policy, limits, _ = settings.rules(database)
    present = Setup(policy, limits, sites)
    changed = apply(query.scenario, present)
    cuts.reach(database, PRESENT)
    with cuts.reading(database, scan=True):
        # This needs its rows in order, and works on them for longer than others may idle.
        database.rows(
            """SELECT set_config('enable_sort', 'on', true), set_config('jit', 'off', true),
                      set_config('idle_in_transaction_session_timeout', '10min', true)"""
        )
        recorded = workload.read(database, wanted)
    return compare(recorded, present, changed, workload.shifts(database), query.with_runs)
