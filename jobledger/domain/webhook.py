"""Webhooks. The log holds a receiver's host, and never a secret or the rest of its URL."""

import re
from urllib.parse import urlsplit

from jobledger.domain.errors import BadInput
from jobledger.domain.event import Event

WEBHOOK_PREFIX = "webhook-"
#: Seconds for a receiver to answer.
TIMEOUT, SHORTEST_TIMEOUT, LONGEST_TIMEOUT = 10.0, 1.0, 60.0

_HOST = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?|[0-9a-f.]*:[0-9a-f:.]+")


class WebhookAdded(Event, frozen=True):
    TYPE = "webhook.added"
    #: The URL's scheme, host and port.
    origin: str
    #: Deliveries begin after this position.
    after: int
    types: tuple[str, ...] = ()
    #: Deliveries hold what only a job's owner and operators may see.
    is_unveiled: bool = False


class WebhookReset(Event, frozen=True):
    TYPE = "webhook.reset"
    after: int


class WebhookRotated(Event, frozen=True):
    TYPE = "webhook.rotated"
    #: Deliveries are signed with the old secret too, for so many seconds.
    overlap: float


class WebhookRemoved(Event, frozen=True):
    TYPE = "webhook.removed"
    reason: str | None = None


def origin(url: str) -> str:
    """Also checks the URL. No message repeats it, since it may hold a secret."""
    if not re.fullmatch("[!-~]{1,2000}", url):
        raise BadInput(
            "a webhook's URL may have up to 2,000 ASCII characters and no space: percent-encode "
            "the others, and write a host in its xn-- form"
        )
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        parts, host, port = urlsplit(""), "", None
    if parts.scheme not in ("http", "https") or not _HOST.fullmatch(host) or port == 0:
        raise BadInput("a webhook's URL must be an address such as https://example.org/hook")
    if "#" in url:
        raise BadInput("what follows a # is never sent: in a webhook's URL, write it as %23")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"


def without_password(url: str) -> str:
    parts = urlsplit(url)
    _, has_user, place = parts.netloc.rpartition("@")
    return parts._replace(netloc=f"***@{place}").geturl() if has_user else url
