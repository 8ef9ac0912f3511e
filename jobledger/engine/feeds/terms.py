"""What every feed is checked for: its name, its filters and where it starts."""

import re

from jobledger.domain.errors import BadInput
from jobledger.engine import audit
from jobledger.engine.feeds.port import After
from jobledger.engine.messages import AuditQuery
from jobledger.store import log
from jobledger.store.database import Database

_MOST_TYPES = 100


def check_name(name: str) -> None:
    # It is not repeated, since a URL may have been given in its place.
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise BadInput(
            "a feed's name has 1 to 64 ASCII letters, digits, dots, hyphens and underscores, and "
            "begins with a letter or a digit"
        )


def check_query(database: Database, query: AuditQuery) -> None:
    if len(query.types) > _MOST_TYPES:
        raise BadInput(f"a feed may name {_MOST_TYPES} types at most: use patterns such as 'job.*'")
    audit.page(database, query, log.head(database), 1)


def position(database: Database, after: After) -> int:
    head = log.head(database)
    if after is not None and not 0 <= after <= head:
        raise BadInput(f"the log has no position {after}: choose from 0 to {head}")
    return head if after is None else after
