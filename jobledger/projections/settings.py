"""The policy and the sites. Their streams are short, so they are folded straight from the log."""

from functools import reduce
from typing import NamedTuple

from jobledger.domain.errors import NotFound
from jobledger.domain.event import PRESENT, Cut
from jobledger.domain.ledger import LEDGER_STREAM, LedgerCreated
from jobledger.domain.policy import state as policy_state
from jobledger.domain.policy.events import POLICY_STREAM, PolicyChanged
from jobledger.domain.policy.state import InForce, Policy
from jobledger.domain.site import state as site_state
from jobledger.domain.site.events import SITE_PREFIX
from jobledger.domain.site.state import Site
from jobledger.domain.worker import WORKER_PREFIX, WorkerJoined
from jobledger.store import log
from jobledger.store.database import Database


class Rules(NamedTuple):
    policy: Policy
    limits: list[InForce]
    #: Of the policy's stream, which holds both.
    version: int


def policy(database: Database) -> tuple[Policy, int]:
    """The policy, and the version of its stream."""
    found = rules(database)
    return found.policy, found.version


def rules(database: Database, cut: Cut = PRESENT) -> Rules:
    stream = log.read_stream(database, POLICY_STREAM)
    kept = stream[:1] + [event for event in stream[1:] if cut.keeps(event)]
    settings = reduce(policy_state.evolve, [event.fact for event in kept], Policy())
    if all(isinstance(event.fact.data, PolicyChanged) for event in kept):
        return Rules(settings, [], len(kept))
    # Most ledgers have no limits, and need not load their language.
    from jobledger.domain.policy import limits

    return Rules(settings, limits.fold(kept), len(kept))


def workers_at(database: Database, cut: Cut) -> dict[str, WorkerJoined]:
    """Those that had joined, and not left."""
    streams = log.read_streams(database, WORKER_PREFIX)
    latest = (kept[-1] for stream in streams if (kept := list(filter(cut.keeps, stream))))
    return {e.stream: e.fact.data for e in latest if isinstance(e.fact.data, WorkerJoined)}


def sites(database: Database) -> dict[str, Site]:
    folded = map(site_state.fold, log.read_streams(database, SITE_PREFIX))
    return {site.name: site for site in folded}


def sites_at(database: Database, cut: Cut) -> list[Site]:
    """An imported site may be added long after what is known of it had happened."""
    return [
        site_state.fold([stream[0], *filter(cut.keeps, stream[1:])])
        for stream in log.read_streams(database, SITE_PREFIX)
        if any(cut.keeps(event) and not event.fact.data.IS_TIMELESS for event in stream)
    ]


def site(database: Database, name: str) -> Site:
    stream = log.read_stream(database, SITE_PREFIX + name)
    if not stream:
        raise NotFound(f"there is no site {name!r}: see `jobledger site list`")
    return site_state.fold(stream)


def ledger_uuid(database: Database) -> str:
    created = log.read_first_events(database, [LEDGER_STREAM])[0].fact.data
    assert isinstance(created, LedgerCreated)
    return created.uuid
