"""The part of the ledger's port that deals in tokens."""

from typing import Literal, Protocol

from msgspec import Struct

from jobledger.domain.token import Role, Token, TokenGranted


class Identity(Struct, frozen=True):
    """Whoever reaches the database directly is an operator."""

    name: str
    role: Role
    site: str | None = None


class Listed(Struct, frozen=True):
    token: Token
    #: A `void` one is in the log without its hash, as after a restore.
    state: Literal["valid", "expired", "revoked", "void"]


class Issued(Struct, frozen=True):
    token: Token
    #: Given only this once.
    secret: str


class AccessPort(Protocol):
    def identity(self) -> Identity: ...
    def grant(self, grant: TokenGranted) -> Issued: ...
    def tokens(self) -> list[Listed]: ...
    def revoke(self, token: str, reason: str | None) -> list[Token]:
        """By its id, or all the tokens of a name."""
