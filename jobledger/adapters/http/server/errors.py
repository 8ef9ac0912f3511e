"""Every failure leaves the server as problem details."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from msgspec import json
from starlette.exceptions import HTTPException

from jobledger.adapters.http import problems
from jobledger.adapters.http.problems import Problem
from jobledger.domain.errors import BadInput, JobledgerError

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    # uvicorn drops the connection after an unforeseen error.
    500: {"Connection": "close"},
    503: {"Retry-After": "1"},
}


def _answer(problem: Problem, headers: Mapping[str, str] | None = None) -> Response:
    headers = headers or _HEADERS.get(problem.status)
    return Response(json.encode(problem), problem.status, headers, problems.MEDIA_TYPE)


def handle(app: FastAPI) -> None:
    @app.exception_handler(JobledgerError)
    async def ours(_: Request, error: JobledgerError) -> Response:
        return _answer(problems.of(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        said = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5])
        return _answer(problems.of(BadInput("; ".join(said))))

    @app.exception_handler(HTTPException)
    async def of_http(_: Request, error: HTTPException) -> Response:
        title = HTTPStatus(error.status_code).phrase
        return _answer(
            Problem("about:blank", title, error.status_code, error.detail), error.headers
        )

    @app.exception_handler(Exception)
    async def unforeseen(_: Request, error: Exception) -> Response:
        return _answer(Problem("about:blank", "Internal Server Error", 500, "see the server's log"))
