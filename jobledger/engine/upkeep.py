"""Work that is too big for the transaction that caused it, or that only time causes."""

from jobledger.domain.policy.state import Policy
from jobledger.engine import arrays, consequences, rescue
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.projections import settings
from jobledger.store.database import Database


def step(changes: Changes, policy: Policy) -> bool:
    """Do a transaction's worth, for the caller to settle. True if there may be more."""
    rescue.rescue(changes, policy)
    return _continue(changes)


def tidy(database: Database) -> None:
    def use_case(changes: Changes) -> None:
        step(changes, settings.policy(database)[0])
        consequences.settle(changes)

    decide(database, command_id("upkeep"), use_case)


def finish(database: Database) -> None:
    """Complete every array and every chain of dependencies, a transaction at a time."""

    def more(changes: Changes) -> bool:
        return _continue(changes) | consequences.settle(changes)

    caused_by = command_id("upkeep")
    while decide(database, caused_by, more):
        pass


def _continue(changes: Changes) -> bool:
    return consequences.resume(changes) or arrays.fill(changes)
