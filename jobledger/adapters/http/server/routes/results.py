"""What jobs printed, wrote and returned."""

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import Request, Response
from msgspec import Meta, structs

from jobledger.adapters.client import waiting
from jobledger.adapters.client.client import Client
from jobledger.adapters.http.server.gate import Caller
from jobledger.adapters.http.server.routes.routing import Items, Number, Routes, Strict, ledger_of
from jobledger.adapters.http.server.shapes import BYTES
from jobledger.adapters.http.server.station import station
from jobledger.domain.errors import NotFound
from jobledger.domain.job.events import File
from jobledger.engine.access.guard import Guard
from jobledger.engine.messages import Stream

route = Routes("results")


class OfAttempt(Strict):
    attempt: Annotated[int, Meta(ge=1, description="Default: the latest.")] | None = None


class Part(OfAttempt):
    start: Annotated[Number, Meta(description="How many bytes to leave out.")] = 0


class PartOfStream(Part):
    stream: Stream = "stdout"


class OutputFile(File, frozen=True, omit_defaults=False):
    pass


@route("GET /jobs/{id}/logs", "detail", answer=bytes, answer_type=BYTES)
async def job_logs(request: Request, who: Caller, id: str, query: PartOfStream) -> Response:
    """What an attempt has printed so far."""

    def read(guard: Guard) -> Iterator[bytes]:
        ledger = ledger_of(guard)
        job = ledger.resolve(id)
        attempt = ledger.attempt(job, query.attempt)
        return waiting.read(ledger.port, job, attempt, query.stream, query.start)

    return await station(request).transfers.file(who, read)


@route("GET /jobs/{id}/outputs", "detail")
def list_outputs(ledger: Client, id: str, query: OfAttempt) -> Items[OutputFile]:
    """The files that an attempt left. One with a `url` is in a site's storage."""
    files = ledger.attempt(id, query.attempt).outcome.files
    roles = ("output", "result", "data")
    return Items([OutputFile(*structs.astuple(file)) for file in files if file.role in roles])


@route("GET /jobs/{id}/outputs/{name:path}", "detail", answer=bytes, answer_type=BYTES)
async def read_output(request: Request, who: Caller, id: str, name: str, query: Part) -> Response:
    """The content of one of those files."""

    def read(guard: Guard) -> Iterator[bytes]:
        ledger = ledger_of(guard)
        job = ledger.resolve(id)
        for file in list_outputs(ledger, job, query).items:
            if file.name == name and file.digest:
                return ledger.port.read_file(file.digest, query.start, job)
            if file.name == name and file.url:
                raise NotFound(f"{name} is not in the ledger but in storage, at {file.url}")
        ledger.attempt(job, query.attempt).require_output(job)
        raise NotFound(f"job {job} left no output {name!r}")

    return await station(request).transfers.file(who, read)


@route("GET /jobs/{id}/result", "detail")
def job_result(ledger: Client, id: str) -> Any:
    """What a function job returned."""
    return ledger.result(id)
