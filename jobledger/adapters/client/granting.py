"""Tokens, in the Python API."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from jobledger.adapters.client.connection import Connection
from jobledger.adapters.client.times import to_datetime, to_seconds
from jobledger.domain.quantities import SECOND

if TYPE_CHECKING:
    from jobledger.domain.token import Role, Token


class TokenInfo(Struct, frozen=True):
    id: str
    name: str
    role: str
    group: str | None
    site: str | None
    #: `valid`, `expired`, `revoked`, or `void` after a restore.
    state: str
    granted_by: str
    granted_at: datetime | None
    expires_at: datetime | None
    revoked_by: str | None
    reason: str | None


class NewToken(TokenInfo, frozen=True):
    #: The secret, which cannot be had again.
    token: str


def _fields(token: "Token", state: str) -> tuple[Any, ...]:
    grant, granted, revoked = token.grant, token.granted, token.revoked
    return (
        token.id, grant.name, grant.role, grant.group, grant.site, state, granted.by,
        to_datetime(granted.at), to_datetime(grant.expires_at), revoked and revoked.by,
        revoked and revoked.reason,
    )  # fmt: skip


class Granting(Connection):
    def create_token(
        self,
        name: str,
        role: "Role",
        *,
        site: str | None = None,
        group: str | None = None,
        expires: str | timedelta = "90d",
    ) -> NewToken:
        """A token for HTTP that acts as `name`. A worker's is for one `site`."""
        from jobledger.domain.token import TokenGranted

        life = round(to_seconds(expires) * SECOND)
        grant = TokenGranted(name, role, self.port.now() + life, group, site)
        issued = self.port.access.grant(grant)
        return NewToken(*_fields(issued.token, "valid"), issued.secret)  # type: ignore[call-arg]

    def tokens(self) -> list[TokenInfo]:
        return [TokenInfo(*_fields(each.token, each.state)) for each in self.port.access.tokens()]

    def revoke_token(self, token: str, *, reason: str | None = None) -> list[TokenInfo]:
        """By its id, or all the tokens of a name."""
        return [TokenInfo(*_fields(t, "revoked")) for t in self.port.access.revoke(token, reason)]
