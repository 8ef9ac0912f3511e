"""A TCP proxy on loopback, which can stop a commit on its way there or back."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Literal

from chaos.rig.commits import Spotter

Moment = Literal["before", "after"]


class Held:
    """A connection that is stopped at a commit. Nothing passes until one of these is called."""

    def __init__(self, client: asyncio.StreamWriter) -> None:
        self._client = client
        self.goes_on: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

    def release(self) -> None:
        self.goes_on.set_result(True)

    def cut(self) -> None:
        self.goes_on.set_result(False)

    def hang_up_on_client(self) -> None:
        """The server can still be given the commit, by `release`."""
        self._client.transport.abort()


class Proxy:
    def __init__(self, port: int, target: int, spotter: Callable[[], Spotter]) -> None:
        self._port, self._target, self._spotter = port, target, spotter
        self._traps: dict[Moment, asyncio.Future[Held]] = {}
        self._connections: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._connections.add(task := asyncio.create_task(self._serve(reader, writer)))
            task.add_done_callback(self._connections.discard)

        self._server = await asyncio.start_server(accept, "127.0.0.1", self._port)

    async def catch(self, moment: Moment, seconds: float) -> Held | None:
        """The next commit, before the server has it or before the client has its answer."""
        if moment in self._traps:
            return None
        trap = self._traps[moment] = asyncio.get_running_loop().create_future()
        await asyncio.wait([trap], timeout=seconds)
        del self._traps[moment]
        return trap.result() if trap.done() else None

    async def _passes(self, moment: Moment, client: asyncio.StreamWriter) -> bool:
        if (trap := self._traps.get(moment)) is None or trap.done():
            return True
        trap.set_result(held := Held(client))
        return await held.goes_on

    async def _serve(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        try:
            answers, server = await asyncio.open_connection("127.0.0.1", self._target)
        except OSError:
            return client.transport.abort()
        is_commit, is_committing = self._spotter(), False

        async def up() -> None:
            nonlocal is_committing
            while data := await requests.read(1 << 18):
                if is_commit(data):
                    # A request's body may follow its head in a packet of its own.
                    if "before" in self._traps:
                        with suppress(TimeoutError):
                            rest = await asyncio.wait_for(requests.read(1 << 18), 0.01)
                            is_commit(rest)
                            data += rest
                    if not await self._passes("before", client):
                        return
                    is_committing = True
                server.write(data)
                await server.drain()
                if client.is_closing():
                    await asyncio.sleep(1)  # Let the server act on a commit that came late.

        async def down() -> None:
            nonlocal is_committing
            while data := await answers.read(1 << 18):
                was_committing, is_committing = is_committing, False
                if was_committing and not await self._passes("after", client):
                    return
                client.write(data)
                await client.drain()

        async def flow(direction: Callable[[], Awaitable[None]]) -> None:
            with suppress(OSError):
                await direction()
            client.close()
            server.close()

        await asyncio.gather(flow(up), flow(down))
