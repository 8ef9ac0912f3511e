"""Quick failures that no success has followed yet: what a quarantine would cite."""

from collections.abc import Sequence

from msgspec import json

from jobledger.domain.site.events import Evidence
from jobledger.store.database import Database

_MOST = 2000


def add(database: Database, site: str, failures: Sequence[Evidence]) -> None:
    database.rows(
        """INSERT INTO jobledger.suspects (site, node, owner, failed_at, is_of_site, evidence)
           SELECT %s, each ->> 'node', each ->> 'owner', (each ->> 'failed_at')::bigint, true, each
           FROM jsonb_array_elements(%s::jsonb) each""",
        [site, json.encode(failures).decode()],
    )


def forget_old(database: Database, before: int) -> None:
    query = """DELETE FROM jobledger.suspects
               WHERE failed_at < %s OR id <= (SELECT max(id) FROM jobledger.suspects) - %s"""
    database.rows(query, [before, _MOST])


def clear(database: Database, site: str, node: str | None) -> None:
    """Forget a node's, or all of the site's. The other nodes' no longer speak against the site."""
    query = "DELETE FROM jobledger.suspects WHERE site = %s AND node = coalesce(%s, node)"
    database.rows(query, [site, node])
    query = "UPDATE jobledger.suspects SET is_of_site = false WHERE site = %s AND is_of_site"
    database.rows(query, [site])


def owners(database: Database, site: str) -> int:
    query = "SELECT count(DISTINCT owner) FROM jobledger.suspects WHERE site = %s"
    return int(database.value(query, [site]))


def streak(database: Database, site: str, node: str | None) -> list[Evidence]:
    """A node's, or the whole site's, oldest first."""
    query = """SELECT json_agg(evidence ORDER BY id)::text FROM jobledger.suspects
               WHERE site = %s AND coalesce(node = %s, is_of_site)"""
    return json.decode(database.value(query, [site, node]) or "[]", type=list[Evidence])
