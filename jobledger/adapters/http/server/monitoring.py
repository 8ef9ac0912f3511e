"""`/metrics`, `/healthz` and `/readyz`."""

import asyncio
import time

from fastapi import FastAPI, Response
from prometheus_client import CollectorRegistry, ProcessCollector, exposition
from prometheus_client import disable_created_metrics as drop_creation_times

from jobledger.adapters.http.server.census import Census
from jobledger.adapters.http.server.lanes import Lanes
from jobledger.adapters.http.server.metrics import Readings
from jobledger.adapters.http.server.shapes import Shape
from jobledger.adapters.http.server.station import Admitted, Station
from jobledger.adapters.http.server.traffic import Traffic
from jobledger.domain.errors import JobledgerError, Unreachable
from jobledger.engine.port import Port

_TEXT = "text/plain"
_EXPOSITION = f"{_TEXT}; version=0.0.4; charset=utf-8"
#: Seconds for the database to answer a readiness check, and for which its answer holds.
_PATIENCE, _HOLDS = 2.0, 0.5


class _Readiness:
    """Anybody may ask, so all who do share one query."""

    def __init__(self, lanes: Lanes) -> None:
        self._lanes, self._asked_at = lanes, 0.0
        self._probe: asyncio.Task[bool] | None = None

    async def check(self) -> bool:
        now = time.monotonic()
        if self._probe is None or (self._probe.done() and now > self._asked_at + _HOLDS):
            self._probe, self._asked_at = asyncio.create_task(self._reach()), now
        if not self._probe.done():
            await asyncio.wait([self._probe], timeout=_PATIENCE)
        return self._probe.done() and self._probe.result()

    async def _reach(self) -> bool:
        try:
            return await self._lanes.run("quick", lambda engine: engine.head() > 0)
        except JobledgerError:
            return False


def _read(port: Port) -> Readings:
    sites = [site.name for site in port.sites() if site.executor]
    return Readings(port.feeds.lags(), sites, port.workers(), {})


def install(app: FastAPI, station: Station) -> None:
    registry, census = CollectorRegistry(), Census(station.lanes)
    readiness = _Readiness(station.lanes)
    drop_creation_times()  # type: ignore[no-untyped-call]
    ProcessCollector(registry=registry)
    app.add_middleware(Traffic, registry=registry)

    def shape(needs: str | None = None) -> dict[str, int]:
        return Shape(needs, answer=bytes, answer_type=_TEXT).extra()

    @app.get("/healthz", tags=["monitoring"], openapi_extra=shape())
    async def healthz() -> Response:
        """The process is alive."""
        return Response("ok\n", media_type=_TEXT)

    @app.get("/readyz", tags=["monitoring"], openapi_extra=shape())
    async def readyz() -> Response:
        """It reaches the database, and is not shutting down. Otherwise, 503."""
        if station.hub.is_closing or not await readiness.check():
            raise Unreachable("not ready")
        return Response("ok\n", media_type=_TEXT)

    @app.get("/metrics", tags=["monitoring"], openapi_extra=shape("feeds.lags"))
    async def metrics(who: Admitted) -> Response:
        """Metrics in Prometheus's text format."""
        who.permit("feeds.lags")
        readings = await who.use(_read)
        readings = readings._replace(jobs=await census.counts(readings.lags.head))
        text = await asyncio.to_thread(
            lambda: exposition.generate_latest(readings) + exposition.generate_latest(registry)
        )
        return Response(text, media_type=_EXPOSITION)
