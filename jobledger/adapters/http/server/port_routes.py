"""`/v1/port/…`: every operation of the port, for Jobledger's own client and workers."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import nullcontext
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from msgspec import json

from jobledger.adapters.http import wire
from jobledger.adapters.http.server import bodies
from jobledger.adapters.http.server.hangup import unless_hung_up
from jobledger.adapters.http.server.lanes import Lane
from jobledger.adapters.http.server.routes.submitting import store_sandbox
from jobledger.adapters.http.server.shapes import BYTES, Shape
from jobledger.adapters.http.server.station import Admitted, caller, station
from jobledger.domain.errors import Forbidden
from jobledger.engine import operations
from jobledger.engine.access.guard import Guard
from jobledger.engine.access.roles import ROLES
from jobledger.engine.messages import Stream

#: A watch with no news is answered after this many seconds, before any proxy gives up on it.
_WATCH_SECONDS = 25
_LINES = "application/x-ndjson"
_SLOW = (
    *("replay", "rebuild", "past.compare", "past.rebuild", "past.usage", "past.what_if"),
    *("proof.tree_head", "proof.verify", "imports.retract", "retention.clean"),
)

Count = Annotated[int, Query(ge=0, lt=1 << 53)]
router = APIRouter(prefix=wire.PREFIX.rstrip("/"), tags=["port"])


def plain_operations() -> list[str]:
    return [name for name in operations.names() if name not in wire.SPECIAL and ROLES.get(name)]


def _json(body: bytes) -> Response:
    return Response(body, media_type="application/json")


def _endpoint(operation: str) -> Callable[[Request], Awaitable[Response]]:
    codec = wire.codec(operation)
    lane: Lane = "sync" if operation == "sync" else "slow" if operation in _SLOW else "quick"
    most = bodies.bounds(operation, is_port=True)

    def work(guard: Guard, body: bytes) -> bytes:
        return codec.write_answer(guard.call(operation, codec.read_request(body)))

    async def operate(request: Request) -> Response:
        who = await caller(request)
        who.permit(operation)
        return _json(await who.run_with_body(work, lane, most))

    return operate


for _name in plain_operations():
    _shape = Shape(_name, wire.codec(_name).request, wire.codec(_name).answer)
    router.add_api_route(
        f"/{_name}", _endpoint(_name), methods=["POST"], name=_name, openapi_extra=_shape.extra()
    )


def _upload(operation: str) -> dict[str, int]:
    return Shape(operation, bytes, operations.types(operation)["return"], body_type=BYTES).extra()


def _download(operation: str, media_type: str = BYTES) -> dict[str, int]:
    return Shape(operation, answer=bytes, answer_type=media_type).extra()


@router.post("/put_file", openapi_extra=_upload("put_file"))
async def put_file(request: Request, who: Admitted) -> Response:
    who.permit("put_file")
    async with who.file(station(request).limits.file) as file:
        return _json(json.encode(await who.use(lambda port: port.put_file(file))))


@router.post("/put_sandbox", openapi_extra=_upload("put_sandbox"))
async def put_sandbox(who: Admitted, owner: str | None = None) -> Response:
    who.permit("put_sandbox")
    return _json(json.encode(await store_sandbox(who, owner)))


@router.get("/read_file", openapi_extra=_download("read_file"))
async def read_file(
    request: Request, who: Admitted, digest: str, start: Count = 0, job: str | None = None
) -> Response:
    asked = {"digest": digest, "start": start, "job": job}
    return await station(request).transfers.file(who, lambda guard: guard.call("read_file", asked))


@router.get("/live_output", openapi_extra=_download("live_output"))
async def live_output(
    request: Request, who: Admitted, id: str, attempt: Count, stream: Stream, start: Count = 0
) -> Response:
    asked = {"id": id, "attempt": attempt, "stream": stream, "start": start}
    transfers = station(request).transfers
    return await transfers.file(who, lambda guard: guard.call("live_output", asked))


@router.get("/proof.export", openapi_extra=_download("proof.export", _LINES))
async def export(
    request: Request, who: Admitted, anonymise: bool = False, environments: bool = False
) -> Response:
    who.permit("proof.export")

    def lines(guard: Guard) -> Iterator[bytes]:
        records: Any = guard.call(
            "proof.export", {"anonymise": anonymise, "environments": environments}
        )
        while batch := list(islice(records, 32)):
            yield json.Encoder().encode_lines(batch)

    return await station(request).transfers.stream(who, lines, _LINES)


@router.get("/watch", openapi_extra=Shape("watch", answer=str).extra())
async def watch(
    request: Request,
    who: Admitted,
    work_only: bool = False,
    worker: str | None = None,
    mark: str | None = None,
) -> Response:
    """Answers with a new mark, once there has been news since the one that it is given."""
    hub = station(request).hub
    news = hub.work if work_only else hub.events
    if not await who.run(lambda guard: worker is None or guard.is_mine(worker)):
        raise Forbidden(f"{worker} joined with another token")
    if mark == news.mark and not hub.is_closing:
        with hub.keeping(worker) if worker else nullcontext():
            await unless_hung_up(request.receive, news.after(mark, _WATCH_SECONDS))
    return _json(json.encode(news.mark))
