"""A scratch PostgreSQL, with its usual settings for durability."""

import asyncio
import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg

from chaos.rig.disk import Disk
from chaos.rig.service import Service
from jobledger.store import programs

PORT = 5432
_SETTINGS = [
    "fsync=on", "synchronous_commit=on", "listen_addresses=127.0.0.1", "unix_socket_directories=",
    "max_wal_size=256MB", "dynamic_shared_memory_type=sysv", "log_min_error_statement=panic",
]  # fmt: skip


def url(port: int = PORT) -> str:
    """In the clear, so that a proxy can tell a commit."""
    return f"postgresql://root@127.0.0.1:{port}/postgres?sslmode=disable&gssencmode=disable"


class Postgres(Service):
    def __init__(self, disk: Disk, directory: Path) -> None:
        found, data = programs.find(), str(disk.path / "data")
        env = {"LC_ALL": "C", "PATH": os.environ["PATH"]}
        initdb = [f"{found}/initdb", "-D", data, "-U", "root", "-E", "UTF8", "-A", "trust"]
        subprocess.run(programs.unprivileged(initdb), env=env, check=True, capture_output=True)
        command = [f"{found}/postgres", "-D", data, *(f"--{each}" for each in _SETTINGS)]
        super().__init__("postgres", programs.unprivileged(command), env, directory)

    async def ask(self, query: str) -> Any:
        """Its first value, or None while the server is down."""
        with suppress(psycopg.OperationalError):
            async with await psycopg.AsyncConnection.connect(url(), autocommit=True) as connection:
                row = await (await connection.execute(query.encode())).fetchone()
                return row and row[0]

    async def ready(self) -> None:
        async with asyncio.timeout(120):
            while not await self.ask("SELECT true"):
                await asyncio.sleep(0.05)

    def children(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return psutil.Process(self.pid).children() if self.pid else []
        return []
