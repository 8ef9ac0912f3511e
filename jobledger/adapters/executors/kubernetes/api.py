"""Requests to the API server, which tell a refusal from an outage."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx2
from lightkube.core.exceptions import ConfigError

from jobledger.adapters.executors.kubernetes.kinds import Kind, Object
from jobledger.domain.errors import Refused

T = TypeVar("T")

#: The cluster's times have whole seconds, so a fresh one says less than our own clock.
_FRESH = 3.0
_WHOLE = "application/json"
_ONLY_METADATA = f"{_WHOLE};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{_WHOLE}"

logger = logging.getLogger("jobledger.worker")


class Outage(Exception):
    """There was no answer, or one that says to try again. The request may have taken effect."""


class Rejected(Refused):
    def __init__(self, code: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.code, self.reason = code, reason


def pauses() -> Iterator[float]:
    pause = 0.1
    while True:
        yield pause
        pause = min(pause * 2, 5)


class Api:
    """One namespace of a cluster."""

    def __init__(self, client: httpx2.AsyncClient, namespace: str) -> None:
        self._client, self.namespace = client, namespace
        self._served: dict[Kind, Kind] = {}
        self._skew = 0.0
        self.is_down = False

    def path(self, kind: Kind, *rest: str) -> str:
        root = "apis" if kind.group else "api"
        return "/".join([root, kind.api_version, "namespaces", self.namespace, kind.plural, *rest])

    def age(self, stamp: str | None) -> float:
        """How many seconds ago that was, by the cluster's clock."""
        age = time.time() + self._skew - datetime.fromisoformat(stamp).timestamp() if stamp else 0
        return age if age > _FRESH else 0

    @asynccontextmanager
    async def stream(
        self, method: str, path: str, body: Object | None = None, **options: Any
    ) -> AsyncIterator[httpx2.Response]:
        """One try. Raises `Outage` or `Rejected`."""
        with _translated():
            async with self._client.stream(method, path, json=body, **options) as response:
                if date := response.headers.get("date"):
                    self._skew = parsedate_to_datetime(date).timestamp() + 0.5 - time.time()
                if not response.is_success:
                    await response.aread()
                    raise _error(response)
                yield response

    async def ask(
        self, method: str, path: str, body: Object | None = None, accept: str = _WHOLE, **query: Any
    ) -> Object:
        """One try."""
        headers = {"Accept": accept}
        async with self.stream(method, path, body, params=query, headers=headers) as response:
            await response.aread()
            try:
                answer: Object = response.json()
            except ValueError:
                raise Outage("the answer is not the API server's") from None
            return answer

    async def persist(self, request: Callable[[], Awaitable[T]]) -> T:
        """Repeat it until the cluster answers."""
        delays = pauses()
        while True:
            try:
                answer = await request()
            except Outage as outage:
                self.note(outage)
                await asyncio.sleep(next(delays))
            else:
                self.note(None)
                return answer

    def note(self, trouble: Exception | None) -> None:
        if trouble and not self.is_down:
            logger.warning("cannot use %s (%s); trying again", self._client.base_url, trouble)
        elif self.is_down and not trouble:
            logger.warning("reached the cluster again")
        self.is_down = trouble is not None

    async def get(self, path: str, **query: Any) -> Object | None:
        return await self._unless_absent("GET", path, **query)

    async def find(self, kind: Kind, selector: str, is_brief: bool = False) -> list[Object]:
        accept = _ONLY_METADATA if is_brief else _WHOLE
        return _items(await self.get(self.path(kind), accept=accept, labelSelector=selector))

    async def delete(self, kind: Kind, selector: str) -> list[Object]:
        """Gives what it deleted. Without the policy, a Job's pods would be left running."""
        query = {"labelSelector": selector, "propagationPolicy": "Background"}
        return _items(await self._unless_absent("DELETE", self.path(kind), **query))

    async def served(self, kind: Kind) -> Kind | None:
        """The kind in the version that the cluster prefers, of those that have it."""
        if kind.version or kind in self._served:
            return self._served.get(kind, kind)
        group = await self.get(f"apis/{kind.group}") or {}
        for each in filter(None, [group.get("preferredVersion"), *group.get("versions", ())]):
            listed = await self.get(f"apis/{each['groupVersion']}") or {}
            if any(resource["name"] == kind.plural for resource in listed.get("resources", ())):
                return self._served.setdefault(kind, kind._replace(version=each["version"]))
        return None

    def rediscover(self) -> None:
        self._served.clear()

    async def close(self) -> None:
        await self._client.aclose()

    async def _unless_absent(self, method: str, path: str, **query: Any) -> Object | None:
        try:
            return await self.persist(lambda: self.ask(method, path, **query))
        except Rejected as rejected:
            if rejected.code != 404:
                raise
            return None


def _items(answer: Object | None) -> list[Object]:
    return (answer or {}).get("items") or []


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (httpx2.HTTPError, ConfigError, OSError) as error:
        raise Outage(str(error) or type(error).__name__) from None


def _error(response: httpx2.Response) -> Exception:
    code, reason, message = response.status_code, "", response.reason_phrase
    with suppress(ValueError, LookupError, TypeError):
        status = response.json()
        message, reason = status["message"], status["reason"]
    # Credentials expire and are renewed, and quotas conflict when many objects come at once.
    if code >= 500 or code in (401, 408, 429) or reason == "Conflict":
        return Outage(f"{code} {message}")
    return Rejected(code, reason, message)
