"""Making a route of a function. Its annotations check the request, and are its OpenAPI too.

Its parameters are `query`, `headers`, `body` and those of its path. A plain function also takes
`ledger`, runs on a lane and returns a view. A coroutine takes `who` or `request`, and responds.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Annotated, Any, Generic, TypeVar, cast, get_origin, get_type_hints

from fastapi import APIRouter, Request, Response
from msgspec import DecodeError, Meta, Struct, convert, defstruct, json, structs
from pydantic import BaseModel, ValidationError
from starlette.datastructures import Headers, QueryParams

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.jobspec import FROM_FILE, describe, faults
from jobledger.adapters.http.server import bodies
from jobledger.adapters.http.server.lanes import Lane
from jobledger.adapters.http.server.shapes import JSON, Shape
from jobledger.adapters.http.server.station import caller
from jobledger.domain.errors import BadInput, shortened
from jobledger.engine.access.guard import Guard
from jobledger.engine.messages import CHUNK
from jobledger.engine.operations import Proxy
from jobledger.engine.port import Port

T = TypeVar("T")
Handler = TypeVar("Handler", bound=Callable[..., Any])

PAGE, LARGEST_PAGE = 100, 1000
Limit = Annotated[int, Meta(ge=1, le=LARGEST_PAGE, description="The most rows to give.")]
Number = Annotated[int, Meta(ge=0, lt=1 << 53)]


class Strict(Struct, forbid_unknown_fields=True):
    """A misspelt filter must not choose every job."""


class Items(Struct, Generic[T]):
    items: list[T]


class Page(Struct, Generic[T]):
    """Give `next` as `after` for the next page. It is null on the last."""

    items: list[T]
    next: str | None


def page_of(found: list[T], limit: int, cursor: Callable[[T], object]) -> Page[T]:
    """`found` has a row more than the limit, unless this is the last page."""
    return Page(found[:limit], str(cursor(found[limit - 1])) if len(found) > limit else None)


def page_after(found: list[T], after: int | None, limit: int, id: Callable[[T], str]) -> Page[T]:
    """`found` is the whole list, in the order of its numeric ids."""
    return page_of([each for each in found if int(id(each)) > (after or 0)], limit, id)


def ledger_of(guard: Guard) -> Client:
    """Its methods that look at the local process or its files would look at the server's."""
    return Client(cast(Port, Proxy(guard.call)), "")


class Routes:
    def __init__(self, tag: str) -> None:
        self.router = APIRouter(prefix="/v1", tags=[tag])

    def __call__(
        self, line: str, needs: str, status: int = 200, lane: Lane = "quick", **shape: Any
    ) -> Callable[[Handler], Handler]:
        """`line` is a method and a path. Whoever may not call `needs` is refused first of all."""
        method, path = line.split()

        def add(handler: Handler) -> Handler:
            hints = get_type_hints(handler, include_extras=True)
            in_path = [(name, hints[name]) for name in hints if f"{{{name}" in path]
            whole = Shape(
                needs, hints.get("body"), hints["return"], defstruct("Path", in_path),
                hints.get("query", Strict), hints.get("headers"),
            )._replace(**shape)  # fmt: skip
            self.router.add_api_route(
                path, _endpoint(handler, hints, whole, status, lane), methods=[method],
                status_code=status, name=handler.__name__, operation_id=handler.__name__,
                description=inspect.getdoc(handler),
                openapi_extra=whole.extra(),
            )  # fmt: skip
            return handler

        return add


def _endpoint(
    handler: Callable[..., Any], hints: dict[str, Any], shape: Shape, status: int, lane: Lane
) -> Callable[..., Any]:
    fields = structs.fields(shape.query)
    repeats = {each.name: get_origin(_bare(each.type)) is tuple for each in fields}
    most = bodies.bounds(str(shape.needs), is_port=False)

    async def respond(request: Request) -> Any:
        who = await caller(request)
        who.permit(str(shape.needs))
        query = _converted("query", _query(request.query_params, repeats), shape.query)
        offered = {"who": who, "request": request, "query": query}
        if shape.headers:
            offered["headers"] = _headers(request.headers, shape.headers)
        given = {name: value for name, value in offered.items() if name in hints}
        given |= structs.asdict(_converted("path", request.path_params, shape.path))
        if inspect.iscoroutinefunction(handler):
            return await handler(**given)

        def work(guard: Guard, text: bytes | None = None) -> bytes:
            body = {} if text is None else {"body": _body(text, shape.body)}
            return json.encode(handler(ledger_of(guard), **given, **body))

        run = who.run_with_body(work, lane, most) if "body" in hints else who.run(work, lane)
        return Response(await run, status, media_type=JSON)

    return respond


def _bare(kind: Any) -> Any:
    return kind.__origin__ if get_origin(kind) is Annotated else kind


def _query(given: QueryParams, repeats: dict[str, bool]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in given:
        if name not in repeats:
            known = f"choose from {', '.join(repeats)}" if repeats else "this route takes none"
            raise BadInput(f"there is no query parameter {name!r}: {known}")
        values = given.getlist(name)
        if len(values) > 1 and not repeats[name]:
            raise BadInput(f"the query parameter {name} takes one value")
        found[name] = values if repeats[name] else values[0]
    return found


def _headers(given: Headers, kind: Any) -> Any:
    names = (name for name in kind.__struct_encode_fields__ if name in given)
    return _converted("header", {name: given[name] for name in names}, kind)


def _converted(where: str, given: dict[str, Any], kind: Any) -> Any:
    try:
        return convert(given, kind, strict=False)
    except DecodeError as error:
        raise BadInput(f"the {where} cannot be read: {error}".replace("$.", "")) from None


def _body(text: bytes, kind: Any) -> Any:
    hook = partial(_model, count(1))
    try:
        return json.decode(text.removeprefix(b"\xef\xbb\xbf") or b"{}", type=kind, dec_hook=hook)
    except (DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(
            f"the body cannot be read: {shortened(str(error))}".replace("$.", "")
        ) from None


def _model(numbers: Iterator[int], kind: type[BaseModel], value: Any) -> BaseModel:
    # msgspec checks a list's length only once it has made them all.
    if next(numbers) > CHUNK:
        raise ValueError(f"one request may hold {CHUNK} jobs at most")
    bodies.check_job(value)
    try:
        return kind.model_validate(value, context=FROM_FILE)
    except ValidationError as invalid:
        raise ValueError(describe(faults(invalid)[0])) from None
