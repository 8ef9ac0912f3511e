"""A run's files, loaded into temporary tables of any PostgreSQL."""

from pathlib import Path
from typing import Any

import psycopg

Connection = psycopg.Connection[Any]

_LOG = b"""COPY (SELECT notification_id, originator_id, originator_version, topic,
                        convert_from(state, 'UTF8')
                 FROM jobledger.ledger_events ORDER BY 1) TO STDOUT"""
_TABLES = b"""
CREATE TEMP TABLE log (position bigint, stream text, version integer, type text, body jsonb);
CREATE TEMP TABLE lines (file text, line bigint, text text)"""


def copy_log(ledger: Connection, directory: Path) -> None:
    with (directory / "log.tsv").open("wb") as file, ledger.cursor().copy(_LOG) as copy:
        file.writelines(copy)


def load(connection: Connection, directory: Path) -> None:
    read(connection, directory)
    arrange(connection)


def read(connection: Connection, directory: Path) -> None:
    connection.execute(_TABLES)
    with (
        (directory / "log.tsv").open("rb") as file,
        connection.cursor().copy("COPY log FROM STDIN") as copy,
    ):
        while data := file.read(1 << 20):
            copy.write(data)
    with connection.cursor().copy("COPY lines FROM STDIN") as copy:
        for path in (*directory.glob("marks"), *directory.glob("**/*.jsonl")):
            name = path.relative_to(directory).parts[0].removesuffix(".jsonl")
            for number, line in enumerate(path.read_text().split("\n")):
                # A writer that is killed can leave a record without its end.
                if line.endswith(";" if name == "marks" else "};"):
                    copy.write_row((name, number, line[:-1]))


def arrange(connection: Connection) -> None:
    connection.execute(Path(__file__).with_name("evidence.sql").read_bytes())
