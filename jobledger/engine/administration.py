"""Setting a ledger up, and changing its policy and its sandboxes."""

import os
import uuid
from collections.abc import Collection, Mapping
from typing import IO, Any

from jobledger.domain.capacity import Resources
from jobledger.domain.errors import Refused
from jobledger.domain.event import Fact
from jobledger.domain.ledger import LEDGER_STREAM, LedgerCreated
from jobledger.domain.policy import decisions as policy_decisions
from jobledger.domain.policy.events import POLICY_STREAM
from jobledger.domain.quantities import SECOND
from jobledger.domain.sanity import SANDBOX_PREFIX, resolve_owner, sandbox_size_problem
from jobledger.domain.site import decisions as site_decisions
from jobledger.domain.site.description import Description
from jobledger.domain.site.events import SITE_PREFIX
from jobledger.domain.site.state import LOCAL
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.projections import settings
from jobledger.store import leases, sandboxes, unused_files
from jobledger.store.database import Database

#: A sandbox that no job was assigned is purged after this long.
_UNASSIGNED_SANDBOX_LIFE = 15 * 86400 * SECOND


def set_up(
    database: Database,
    name: str,
    creator: str,
    capacity: Resources,
    storage: str,
    machine: Description,
) -> None:
    def first_events() -> None:
        changes = Changes(database, command_id("set-up"), None)
        now = changes.now
        changes.record_other(LEDGER_STREAM, 0, [Fact(now, LedgerCreated(str(uuid.uuid4()), name))])
        changes.record_other(POLICY_STREAM, 0, policy_decisions.create(name, now))
        local = site_decisions.add_local(creator, capacity, storage, machine, now)
        changes.record_other(SITE_PREFIX + LOCAL, 0, local)
        changes.write()

    database.set_up(first_events)


def set_policy(
    database: Database, wanted: Mapping[str, Any], checks: Collection[str], reason: str | None
) -> None:
    def use_case(changes: Changes) -> None:
        policy, version = settings.policy(database)
        facts = policy_decisions.change(
            policy, wanted, checks, settings.sites(database), changes.now, reason
        )
        changes.record_other(POLICY_STREAM, version, facts)
        leases.disturb_all(database)

    decide(database, command_id("policy"), use_case)


def put_sandbox(database: Database, owner: str, archive: IO[bytes]) -> str:
    policy = settings.policy(database)[0]
    if problem := sandbox_size_problem(archive.seek(0, os.SEEK_END), policy):
        raise Refused(problem)
    archive.seek(0)
    with database.transaction():
        name, size = unused_files.put(database, archive, SANDBOX_PREFIX)
        sandboxes.register(database, resolve_owner(owner, policy), name, size, database.now())
    purge_sandboxes(database)
    return name


def purge_sandboxes(database: Database) -> None:
    unused_files.purge_unassigned(database, database.now() - _UNASSIGNED_SANDBOX_LIFE)
