"""A scratch PostgreSQL with stock durability, on loopback, as the peers need."""

import os
import secrets
import socket
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlsplit

import psycopg

from jobledger.store import programs


@contextmanager
def scratch_server() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="jobledger-bench-") as directory:

        def run(program: str, *arguments: str) -> None:
            command = programs.unprivileged(
                [f"{programs.find()}/{program}", "-D", "data", *arguments]
            )
            subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        password = secrets.token_hex()
        Path(directory, "password").write_text(password)
        run(
            "initdb",
            "-U",
            "postgres",
            "-A",
            "scram-sha-256",
            "--pwfile=password",
            "-E",
            "UTF8",
            "--locale=C",
        )
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        run("pg_ctl", "start", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -B 1GB")
        try:
            yield f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-w", "-m", "immediate")


@contextmanager
def fresh_database(server: str) -> Iterator[str]:
    """An empty database, which JOBLEDGER_DB names for as long as it lasts."""
    name = f"bench_{uuid.uuid4().hex[:12]}"
    execute(server, f"CREATE DATABASE {name}")
    with tempfile.TemporaryDirectory() as home:
        url = urlsplit(server)._replace(path=f"/{name}").geturl()
        try:
            with patch.dict(os.environ, JOBLEDGER_DB=url, JOBLEDGER_HOME=home):
                yield url
        finally:
            execute(server, f"DROP DATABASE {name} (FORCE)")


def execute(url: str, statement: str) -> None:
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement.encode())


def table_bytes(url: str, *tables: str) -> int:
    """With their indexes."""
    query = "SELECT sum(pg_total_relation_size('jobledger.' || name)) FROM unnest(%s::text[]) name"
    with psycopg.connect(url) as connection:
        [(size,)] = connection.execute(query, [list(tables)])
    return int(size)
