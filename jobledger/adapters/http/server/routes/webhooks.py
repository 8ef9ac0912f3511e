"""`/v1/webhooks`."""

from typing import Annotated, Literal

from msgspec import Meta

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.feeding import KeyedWebhook, WebhookInfo
from jobledger.adapters.http.server.routes.routing import Items, Number, Routes, Strict

route = Routes("webhooks")

After = Annotated[Number | Literal["now"], Meta(description="A position in the log, or its end.")]


class NewWebhook(Strict):
    name: str
    url: str
    types: Annotated[tuple[str, ...], Meta(description="Such as job.failed or site.*")] = ()
    after: After = "now"
    with_private: bool = False
    timeout: str = "10s"


class WebhookMove(Strict):
    after: After


class WebhookRotation(Strict):
    overlap: Annotated[str, Meta(description="How long the old secret signs too.")] = "24h"


class WebhookRemoval(Strict):
    reason: str | None = None


@route("GET /webhooks", "feeds.webhooks")
def list_webhooks(ledger: Client) -> Items[WebhookInfo]:
    """Every webhook, with its lag and its last error."""
    return Items(ledger.webhooks())


@route("POST /webhooks", "feeds.add_webhook", status=201)
def add_webhook(ledger: Client, body: NewWebhook) -> KeyedWebhook:
    """The server will POST events to the URL. The secret is given only this once."""
    return ledger.add_webhook(
        body.name, body.url, type=body.types, after=body.after, with_private=body.with_private,
        timeout=body.timeout,
    )  # fmt: skip


@route("GET /webhooks/{name}", "feeds.webhook")
def get_webhook(ledger: Client, name: str) -> WebhookInfo:
    """One webhook."""
    return ledger.webhook(name)


@route("DELETE /webhooks/{name}", "feeds.remove_webhook")
def remove_webhook(ledger: Client, name: str, query: WebhookRemoval) -> WebhookInfo:
    """Stop it, and give it as it last stood."""
    return ledger.remove_webhook(name, reason=query.reason)


@route("POST /webhooks/{name}/retry", "feeds.retry_webhook")
def retry_webhook(ledger: Client, name: str) -> WebhookInfo:
    """End its wait after a failure."""
    return ledger.retry_webhook(name)


@route("POST /webhooks/{name}/reset", "feeds.reset_webhook")
def reset_webhook(ledger: Client, name: str, body: WebhookMove) -> WebhookInfo:
    """Move it back to send events again, or forwards to skip some."""
    return ledger.reset_webhook(name, after=body.after)


@route("POST /webhooks/{name}/rotate", "feeds.rotate_webhook")
def rotate_webhook(ledger: Client, name: str, body: WebhookRotation) -> KeyedWebhook:
    """Give it a new secret, which is given only this once."""
    return ledger.rotate_webhook(name, overlap=body.overlap)
