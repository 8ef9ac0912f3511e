"""Tokens: who may do what over HTTP. The log holds the grants, and never a secret or its hash."""

from collections.abc import Sequence
from typing import Literal, get_args

from msgspec import Struct

from jobledger.domain.errors import BadInput
from jobledger.domain.event import Event, Recorded
from jobledger.domain.site.state import Mark

TOKEN_PREFIX = "token-"
Role = Literal["viewer", "submitter", "operator", "worker"]


class TokenGranted(Event, frozen=True):
    TYPE = "token.granted"
    #: The identity that it acts as.
    name: str
    role: Role
    expires_at: int
    #: The group of the jobs that it submits. Default: its name.
    group: str | None = None
    #: The one site that a worker's token is for.
    site: str | None = None


class TokenRevoked(Event, frozen=True):
    TYPE = "token.revoked"
    reason: str | None = None


class Token(Struct, frozen=True):
    id: str
    grant: TokenGranted
    granted: Mark
    revoked: Mark | None = None


def fold(stream: Sequence[Recorded]) -> Token:
    first, last = stream[0], stream[-1]
    assert isinstance(first.fact.data, TokenGranted)
    revoked = None
    if isinstance(last.fact.data, TokenRevoked):
        revoked = Mark(last.actor, last.fact.occurred_at, last.fact.data.reason)
    id = first.stream.removeprefix(TOKEN_PREFIX)
    return Token(id, first.fact.data, Mark(first.actor, first.fact.occurred_at), revoked)


def check(grant: TokenGranted, now: int) -> None:
    for name in filter(None, (grant.name or " ", grant.group)):
        if len(name) > 64 or not name.isprintable() or name != name.strip() or {*name} & {*"=*"}:
            raise BadInput(f"{name!r} cannot be a name: use up to 64 characters, with no = or *")
    if grant.role not in get_args(Role):
        raise BadInput(f"there is no role {grant.role!r}: choose from {', '.join(get_args(Role))}")
    if (grant.role == "worker") != (grant.site is not None):
        raise BadInput("a worker's token needs --site, and no other takes it")
    if not now < grant.expires_at < 1 << 53:
        raise BadInput("a token must expire, at some time from now to the year 2255")
