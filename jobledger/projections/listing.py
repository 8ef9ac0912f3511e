"""Finding jobs by filter."""

from collections.abc import Collection
from typing import Any

from msgspec import json

from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import WHOLE
from jobledger.domain.job.state import Job, State
from jobledger.projections import jobs
from jobledger.store.database import Database

_EXACT = ("owner", "group", "account", "project", "queue", "site", "cause")


def page(
    database: Database, wanted: JobFilter, after: tuple[int, int] | None, limit: int
) -> list[Job]:
    """Jobs in the order of their ids. Arrays appear as their elements."""
    where, values = _where(wanted)
    query = f"""SELECT * FROM jobledger.jobs WHERE {where} AND (number, element) > (%s, %s)
                ORDER BY number, element LIMIT {int(limit)}"""
    return jobs.select(database, query, [*values, *(after or (0, WHOLE))])


def newest(database: Database, wanted: JobFilter, limit: int) -> list[Job]:
    """The latest jobs, newest first. An array appears once, as its parent."""
    numbers, values = latest_numbers("jobledger.jobs", *_where(wanted), limit)
    query = f"""SELECT * FROM jobledger.jobs WHERE element = {WHOLE}
                AND number = ANY(ARRAY({numbers})) ORDER BY number DESC"""
    return jobs.select(database, query, values)


def latest_numbers(table: str, where: str, values: list[Any], limit: int) -> tuple[str, list[Any]]:
    """A query that steps from number to number, and so never walks through an array."""
    latest = f"SELECT number FROM {table} WHERE {where} {{}} ORDER BY number DESC LIMIT 1"
    query = f"""WITH RECURSIVE found(latest) AS (
                    ({latest.replace("{}", "")}) UNION ALL
                    SELECT ({latest.replace("{}", "AND number < latest")}) FROM found
                    WHERE latest IS NOT NULL)
                SELECT latest FROM found WHERE latest IS NOT NULL LIMIT {int(limit)}"""
    return query, values * 2


def count(database: Database, wanted: JobFilter) -> dict[State, int]:
    return by_state(database, "jobledger.jobs", *_where(wanted))


def by_state(database: Database, table: str, where: str, values: list[Any]) -> dict[State, int]:
    query = f"SELECT state, count(*) FROM {table} WHERE {where} GROUP BY state"
    counts = dict(database.rows(query, values))
    return {state: counts[state] for state in State if state in counts}


def by_key(database: Database, key: str, first: int, last: int) -> list[Job]:
    query = "SELECT * FROM jobledger.jobs WHERE key = %s AND key_index BETWEEN %s AND %s"
    return jobs.select(database, query, [key, first, last])


def observed(database: Database, keys: Collection[str]) -> list[Job]:
    """Every job, retracted ones too, that has had one of these `SITE:NATIVE_ID`."""
    query = """SELECT job.* FROM unnest(string_to_array(%s, E'\\n')) wanted, LATERAL (
               SELECT * FROM jobledger.jobs WHERE key = wanted AND key_index IS NULL
               OFFSET 0) job"""
    return jobs.select(database, query, ["\n".join(keys)])


def unfinished_named(database: Database, owner: str, name: str, before: int) -> list[Job]:
    query = """SELECT * FROM jobledger.jobs WHERE element < 0 AND ended_at IS NULL
               AND source IS NULL AND name = %s AND owner = %s AND number + 0 < %s"""
    return sorted(jobs.select(database, query, [name, owner, before]), key=lambda job: job.number)


def _where(wanted: JobFilter) -> tuple[str, list[Any]]:
    where, values = matching(wanted)
    return f"array_size IS NULL AND source IS DISTINCT FROM 'retracted' AND {where}", values


def matching(wanted: JobFilter) -> tuple[str, list[Any]]:
    """The filter as a condition, on any table that names its columns as `jobs` does."""
    conditions = ["true"]
    values: list[Any] = []

    def require(condition: str, *parameters: Any) -> None:
        conditions.append(condition)
        values.extend(parameters)

    for column in _EXACT:
        if choices := getattr(wanted, column):
            require(f'"{column}" = ANY(%s)', [str(choice) for choice in choices])
    if wanted.state:
        # Written out, the states let the planner choose a partial index.
        require("state IN ({})".format(", ".join(f"'{State(state)}'" for state in wanted.state)))
    if wanted.observed is not None:
        require(f"source IS {'NOT ' * wanted.observed}NULL")
    if wanted.numbers:
        require("number = ANY(%s)", list(wanted.numbers))
    if wanted.name:
        require("name LIKE ANY(%s)", [_like(pattern) for pattern in wanted.name])
    for label, value in (wanted.labels or {}).items():
        if value is None:
            require("labels ? %s", label)
        else:
            require("labels @> %s::jsonb", json.encode({label: value}).decode())
    if wanted.since is not None:
        require("submitted_at >= %s", wanted.since)
    if wanted.until is not None:
        require("submitted_at < %s", wanted.until)
    return " AND ".join(conditions), values


def _like(pattern: str) -> str:
    return pattern.translate(str.maketrans({"\\": "\\\\", "%": r"\%", "_": r"\_", "*": "%"}))
