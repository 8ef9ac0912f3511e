"""The application: its routes, and what runs beside them."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from jobledger.adapters.http.server import errors, port_routes
from jobledger.adapters.http.server.gate import Limits
from jobledger.adapters.http.server.station import Station
from jobledger.adapters.worker.following import following
from jobledger.engine.engine import Engine


def create(open_engine: Callable[[], Engine], limits: Limits) -> FastAPI:
    station = Station(open_engine, limits)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        station.hub.start()
        # Workers over HTTP leave the hashes and the timeline to the server.
        with following(open_engine(), lambda: station.lanes.syncs):
            yield
            station.hub.close()
            await asyncio.to_thread(station.hub.join)
        station.lanes.close()

    # The interactive pages would load scripts from elsewhere.
    app = FastAPI(
        title="Jobledger", version=version("jobledger"), lifespan=lifespan, docs_url=None,
        redoc_url=None, openapi_url="/v1/openapi.json", redirect_slashes=False,
    )  # fmt: skip
    app.state.station = station
    errors.handle(app)
    app.include_router(port_routes.router)
    return app
