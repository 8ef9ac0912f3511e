"""The models that pipelines have registered."""

from typing import Annotated

from msgspec import Meta

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.pipeline_views import LineageInfo, ModelInfo
from jobledger.adapters.http.server.routes.queries import Past, keywords
from jobledger.adapters.http.server.routes.routing import PAGE, Limit, Number, Page, Routes, page_of
from jobledger.adapters.http.server.routes.tokens import Because
from jobledger.domain.pipeline.events import Approval

route = Routes("models")


class ModelListing(Past):
    group: str | None = None
    approval: Approval | None = None
    after: Annotated[str, Meta(pattern=r"/[0-9]{1,15}$", description="GROUP/VERSION")] | None = None
    limit: Limit = PAGE


@route("GET /models", "pipelines.models")
def list_models(ledger: Client, query: ModelListing) -> Page[ModelInfo]:
    """By group, and then by version."""
    group, _, version = (query.after or "/0").rpartition("/")
    past = keywords(query, "group", "approval", "after", "limit")
    later = [
        each
        for each in ledger.models(query.group, **past)
        if (each.group, each.version) > (group, int(version))
        and query.approval in (None, each.approval)
    ]
    return page_of(later, query.limit, lambda each: f"{each.group}/{each.version}")


@route("GET /models/{group:path}/{version}", "pipelines.lineage")
def show_model(ledger: Client, group: str, version: Number, query: Past) -> LineageInfo:
    """A version, with the steps, jobs and data that it came from."""
    return ledger.lineage(group, version, **keywords(query))


@route("POST /models/{group:path}/{version}/approve", "pipelines.review")
def approve_model(ledger: Client, group: str, version: Number, body: Because) -> ModelInfo:
    """Only the group's owner or an operator may. Who did it, and when, is recorded."""
    return ledger.review_model(group, version, "Approved", reason=body.reason)


@route("POST /models/{group:path}/{version}/reject", "pipelines.review")
def reject_model(ledger: Client, group: str, version: Number, body: Because) -> ModelInfo:
    """Only the group's owner or an operator may."""
    return ledger.review_model(group, version, "Rejected", reason=body.reason)
