"""Tokens."""

from typing import Annotated

from msgspec import Meta, structs

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.granting import NewToken, TokenInfo
from jobledger.adapters.http.server.routes.routing import Items, Routes, Strict
from jobledger.domain.token import Role
from jobledger.engine.access.port import Identity

route = Routes("tokens")


class Grant(Strict):
    """A worker's token needs a `site`. `group` is that of the jobs that it submits."""

    name: str
    role: Role
    site: str | None = None
    group: str | None = None
    expires: Annotated[str, Meta(description="How long it lasts.")] = "90d"


class Because(Strict):
    reason: str | None = None


@route("GET /whoami", "access.identity")
def whoami(ledger: Client) -> Identity:
    """The name and role of the request's token."""
    return ledger.port.access.identity()


@route("GET /tokens", "access.tokens")
def list_tokens(ledger: Client) -> Items[TokenInfo]:
    """Every token that was ever granted."""
    return Items(ledger.tokens())


@route("POST /tokens", "access.grant", 201)
def create_token(ledger: Client, body: Grant) -> NewToken:
    """Grant a token. Its secret is given only this once."""
    return ledger.create_token(**structs.asdict(body))


@route("DELETE /tokens/{id:path}", "access.revoke")
def revoke_token(ledger: Client, id: str, query: Because) -> Items[TokenInfo]:
    """End a token at once, by its id. A name ends all of that name's."""
    return Items(ledger.revoke_token(id, reason=query.reason))
