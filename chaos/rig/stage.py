"""Everything that runs, and how it is wired: each process reaches the ledger by its own proxy."""

import asyncio
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from chaos.rig import commits, postgres
from chaos.rig.disk import Disk
from chaos.rig.proxy import Proxy
from chaos.rig.service import Service
from chaos.settings import Settings
from chaos.work import rules

_SERVER_PORT = 8740
_PACKAGE = Path(__file__).resolve().parents[1]
_JOBLEDGER = [sys.executable, "-m", "jobledger"]


class Actor(NamedTuple):
    service: Service
    proxy: Proxy


class Stage:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._ports = settings, count(6000)
        self.directory = directory = settings.directory
        for name in ("rig", "logs", "jobs", "journals"):
            (directory / name).mkdir()
        self.database_disk = Disk(directory / "rig/database", (1 << 30) + settings.jobs * 10_000)
        self.work_disk = Disk(directory / "rig/work", 256 << 20)
        self.postgres = postgres.Postgres(self.database_disk, directory)
        paths = [_PACKAGE.parent, *([_PACKAGE / "planted/start"] if settings.bugs else [])]
        self._env = {
            "PATH": os.environ["PATH"], "LANG": "C.UTF-8", "PYTHONPATH": ":".join(map(str, paths)),
            "HOME": str(directory / "rig"), "CHAOS_MARKS": str(directory / "marks"),
            "CHAOS_BUGS": " ".join(settings.bugs),
        }  # fmt: skip

    async def start(self) -> None:
        self.postgres.start()
        await self.postgres.ready()
        settings = self._settings
        submitter, runner = rules.set_up(postgres.url(), self.directory)
        serve = [*_JOBLEDGER, "serve", f"--port={_SERVER_PORT}", "--log-level=warning"]
        self.server = await self._actor("server", serve)
        work = [*_JOBLEDGER, "worker", f"--slots={rules.SLOTS}", "--grace=2s"]
        homes = str(self.work_disk.path)
        self.workers = [
            await self._actor(
                f"worker{n}", [*work, f"--node=worker{n}"], runner if n % 2 else None,
                {"JOBLEDGER_HOME": f"{homes}/{n}", "TMPDIR": homes},
            )
            for n in range(settings.workers)
        ]  # fmt: skip
        share = -(-settings.jobs // settings.clients)
        client = [sys.executable, "-m", "chaos.work.client", str(self.directory)]
        self.clients = [
            await self._actor(
                f"client{n}", [*client, f"client{n}", str(settings.seed), str(share)],
                submitter if n % 2 else None,
            )
            for n in range(settings.clients)
        ]  # fmt: skip
        self.follower = await self._actor(
            "follower", [sys.executable, "-m", "chaos.work.follower", str(self.directory)]
        )

    async def stop(self) -> None:
        """All but PostgreSQL."""
        first = (*self.clients, self.follower, *self.workers)
        await asyncio.gather(*(actor.service.stop() for actor in first))
        await self.server.service.stop()

    async def close(self) -> None:
        await self.postgres.stop(signal.SIGQUIT)
        self.database_disk.remove()
        self.work_disk.remove()

    async def verify(self) -> tuple[int | None, str]:
        process = await asyncio.create_subprocess_exec(
            *_JOBLEDGER, "verify", env=self._env | {"JOBLEDGER_DB": postgres.url()},
            stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT,
        )  # fmt: skip
        said, _ = await process.communicate()
        return process.returncode, said.decode(errors="replace")

    async def _actor(
        self,
        name: str,
        command: Sequence[str],
        token: str | None = None,
        env: Mapping[str, str] = {},
    ) -> Actor:
        """With a token it goes through the server, and otherwise to the database."""
        port = next(self._ports)
        if token:
            proxy = Proxy(port, _SERVER_PORT, commits.over_http)
            access = {"JOBLEDGER_URL": f"http://127.0.0.1:{port}", "JOBLEDGER_TOKEN": token}
        else:
            proxy = Proxy(port, postgres.PORT, commits.to_postgres)
            access = {"JOBLEDGER_DB": postgres.url(port)}
        await proxy.start()
        service = Service(name, command, {**self._env, **access, **env}, self.directory)
        service.start()
        return Actor(service, proxy)
