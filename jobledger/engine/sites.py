"""Adding sites, and changing them."""

from collections.abc import Mapping

from msgspec.structs import replace

from jobledger.domain.errors import BadInput
from jobledger.domain.site import decisions
from jobledger.domain.site.description import Description
from jobledger.domain.site.events import SITE_PREFIX
from jobledger.domain.site.state import Site
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.engine.messages import SiteChange
from jobledger.projections import settings
from jobledger.store import leases
from jobledger.store.database import Database


def add(
    database: Database, wanted: Mapping[str, Description], user: str, update: bool
) -> list[Site]:
    def use_case(changes: Changes) -> None:
        sites = settings.sites(database)
        for name, description in wanted.items():
            site = sites.get(name)
            facts = decisions.add(name, site, description, user, update, changes.now)
            changes.record_other(SITE_PREFIX + name, site.version if site else 0, facts)
        leases.disturb_all(database)

    decide(database, command_id("site"), use_case)
    sites = settings.sites(database)
    return [sites[name] for name in wanted]


def change(database: Database, asked: SiteChange) -> Site:
    for name in set(asked.fields).difference(Description.__struct_fields__):
        raise BadInput(f"a site has no field {name!r}")

    def use_case(changes: Changes) -> None:
        site, now = settings.site(database, asked.name), changes.now
        facts = decisions.change_owners(site, asked.allow, asked.deny, now)
        if asked.storage is not None:
            facts += decisions.change_storage(site, asked.storage, now)
        if asked.fields:
            values = {name: getattr(asked.description, name) for name in asked.fields}
            facts += decisions.describe(site, replace(site.description, **values), now)
        if asked.state is not None:
            facts += decisions.change_state(site, asked.state, asked.reason, now)
        changes.record_other(SITE_PREFIX + site.name, site.version, facts)
        leases.disturb_all(database)

    decide(database, command_id("site"), use_case)
    return settings.site(database, asked.name)
