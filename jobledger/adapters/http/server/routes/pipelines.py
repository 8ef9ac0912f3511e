"""Pipelines. They are started and retried on the port, as the Client would add local state."""

from typing import Annotated, Any

from msgspec import Meta, structs

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.pipeline_views import PipelineInfo, StepInfo
from jobledger.adapters.client.pipelining import Redirection, placement_of
from jobledger.adapters.formats.pipelines import sent
from jobledger.adapters.http.server.routes import submitting
from jobledger.adapters.http.server.routes.experiments import Paging
from jobledger.adapters.http.server.routes.queries import Past, keywords
from jobledger.adapters.http.server.routes.routing import (
    Number,
    Page,
    Routes,
    Strict,
    page_after,
    page_of,
)
from jobledger.adapters.http.server.routes.submitting import Environment, Once
from jobledger.adapters.http.server.routes.tokens import Because
from jobledger.domain.errors import BadInput
from jobledger.domain.pipeline.definition import Value
from jobledger.engine.pipelines.messages import Kickoff, Redo

route = Routes("pipelines")

_Document = Annotated[
    dict[str, Any],
    Meta(
        description="The fields of a native pipeline file, or a SageMaker definition.",
        examples=[{"steps": {"hello": {"command": "echo hello"}}}],
    ),
]
_Amount = Annotated[int, Meta(ge=0, lt=1 << 31)]


class NewPipeline(Strict):
    """Beside `pipeline`, the options of `pipeline start`."""

    pipeline: _Document
    parameters: dict[str, Value] = {}
    site: str | None = None
    maps: Annotated[dict[str, str], Meta(description="Absolute paths, by S3 prefix.")] = {}
    images: dict[str, str] = {}
    instances: dict[str, str] = {}
    on_host: bool = False
    max_cpus: _Amount | None = None
    max_memory: str | None = None
    max_gpus: _Amount | None = None
    max_walltime: str | None = None
    environment: Environment = {}


class StartedPipeline(PipelineInfo, frozen=True):
    #: What the definition holds that has no effect.
    warnings: list[str]


class PipelineRetry(Because):
    """`start` is a step to run again too, with all that follow from it."""

    start: str | None = None
    environment: Environment = {}


@route("GET /pipelines", "pipelines.statuses")
def list_pipelines(ledger: Client, query: Paging) -> Page[PipelineInfo]:
    """Runs, oldest first."""
    found = ledger.pipelines(**keywords(query, "after", "limit"))
    return page_after(found, query.after, query.limit, lambda each: each.id)


@route("POST /pipelines", "pipelines.start", 201)
def start_pipeline(ledger: Client, body: NewPipeline, headers: Once) -> StartedPipeline:
    """Start a run. Nothing is stored unless every check passes."""
    reading = sent.read(body.pipeline)
    assert reading.pipeline is not None
    for step in reading.pipeline.steps:
        if spec := step.spec:
            try:
                submitting.check(spec, body.environment)
            except BadInput as error:
                raise BadInput(f"step {step.name}: {error}") from None
    # A map's directory is left as it is, since `~` and `.` would be the server's.
    where: Any = {name: getattr(body, name) for name in Redirection.__optional_keys__ - {"maps"}}
    placement = structs.replace(placement_of(where), maps=body.maps)
    kickoff = Kickoff(
        reading.pipeline, submitting.CONTEXT, body.parameters, placement, {}, body.environment,
        headers.key,
    )  # fmt: skip
    started = ledger.pipeline(ledger.port.pipelines.start(kickoff).number).show()
    return StartedPipeline(**structs.asdict(started), warnings=reading.warnings)


@route("GET /pipelines/{id}", "pipelines.status")
def show_pipeline(ledger: Client, id: Number, query: Past) -> PipelineInfo:
    """A run's state, its counts, and what it waits for."""
    return ledger.pipeline(id).show(**keywords(query))


@route("GET /pipelines/{id}/steps", "pipelines.steps")
def list_steps(ledger: Client, id: Number, query: Paging) -> Page[StepInfo]:
    """In the order of the definition, each with the steps that it needs."""
    cut, port = ledger.cut(**keywords(query, "after", "limit")), ledger.port.pipelines
    nodes = port.steps(id, -1 if query.after is None else query.after, cut)
    page = page_of(nodes, query.limit, lambda node: node.stage.number)
    names = {node.stage.number: node.stage.name for node in nodes}
    for need in sorted({need for node in page.items for need in node.needs}):
        if need not in names:
            names |= {node.stage.number: node.stage.name for node in port.steps(id, need - 1, cut)}
    return Page([StepInfo.of(node, names) for node in page.items], page.next)


@route("POST /pipelines/{id}/stop", "pipelines.stop")
def stop_pipeline(ledger: Client, id: Number, body: Because) -> PipelineInfo:
    """Cancel the steps that run, and begin no more. A retry goes on from there."""
    return ledger.pipeline(id).stop(reason=body.reason)


@route("POST /pipelines/{id}/retry", "pipelines.retry")
def retry_pipeline(ledger: Client, id: Number, body: PipelineRetry) -> PipelineInfo:
    """Go on from the steps that failed or were stopped. Those that succeeded stand."""
    ledger.port.pipelines.retry(Redo(id, "", body.start, body.reason, body.environment))
    return ledger.pipeline(id).show()
