"""The console's routes."""

import os
import time
from collections.abc import Awaitable, Callable, Collection
from typing import Any
from urllib.parse import parse_qs, urlencode

from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from jobledger.adapters.client.times import to_datetime
from jobledger.adapters.console import actions, sessions
from jobledger.adapters.console.pages import (
    audit,
    experiments,
    jobs,
    overview,
    pipelines,
    sites,
    usage,
)
from jobledger.adapters.console.rendering import templates
from jobledger.adapters.console.sessions import Sessions
from jobledger.adapters.console.visit import AXES, ROOT, Page, Visit, stamp
from jobledger.adapters.http import problems
from jobledger.adapters.http.server.gate import Caller
from jobledger.adapters.http.server.headers import with_safe_headers
from jobledger.adapters.http.server.lanes import Lane
from jobledger.adapters.http.server.station import Station
from jobledger.domain.errors import BadInput, JobledgerError, Refused, Unauthenticated
from jobledger.domain.imports import ImportFinished
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.quantities import SECOND
from jobledger.engine.messages import AuditQuery
from jobledger.engine.port import Port

_PAGES: dict[str, Callable[[Visit], Page]] = {
    "/": overview.overview,
    "/activity": overview.activity,
    "/jobs": jobs.listing,
    "/jobs/{id}": jobs.job,
    "/jobs/{id}/output": jobs.output,
    "/sites": sites.sites,
    "/experiments": experiments.listing,
    "/experiments/{id}": experiments.experiment,
    "/pipelines": pipelines.listing,
    "/pipelines/{id}": pipelines.pipeline,
    "/audit": audit.search,
    "/usage": usage.form,
    "/usage/table": usage.table,
}
_ACTIONS: dict[str, Callable[[Visit, actions.Form], Page | str]] = {
    "/jobs": actions.control,
    "/jobs/{id}": actions.control,
    "/experiments/{id}": actions.stop_experiment,
    "/pipelines/{id}": actions.stop_pipeline,
}
_SHORTCUTS = {"/": f"{ROOT}/", ROOT: f"{ROOT}/", "/favicon.ico": f"{ROOT}/static/mark.svg"}
#: These sum up every attempt. Their pages fetch them after they have appeared.
_SLOW = ("/activity", "/usage/table")
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    b"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_FORM_BYTES, _EXTENT_SECONDS = 64 << 10, 10

Endpoint = Callable[[Request], Awaitable[Response]]


def in_front_of(api: ASGIApp, station: Station, hosts: Collection[str]) -> ASGIApp:
    pages = with_safe_headers(_Console(station).application(), _POLICY)
    names = {name.lower() for name in hosts}

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "none")
        if path not in _SHORTCUTS and not path.startswith(f"{ROOT}/"):
            return await api(scope, receive, send)
        if sessions.is_own_host(Request(scope).headers.get("host", ""), names):
            return await pages(scope, receive, send)
        said = "The console is not served under this name. Allow it with `serve --allow-host NAME`."
        await PlainTextResponse(said, 421)(scope, receive, send)

    return serve


def _to(address: str) -> Response:
    return RedirectResponse(address, 303)


def _render(template: str, status: int = 200, **values: Any) -> Response:
    text = templates.get_template(f"{template}.html").render(values)
    return HTMLResponse(text.encode(errors="replace"), status)


class _Console:
    def __init__(self, station: Station) -> None:
        self._station, self._sessions = station, Sessions()
        #: What the last form did, by session, until a page has shown it.
        self._notices: dict[str, str] = {}
        self._beginning: tuple[float, int] | None = None

    def application(self) -> Starlette:
        routes: list[BaseRoute] = [
            *(Route(path, lambda asked: _to(_SHORTCUTS[asked.url.path])) for path in _SHORTCUTS),
            Route(f"{ROOT}/login", self._login, methods=["GET", "POST"]),
            Route(f"{ROOT}/logout", self._logout, methods=["POST"]),
            Mount(f"{ROOT}/static", StaticFiles(directory=f"{os.path.dirname(__file__)}/static")),
            *(Route(ROOT + path, self._page(path)) for path in _PAGES),
            *(Route(ROOT + path, self._action(path), methods=["POST"]) for path in _ACTIONS),
        ]
        handlers = dict.fromkeys((JobledgerError, HTTPException), self._failure)
        return Starlette(routes=routes, exception_handlers=handlers)

    async def _failure(self, request: Request, error: Exception) -> Response:
        if isinstance(error, Unauthenticated):
            back = request.url.path + f"?{request.url.query}" * bool(request.url.query)
            return _to(f"{ROOT}/login?{urlencode({'next': back})}")
        if isinstance(error, HTTPException):
            return _render("bare_error", error.status_code, message=error.detail)
        problem = problems.of(error)  # type: ignore[arg-type]
        return _render("bare_error", problem.status, message=problem.detail)

    async def _form(self, request: Request) -> dict[str, list[str]]:
        sessions.check_origin(request)
        body = b""
        async for piece in request.stream():
            if len(body := body + piece) > _FORM_BYTES:
                raise problems.TooLarge("the form is too large")
        return parse_qs(body.decode(errors="replace"))

    async def _login(self, request: Request) -> Response:
        if request.method != "POST":
            return _render("login", message=None)
        secret = (await self._form(request)).get("token", [""])[0].strip()
        try:
            who = await self._station.gate.admit_secret(secret, request)
            await who.use(lambda port: port.head())
        except Refused as error:
            return _render("login", problems.of(error).status, message=str(error))
        back = request.query_params.get("next", "")
        response = _to(back if back.startswith(f"{ROOT}/") else f"{ROOT}/")
        response.set_cookie(
            sessions.cookie_name(request), self._sessions.begin(secret), sessions.LIFE, path=ROOT,
            secure=request.url.scheme == "https", httponly=True, samesite="lax",
        )  # fmt: skip
        return response

    async def _logout(self, request: Request) -> Response:
        if session := self._sessions.find(request):
            sessions.check_form(session, (await self._form(request)).get("csrf", [""])[0])
            self._sessions.end(request)
        return _to(f"{ROOT}/login")

    async def _admit(self, request: Request) -> tuple[sessions.Session, Caller]:
        if (session := self._sessions.find(request)) is None:
            raise Unauthenticated("log in")
        return session, await self._station.gate.admit_secret(session.secret, request)

    def _visit(self, request: Request, who: Caller, port: Port) -> Visit:
        return Visit(
            port, who.token.grant, request.url.path, request.query_params, request.path_params
        )

    def _page(self, path: str) -> Endpoint:
        lane: Lane = "slow" if path in _SLOW else "quick"

        async def show(request: Request) -> Response:
            session, who = await self._admit(request)
            if "slider" in request.query_params:
                return _to(f"{request.url.path}?{_slid(request.query_params)}".rstrip("?"))

            def work(port: Port) -> Response:
                visit = self._visit(request, who, port)
                try:
                    return self._finish(_PAGES[path](visit), visit, session)
                except (BadInput, Refused) as error:
                    # The slider stays, since the page may exist at another moment.
                    problem = problems.of(error)
                    page = Page("error", {"title": problem.title, "message": problem.detail})
                    return self._finish(page, visit, session, problem.status)

            return await who.use(work, lane)

        return show

    def _action(self, path: str) -> Endpoint:
        async def act(request: Request) -> Response:
            session, who = await self._admit(request)
            form = await self._form(request)
            sessions.check_form(session, form.get("csrf", [""])[0])

            def work(port: Port) -> Response:
                visit = self._visit(request, who, port)
                if visit.is_past:
                    raise Refused("the past cannot be changed: go back to the present")
                if isinstance(result := _ACTIONS[path](visit, form), Page):
                    return self._finish(result, visit, session)
                self._notices[session.csrf] = result
                return _to(visit.here())

            return await who.use(work)

        return act

    def _finish(
        self, page: Page, visit: Visit, session: sessions.Session, status: int = 200
    ) -> Response:
        notice = self._notices.pop(session.csrf, None)
        ends = self._first_time(visit.port) // SECOND, -(-visit.port.now() // SECOND)
        shell = {"visit": visit, "csrf": session.csrf, "notice": notice, "extent": ends}
        return _render(page.template, status, **page.values, **shell)

    def _first_time(self, port: Port) -> int:
        """Where the slider begins: at the ledger's creation, or its earliest imported record."""
        if self._beginning is None or self._beginning[0] < time.monotonic():
            times = [port.audit(AuditQuery(), 0, 1).events[0].recorded_at]
            for event in port.audit(AuditQuery((ImportFinished.TYPE,)), 0).events:
                assert isinstance(event.fact.data, ImportFinished)
                times += [since for since, _ in event.fact.data.periods]
            # A log's period begins with its first record, which may be of a job's end.
            before = port.page(JobFilter(until=min(times)), None, 1000)
            times += [job.submitted_at for job in before if job.submitted_at]
            self._beginning = time.monotonic() + _EXTENT_SECONDS, min(times)
        return self._beginning[1]


def _slid(query: QueryParams) -> str:
    """The query that the slider's form stands for."""
    given = dict(query)
    slider, last, axis = (given.pop(name, "") for name in ("slider", "last", "axis"))
    if not (slider.isascii() and slider.isdigit() and len(slider) < 12 and axis in AXES):
        raise BadInput("the slider's position cannot be read")
    if slider != last:
        given[axis] = stamp(to_datetime(int(slider) * SECOND))
    return urlencode(given, safe=":")
