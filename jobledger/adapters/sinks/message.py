"""An event as a CloudEvent, signed as Standard Webhooks prescribes."""

import base64
import hmac
from collections.abc import Sequence

from cloudevents.core.bindings.http import to_structured_event
from cloudevents.core.v1.event import CloudEvent
from msgspec import to_builtins

from jobledger.adapters.client.views import EventInfo
from jobledger.domain.event import Recorded


def signed(
    event: Recorded, ledger: str, secrets: Sequence[str], now: int
) -> tuple[dict[str, str], bytes]:
    """Headers and a body. The attributes go in the body, since only that is signed."""
    info, id = EventInfo.of(event), f"{ledger}_{event.position}"
    attributes = {
        "id": id,
        "source": f"urn:uuid:{ledger}",
        "type": f"jobledger.{event.type}",
        "subject": event.stream,
        "time": info.occurred_at,
        "datacontenttype": "application/json",
        # The extension compares these as text.
        "sequence": f"{event.position:020}",
    }
    message = to_structured_event(CloudEvent(attributes, to_builtins(info)))
    content = f"{id}.{now}.".encode() + message.body
    return message.headers | {
        "webhook-id": id,
        "webhook-timestamp": str(now),
        "webhook-signature": " ".join(_signature(secret, content) for secret in secrets),
    }, message.body


def _signature(secret: str, content: bytes) -> str:
    key = base64.b64decode(secret.removeprefix("whsec_"))
    return "v1," + base64.b64encode(hmac.digest(key, content, "sha256")).decode()
