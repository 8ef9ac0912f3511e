"""Idempotency keys. Each is in a first event, and is looked up under the decision lock."""

import hashlib
from typing import TypeVar

from msgspec import json

from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.experiment.state import Experiment
from jobledger.domain.pipeline.state import Run
from jobledger.projections.documents import Table
from jobledger.store.database import Database

S = TypeVar("S", Experiment, Run)

_LONGEST = 500


def check(key: str | None) -> None:
    if key is None:
        return
    if not isinstance(key, str) or not 0 < len(key) <= _LONGEST:
        raise BadInput(f"a key must be text of from 1 to {_LONGEST} characters")
    if "\0" in key or key.encode(errors="replace").decode() != key:
        raise BadInput("a key must be valid Unicode, with no NUL character")


def taken(key: str, holder: str, parts: str) -> Refused:
    return Refused(
        f"the key {key!r} belongs to {holder}, whose {parts} or input files differ from these: "
        "use another key"
    )


def digest(key: str | None, *request: object) -> str | None:
    """What a repeat must match. The log cannot say: it has drawn seeds, and may lack steps."""
    check(key)
    if key is None:
        return None
    try:
        return hashlib.sha256(json.encode(request, order="sorted")).hexdigest()
    except UnicodeEncodeError as error:
        raise BadInput(
            f"{error.object[:80]!r} is not valid Unicode, and the log stores only that"
        ) from None


def earlier(
    database: Database, table: Table[S], owner: str, key: str | None, asked: str | None
) -> S | None:
    """What the owner has started under the key, which must have the digest `asked`."""
    if key is None or not database.is_set_up:
        return None
    for it in table.select(database, "WHERE key = %s", [key]):
        if it.owner == owner:
            if it.digest != asked:
                parts = "definition, parameters, options" if isinstance(it, Run) else "settings"
                raise taken(key, it.stream.replace("-", " "), parts)
            return it
    return None
