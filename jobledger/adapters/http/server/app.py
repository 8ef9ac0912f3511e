"""The application: its routes, and what runs beside them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from jobledger.adapters.console.app import in_front_of
from jobledger.adapters.http.server import errors, monitoring, openapi, port_routes
from jobledger.adapters.http.server.event_stream import Readers
from jobledger.adapters.http.server.gate import Limits
from jobledger.adapters.http.server.headers import with_safe_headers
from jobledger.adapters.http.server.routes import (
    control,
    events,
    experiments,
    jobs,
    models,
    pipelines,
    results,
    rules,
    sites,
    submitting,
    tokens,
    trials,
    webhooks,
)
from jobledger.adapters.http.server.station import Station
from jobledger.adapters.sinks.dispatch import delivering
from jobledger.adapters.worker.following import following
from jobledger.engine.engine import Engine

_RESOURCES = (
    jobs,
    submitting,
    control,
    results,
    events,
    sites,
    rules,
    experiments,
    trials,
    pipelines,
    models,
    tokens,
    webhooks,
)


class _Application(FastAPI):
    def build_middleware_stack(self) -> ASGIApp:
        """Outside the rest, so that it reaches the answer to an unforeseen error too."""
        api = with_safe_headers(super().build_middleware_stack())
        return in_front_of(api, self.state.station, self.state.hosts)

    def openapi(self) -> dict[str, Any]:
        self.openapi_schema = self.openapi_schema or openapi.document(self)
        return self.openapi_schema


def create(
    open_engine: Callable[[], Engine], limits: Limits, hosts: Collection[str] = ()
) -> FastAPI:
    """`hosts` are the names, beside localhost, under which the console may be reached."""
    station = Station(open_engine, limits)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        station.hub.start()
        # Workers over HTTP leave the hashes and the timeline to the server.
        with following(open_engine(), lambda: station.lanes.syncs), delivering(open_engine()):
            yield
            station.hub.close()
            await asyncio.to_thread(station.hub.join)
        station.lanes.close()

    # The interactive pages would load scripts from elsewhere.
    app = _Application(
        title="Jobledger", version=version("jobledger"), lifespan=lifespan, docs_url=None,
        redoc_url=None, openapi_url="/v1/openapi.json", redirect_slashes=False,
    )  # fmt: skip
    app.state.station, app.state.readers, app.state.hosts = station, Readers(), hosts
    errors.handle(app)
    monitoring.install(app, station)
    app.include_router(port_routes.router)
    for module in _RESOURCES:
        app.include_router(module.route.router)
    return app
