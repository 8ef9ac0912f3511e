"""Giving up on a long answer when its client has gone."""

import asyncio
from collections.abc import Awaitable

from starlette.types import Receive


async def unless_hung_up(receive: Receive, work: Awaitable[None]) -> None:
    async def hangup() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    tasks = [asyncio.ensure_future(work), asyncio.ensure_future(hangup())]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    for task in done:
        task.result()
