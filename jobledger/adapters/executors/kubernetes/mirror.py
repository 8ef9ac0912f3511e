"""One list and one watch of a kind, for all of a worker's attempts."""

import asyncio
from collections.abc import Callable

from httpx2 import Timeout
from msgspec import DecodeError, json

from jobledger.adapters.executors.kubernetes.api import Api, Outage, Rejected, pauses
from jobledger.adapters.executors.kubernetes.kinds import Kind, Object

#: The server ends a watch after this long, so a longer silence is a dead connection.
_SECONDS = 120
_GONE = 410


async def mirror(
    api: Api,
    kind: Kind,
    selector: str,
    on_change: Callable[[Object, bool], None],
    on_list: Callable[[], None],
) -> None:
    """Tell `on_change` of each version of each object, and whether it was the last.

    After `on_list`, changes may have been missed. This runs until it is cancelled.
    """
    version, delays, path = None, pauses(), api.path(kind)
    while True:
        try:
            if version is None:
                listed = await api.ask("GET", path, labelSelector=selector)
                version = listed["metadata"]["resourceVersion"]
                for item in listed["items"]:
                    on_change(item, False)
                on_list()
            query = {
                "labelSelector": selector, "resourceVersion": version, "watch": True,
                "allowWatchBookmarks": True, "timeoutSeconds": _SECONDS,
            }  # fmt: skip
            timeout = Timeout(5, read=_SECONDS + 15)
            async with api.stream("GET", path, params=query, timeout=timeout) as response:
                api.note(None)
                pending = b""
                async for chunk in response.aiter_bytes():
                    *lines, pending = (pending + chunk).split(b"\n")
                    for event in map(json.decode, lines):
                        type, item = event["type"], event["object"]
                        if type == "ERROR":
                            raise Rejected(item.get("code"), "", item.get("message"))
                        version, delays = item["metadata"]["resourceVersion"], pauses()
                        if type != "BOOKMARK":
                            on_change(item, type == "DELETED")
        except Rejected as rejected:
            version = None
            if rejected.code == 404:
                # Its definition was removed or upgraded, which is no outage of the cluster.
                api.rediscover()
                on_list()
            elif rejected.code == _GONE:
                delays = pauses()
            else:
                api.note(rejected)
        except (Outage, DecodeError) as outage:
            api.note(outage)
        await asyncio.sleep(next(delays))
