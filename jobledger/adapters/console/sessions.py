"""Who is logged in, and the checks that keep other web sites out."""

import hmac
import ipaddress
import secrets
import time
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.requests import Request

from jobledger.domain.errors import Forbidden

LIFE = 12 * 3600
_MOST = 10_000


class Session(NamedTuple):
    #: The token stays here. A browser sends a cookie to every port of a host.
    secret: str
    csrf: str
    ends_at: float


class Sessions:
    def __init__(self) -> None:
        self._open: dict[str, Session] = {}

    def begin(self, secret: str) -> str:
        while len(self._open) >= _MOST:
            del self._open[next(iter(self._open))]
        id = secrets.token_urlsafe(32)
        self._open[id] = Session(secret, secrets.token_urlsafe(32), time.monotonic() + LIFE)
        return id

    def find(self, request: Request) -> Session | None:
        found = self._open.get(request.cookies.get(cookie_name(request), ""))
        return found if found and found.ends_at > time.monotonic() else None

    def end(self, request: Request) -> None:
        self._open.pop(request.cookies.get(cookie_name(request), ""), None)


def cookie_name(request: Request) -> str:
    """Two ledgers on one host must not log each other out."""
    return f"jobledger-{(request.scope.get('server') or ('', 0))[1]}"


def is_own_host(header: str, names: Collection[str]) -> bool:
    """A stranger's name can be made to point here, and an address cannot."""
    try:
        host = urlsplit(f"//{header}").hostname or ""
        return host == "localhost" or host in names or bool(ipaddress.ip_address(host))
    except ValueError:
        return False


def check_origin(request: Request) -> None:
    origin = request.headers.get("origin")
    if origin is not None and origin.partition("://")[2] != request.headers.get("host"):
        raise Forbidden("this form came from another site, or through a proxy that changes Host")


def check_form(session: Session, given: str) -> None:
    if not hmac.compare_digest(session.csrf.encode(), given.encode()):
        raise Forbidden("this form is out of date: load its page again")
