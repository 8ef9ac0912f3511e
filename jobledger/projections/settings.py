"""The policy and the sites. Their streams are short, so they are folded straight from the log."""

from functools import reduce

from jobledger.domain.errors import NotFound
from jobledger.domain.event import Cut
from jobledger.domain.policy import state as policy_state
from jobledger.domain.policy.events import POLICY_STREAM
from jobledger.domain.policy.state import Policy
from jobledger.domain.site import state as site_state
from jobledger.domain.site.events import SITE_PREFIX
from jobledger.domain.site.state import Site
from jobledger.store import log
from jobledger.store.database import Database


def policy(database: Database) -> tuple[Policy, int]:
    """The policy, and the version of its stream."""
    facts = [event.fact for event in log.read_stream(database, POLICY_STREAM)]
    return reduce(policy_state.evolve, facts, Policy()), len(facts)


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
