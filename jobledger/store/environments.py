"""Submitters' variables that a job asked for. They stay out of the log, and go when it ends."""

from collections.abc import Collection

from msgspec import json

from jobledger.store.database import Database


def put(database: Database, number: int, variables: dict[str, str]) -> None:
    database.rows(
        "INSERT INTO jobledger.private_environments VALUES (%s, %b) ON CONFLICT DO NOTHING",
        [number, json.encode(variables)],
    )


def get(database: Database, numbers: Collection[int]) -> dict[int, dict[str, str]]:
    query = "SELECT number, data FROM jobledger.private_environments WHERE number = ANY(%s)"
    return {number: json.decode(data) for number, data in database.rows(query, [list(numbers)])}


def drop(database: Database, numbers: Collection[int]) -> None:
    database.queue(
        b"DELETE FROM jobledger.private_environments WHERE number = ANY($1::bigint[])",
        b"{%b}" % json.encode(list(numbers))[1:-1],
    )
