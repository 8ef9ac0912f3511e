"""Why pods are not made or cannot mount. No status says it, only the namespace's events."""

import asyncio
import logging
import re

from jobledger.adapters.executors.kubernetes import kinds
from jobledger.adapters.executors.kubernetes.api import Rejected
from jobledger.adapters.executors.kubernetes.cluster import Cluster

_EVERY = 3.0
#: The Job controller's, the Training Operator's and the kubelet's.
_REASONS = ("FailedCreate", "FailedCreatePod", "FailedMount")
#: Each try names a new pod, which would make every complaint a new one.
_PREAMBLE = re.compile(r'^(\(combined from similar events\): )?(Error creating: pods "[^"]*" is )?')

logger = logging.getLogger("jobledger.worker")


async def keep_listening(cluster: Cluster) -> None:
    """One request serves all attempts, and none is made unless one has waited for a round."""
    api, before = cluster.api, set[str]()
    while True:
        await asyncio.sleep(_EVERY)
        waiting = {token for token, each in cluster.observers.items() if each.is_waiting}
        if waiting & before:
            try:
                listed = await api.get(
                    api.path(kinds.EVENT), fieldSelector="type=Warning,reason!=FailedScheduling"
                )
            except Rejected as rejected:
                return logger.warning("`why` cannot tell of quotas and mounts: %s", rejected)
            _pass_on(cluster, (listed or {}).get("items") or [])
        before = waiting


def _pass_on(cluster: Cluster, events: list[kinds.Object]) -> None:
    for event in sorted(events, key=lambda each: each.get("lastTimestamp") or ""):
        about = event["involvedObject"]
        # What is made for an attempt has a name that begins with the token's four parts.
        token = "-".join(about.get("name", "").split("-")[:4])
        if event.get("reason") in _REASONS and (observer := cluster.observers.get(token)):
            words = f"{event['reason']}: {_PREAMBLE.sub('', event.get('message', ''))}"
            observer.hear(words, about.get("kind") == kinds.POD.name)
