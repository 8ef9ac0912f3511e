"""Submitting jobs and their sandboxes. Nothing of the server's own process goes into them."""

from datetime import UTC
from typing import Annotated

from fastapi import Response
from msgspec import Meta, Struct, field, json
from msgspec.structs import replace

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.jobspec import JobSpec
from jobledger.adapters.client.times import parse_time
from jobledger.adapters.client.usage import in_zone
from jobledger.adapters.client.views import JobInfo, SandboxInfo
from jobledger.adapters.http.server.gate import Caller
from jobledger.adapters.http.server.routes.routing import Items, Routes, Strict
from jobledger.adapters.http.server.shapes import BYTES, JSON
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Spec
from jobledger.domain.ledger import Context
from jobledger.domain.sanity import is_local_file
from jobledger.engine.messages import CHUNK, Submission

route = Routes("submitting")

#: The guard fills in the token's name and group.
CONTEXT = Context("", "", "http", "/", {})

Environment = Annotated[
    dict[str, str],
    Meta(description="The variables that `inherit_env` takes from. They stay out of the log."),
]


class Once(Struct):
    key: Annotated[
        str | None, Meta(description="A repeat with the same key gives what the first one made.")
    ] = field(default=None, name="Idempotency-Key")


class Batch(Strict):
    jobs: Annotated[list[JobSpec], Meta(min_length=1, max_length=CHUNK)]
    environment: Environment = {}


def spec_of(ledger: Client, given: JobSpec, environment: dict[str, str]) -> Spec:
    check(spec := given.to_spec(), environment)
    if given.start_after is not None:
        at = parse_time(in_zone(given.start_after, UTC), ledger.port.now)
        spec = replace(spec, start_after=at)
    # A request has no directory for the job to start in, and a container has its image's.
    has_place = spec.chdir or spec.image or spec.roles
    return spec if has_place else replace(spec, fresh_directory=True)


def check(spec: Spec, environment: dict[str, str]) -> None:
    for entry in filter(is_local_file, spec.input_sandbox):
        raise BadInput(
            f"inputs may name only SB: and LFN: entries here, and not {entry!r}: send the files "
            "as a tar to /v1/sandboxes, and name the SB: that it gives"
        )
    require_environment(spec, environment)


def require_environment(spec: Spec | None, environment: dict[str, str]) -> None:
    if spec and spec.inherit_env and not environment:
        raise BadInput(
            "inherit_env has nothing to take from: give the variables as `environment`, which "
            "/v1/jobs/batch and the routes of experiments and pipelines take"
        )


@route("POST /jobs", "submit", 201)
def submit_job(ledger: Client, body: JobSpec, headers: Once) -> JobInfo:
    """Store a job. One that fails sanity is stored too, and comes back `failed`."""
    return submit_jobs(ledger, Batch([body]), headers).items[0]


@route("POST /jobs/batch", "submit", 201)
def submit_jobs(ledger: Client, body: Batch, headers: Once) -> Items[JobInfo]:
    """Store jobs, all or none."""
    specs = [spec_of(ledger, job, body.environment) for job in body.jobs]
    stored = ledger.port.submit(Submission(specs, CONTEXT, {}, body.environment, headers.key))
    return Items(list(map(JobInfo.of, stored)))


class ForOwner(Strict):
    owner: Annotated[str, Meta(description="Only an operator may name another.")] | None = None


class NewSandbox(Struct):
    name: str


async def store_sandbox(who: Caller, owner: str | None) -> str:
    async with who.file(await who.use(lambda port: port.policy().max_sandbox_size)) as file:
        return await who.use(lambda port: port.put_sandbox(owner, file))


@route("POST /sandboxes", "put_sandbox", 201, body=bytes, body_type=BYTES, answer=NewSandbox)
async def upload_sandbox(who: Caller, query: ForOwner) -> Response:
    """Store a plain tar of files and directories, and give its name for a job's `inputs`."""
    name = await store_sandbox(who, query.owner)
    return Response(json.encode(NewSandbox(name)), 201, media_type=JSON)


@route("GET /sandboxes", "sandboxes")
def list_sandboxes(ledger: Client) -> Items[SandboxInfo]:
    """This name's sandboxes, or for an operator everybody's."""
    return Items(list(map(SandboxInfo.of, ledger.port.sandboxes())))
