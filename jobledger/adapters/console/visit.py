"""One request for a page: who asks, for what, and of which moment."""

from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from starlette.datastructures import QueryParams

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.times import Past, to_datetime
from jobledger.domain.errors import BadInput
from jobledger.domain.event import PRESENT
from jobledger.domain.token import TokenGranted
from jobledger.engine.port import Port

ROOT = "/console"
AXES = ("as_of", "known_at")


class Page(NamedTuple):
    template: str
    values: dict[str, Any]


def stamp(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")


class Visit:
    def __init__(
        self, port: Port, who: TokenGranted, path: str, query: QueryParams, names: Mapping[str, str]
    ) -> None:
        self.ledger, self.port, self.who = Client(port, ""), port, who
        self.path, self.query, self.names = path, query, names
        self.cut = self.ledger.cut(query.get("as_of") or None, query.get("known_at") or None)
        self.is_past = self.cut != PRESENT
        #: The moment as links carry it. A relative time is fixed, so that they can be shared.
        self.moment = {
            axis: stamp(to_datetime(at))
            for axis, at in zip(AXES, (self.cut.as_of, self.cut.known_at), strict=True)
            if at is not None
        }

    @property
    def past(self) -> Past:
        return Past(as_of=self.moment.get("as_of"), known_at=self.moment.get("known_at"))

    @cached_property
    def now(self) -> datetime:
        """The moment that the page is of."""
        return to_datetime(self.port.past.time_of(self.cut))

    def may_change(self, owner: str | None = None) -> bool:
        if self.is_past or self.who.role not in ("submitter", "operator"):
            return False
        return self.who.role == "operator" or owner in (None, self.who.name)

    def text(self, name: str) -> str | None:
        return self.query.get(name, "").strip() or None

    def number(self, name: str) -> int | None:
        if (text := self.text(name)) is None:
            return None
        if not (text.isascii() and text.isdigit() and len(text) < 18):
            raise BadInput(f"{name} must be a number, not {text!r}")
        return int(text)

    def link(self, *parts: object, **query: object) -> str:
        """To another page, at the same moment."""
        path = "/".join([ROOT, *(quote(str(part), safe="") for part in parts)])
        return _address(path + "/" * (not parts), query | self.moment)

    def here(self, **changes: object) -> str:
        """To this page, with some of its query changed."""
        return _address(quote(self.path), {**self.query, **self.moment, **changes})


def _address(path: str, query: Mapping[str, object]) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given, safe=':')}" if given else path
