"""What every request passes: its token, its rate and its size."""

import os
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager, suppress
from typing import IO, NamedTuple, TypeVar, cast

from fastapi import Request
from starlette.requests import ClientDisconnect

from jobledger.adapters.http.problems import TooMany
from jobledger.adapters.http.server import bodies
from jobledger.adapters.http.server.lanes import Lane, Lanes
from jobledger.domain.errors import BadInput, Unauthenticated, Unreachable
from jobledger.domain.quantities import format_size
from jobledger.domain.token import Token
from jobledger.engine.access.guard import Guard, permit
from jobledger.engine.engine import Engine
from jobledger.engine.messages import SYNC_BYTES
from jobledger.engine.operations import Proxy
from jobledger.engine.port import Port

T = TypeVar("T")

#: A body of more bytes than these leaves its lane for the large one.
_LARGE: dict[Lane, int] = {"quick": 64 << 10, "slow": 1 << 20, "sync": SYNC_BYTES}
_IN_MEMORY, _HUGE = 256 << 10, 4 << 20


class Limits(NamedTuple):
    #: Bytes of a file. A sandbox's are the policy's `max_sandbox_size`.
    file: int = 1 << 30
    #: Requests a second for each token, which may come in a burst. A site's has ten times as many.
    rate: int = 1000
    #: Requests a second from each address whose token is no good.
    failures: int = 20


class Buckets:
    def __init__(self) -> None:
        self._levels: dict[Hashable, tuple[float, float]] = {}

    def take(self, key: Hashable, rate: int, cost: int = 1) -> bool:
        now = time.monotonic()
        if len(self._levels) > 100_000:
            self._levels.clear()
        level, at = self._levels.get(key, (rate, now))
        level = min(level + (now - at) * rate, rate)
        self._levels[key] = level - cost if level >= 1 else level, now
        return level >= 1


class Caller:
    """A request whose token was good when last seen. Every call checks it again."""

    def __init__(self, gate: "Gate", request: Request, secret: str, token: Token) -> None:
        self._gate, self._request, self._secret = gate, request, secret
        self.token = token

    def permit(self, operation: str) -> None:
        """Refuse by role before a body is read."""
        permit(self.token, operation)

    def guard(self, engine: Engine) -> Guard:
        try:
            return Guard(engine, engine.access.authenticate(self._secret))
        except Unauthenticated:
            self._gate.forget(self._secret)
            raise

    async def run(self, work: Callable[[Guard], T], lane: Lane = "quick") -> T:
        return await self._gate.lanes.run(lane, lambda engine: work(self.guard(engine)))

    async def use(self, work: Callable[[Port], T], lane: Lane = "quick") -> T:
        """Work with the port, as this token may."""
        return await self.run(lambda guard: work(cast(Port, Proxy(guard.call))), lane)

    async def run_with_body(
        self, work: Callable[[Guard, bytes], T], lane: Lane, most: bodies.Bounds
    ) -> T:
        """A large body waits for its turn on disk, so that a slow sender holds nobody up."""
        async with self.file(most.size) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            return await self._gate.lanes.run(
                "large" if size > _LARGE[lane] else lane,
                lambda engine: work(self.guard(engine), bodies.read(file, most)),
                sheds=size > _HUGE,
            )

    @asynccontextmanager
    async def file(self, limit: int) -> AsyncIterator[IO[bytes]]:
        file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        try:
            try:
                async for data in self._pieces(limit):
                    file.write(data)
                file.seek(0)
            except OSError as error:
                raise Unreachable(
                    f"the server cannot keep the request in its TMPDIR: {error.strerror}"
                ) from None
            yield file
        finally:
            # On a full disk, this would try again to write what is left.
            with suppress(OSError):
                file.close()

    async def _pieces(self, limit: int) -> AsyncIterator[bytes]:
        refusal = bodies.too_large("this request", format_size(limit))
        if int(self._request.headers.get("content-length") or 0) > limit:
            raise refusal
        size = 0
        try:
            async for data in self._request.stream():
                if (size := size + len(data)) > limit:
                    raise refusal
                yield data
        except ClientDisconnect:
            raise BadInput("the request was cut short") from None


class Gate:
    def __init__(self, lanes: Lanes, limits: Limits) -> None:
        self.lanes, self.limits = lanes, limits
        self._buckets = Buckets()
        self._known: dict[str, Token] = {}

    async def admit(self, request: Request) -> Caller:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (secret := secret.strip()):
            raise Unauthenticated("send a token, in the header `Authorization: Bearer TOKEN`")
        return await self.admit_secret(secret, request)

    async def admit_secret(self, secret: str, request: Request) -> Caller:
        token = self._known.get(secret) or await self._authenticate(secret, request)
        rate = self.limits.rate * (10 if token.grant.role == "worker" else 1)
        if not self._buckets.take(token.id, rate):
            raise TooMany(f"this token may make {rate:,} requests a second")
        request.state.actor = token.grant.name
        return Caller(self, request, secret, token)

    def forget(self, secret: str) -> None:
        self._known.pop(secret, None)

    async def _authenticate(self, secret: str, request: Request) -> Token:
        """A good token is let in whatever its neighbours do, as a proxy gives all one address."""
        try:
            token = await self.lanes.run("quick", lambda engine: engine.access.authenticate(secret))
        except Unauthenticated:
            address = request.client.host if request.client else None
            if not self._buckets.take(("failed", address), self.limits.failures):
                raise TooMany("too many requests from this address had no valid token") from None
            raise
        self._known[secret] = token
        return token
