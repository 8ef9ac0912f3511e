"""Counting, timing and logging every request. It is plain ASGI, which costs a sync the least."""

import logging
import time
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jobledger.adapters.http import wire

#: A client chooses the method and the path, so neither is a label as it comes.
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)
#: While these succeed, they are logged only at the level `debug`.
_ROUTINE = {f"{wire.PREFIX}sync", f"{wire.PREFIX}watch", "/healthz", "/readyz"}
_LONGEST_PATH = 200

logger = logging.getLogger("jobledger.requests")


class Traffic:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        requests = Counter(
            "jobledger_http_requests", "Requests that this server has answered.",
            ["method", "route", "status"], registry=registry,
        )  # fmt: skip
        latency = Histogram(
            "jobledger_http_request_duration_seconds", "Time until an answer began.",
            ["method", "route"], buckets=_BUCKETS, registry=registry,
        )  # fmt: skip
        self._requests, self._latency = cache(requests.labels), cache(latency.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.perf_counter(), None
        state = scope.setdefault("state", {})

        async def sending(message: Message) -> None:
            nonlocal status
            if status is None:
                # A stream may last for days, so it is noted when it begins.
                status = message.get("status", 500)
                self._note(scope, state, status, time.perf_counter() - began)
            await send(message)

        try:
            await self._app(scope, receive, sending)
        except Exception:
            if status is None:
                self._note(scope, state, 500, time.perf_counter() - began)
            raise

    def _note(self, scope: Scope, state: dict[str, Any], status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in _METHODS else "other"
        route = getattr(scope.get("route"), "path", "other")
        self._requests(method, route, status).inc()
        self._latency(method, route).observe(seconds)
        level = logging.DEBUG if route in _ROUTINE and status < 400 else logging.INFO
        level = logging.ERROR if status >= 500 else level
        if not logger.isEnabledFor(level):
            return
        # The query is left out: it is where a careless client would put a secret.
        path, actor = scope["path"][:_LONGEST_PATH], state.get("actor")
        fields = {
            "method": method, "path": path, "route": route, "status": status, "actor": actor,
            "client": (scope.get("client") or [None])[0], "seconds": round(seconds, 6),
        }  # fmt: skip
        said = "%s %s %s %d %.1f ms"
        logger.log(level, said, actor or "-", method, path, status, seconds * 1000, extra=fields)
