"""This part of the port, answered straight from PostgreSQL."""

import hashlib
import hmac
import re
import secrets
from collections.abc import Callable

from jobledger.domain import token as tokens
from jobledger.domain.errors import NotFound, Unauthenticated
from jobledger.domain.event import Fact
from jobledger.domain.quantities import format_time
from jobledger.domain.token import TOKEN_PREFIX, Token, TokenGranted, TokenRevoked
from jobledger.engine.access.port import Identity, Issued, Listed
from jobledger.engine.changes import Changes, command_id, decide
from jobledger.projections import settings
from jobledger.store import log, token_hashes
from jobledger.store.database import Database

_SECRET = re.compile(r"jl_([0-9a-f]{12})_[\w-]{43}", re.ASCII)
_REMEDY = "ask an operator for another (`jobledger token create`)"


def _digest(secret: str) -> bytes:
    """A secret has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).digest()


class AccessService:
    def __init__(self, database: Database, set_up: Callable[[], Database], user: str) -> None:
        self._database, self._set_up, self._user = database, set_up, user
        #: Grants never change, and revoking one takes its hash away.
        self._known: dict[str, Token] = {}

    def identity(self) -> Identity:
        return Identity(self._user, "operator")

    def authenticate(self, secret: str) -> Token:
        found = _SECRET.fullmatch(secret)
        stored = token_hashes.get(self._database, found[1]) if found else None
        if not (found and stored and hmac.compare_digest(stored, _digest(secret))):
            raise Unauthenticated(f"the token is not this ledger's, or was revoked: {_REMEDY}")
        token = self._known.get(found[1]) or self._known.setdefault(found[1], self._read(found[1]))
        if token.grant.expires_at <= self._database.now():
            at = format_time(token.grant.expires_at)
            raise Unauthenticated(f"the token expired at {at}: {_REMEDY}")
        return token

    def _read(self, id: str) -> Token:
        return tokens.fold(log.read_stream(self._database, TOKEN_PREFIX + id))

    def grant(self, grant: TokenGranted) -> Issued:
        database, id = self._set_up(), secrets.token_hex(6)
        secret = f"jl_{id}_{secrets.token_urlsafe(32)}"

        def use_case(changes: Changes) -> None:
            tokens.check(grant, changes.now)
            if grant.site is not None:
                settings.site(database, grant.site)
            changes.record_other(TOKEN_PREFIX + id, 0, [Fact(changes.now, grant)], wake=False)
            token_hashes.put(database, id, _digest(secret))

        decide(database, command_id("token"), use_case)
        return Issued(self._read(id), secret)

    def tokens(self) -> list[Listed]:
        database = self._database
        found = map(tokens.fold, log.read_streams(database, TOKEN_PREFIX))
        held, now = token_hashes.held(database), database.now()

        def listed(token: Token) -> Listed:
            if token.revoked or token.grant.expires_at <= now:
                return Listed(token, "revoked" if token.revoked else "expired")
            return Listed(token, "valid" if token.id in held else "void")

        return sorted(map(listed, found), key=lambda each: each.token.granted.at)

    def revoke(self, token: str, reason: str | None) -> list[Token]:
        # Somebody who has found a leaked secret should be able to revoke it by that.
        named = found[1] if (found := _SECRET.fullmatch(token)) else token

        def use_case(changes: Changes) -> list[str]:
            chosen = [t.token for t in self.tokens() if named in (t.token.id, t.token.grant.name)]
            if not chosen:
                raise NotFound(f"no token has the id or name {named!r}: see `jobledger token list`")
            for each in chosen:
                if not each.revoked:
                    facts = [Fact(changes.now, TokenRevoked(reason))]
                    changes.record_other(TOKEN_PREFIX + each.id, 1, facts)
                    token_hashes.drop(self._database, each.id)
            return [each.id for each in chosen]

        return list(map(self._read, decide(self._set_up(), command_id("token"), use_case)))
