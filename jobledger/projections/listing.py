"""Finding jobs by filter."""

import math
from collections.abc import Collection
from contextlib import nullcontext
from typing import Any

from msgspec import json

from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import WHOLE
from jobledger.domain.job.state import Job, State
from jobledger.projections import jobs
from jobledger.store.database import Database

_EXACT = ("owner", "group", "account", "project", "queue", "site", "cause")
#: A list first looks at this many job numbers for each row that it wants.
_NEARBY = 20
#: Up to this many jobs are found sooner by their own index, and sorted, than by walking in order.
_FEW = 50_000
#: Each part reads only an index. None holds the jobs that succeeded, so they are what is left.
_COUNT_ALL = """
WITH indexed AS (
    SELECT state, count(*) AS n FROM jobledger.jobs
    WHERE state <> 'waiting' AND state <> 'succeeded' GROUP BY state
    UNION ALL SELECT 'waiting', count(*) FROM jobledger.jobs WHERE state = 'waiting')
SELECT state, sum(n)::bigint FROM (
    TABLE indexed UNION ALL SELECT 'succeeded', -n FROM indexed
    UNION ALL SELECT 'succeeded', count(*) FROM jobledger.jobs
    UNION ALL SELECT state, -count(*) FROM jobledger.jobs
    WHERE array_size IS NOT NULL OR source = 'retracted' GROUP BY state) parts GROUP BY state
"""


def page(
    database: Database, wanted: JobFilter, after: tuple[int, int] | None, limit: int
) -> list[Job]:
    """Jobs in the order of their ids. Arrays appear as their elements."""
    where, values = _where(wanted)
    number, element = after or (0, WHOLE)
    rows = f"SELECT * FROM jobledger.jobs WHERE {where} AND (number, element) > (%s, %s)"
    order, values = f"ORDER BY number, element LIMIT {int(limit)}", [*values, number, element]
    if _has_index(wanted):
        nearby = [*values, number + _NEARBY * limit]
        found = jobs.select(database, f"{rows} AND number <= %s {order}", nearby)
        if len(found) == limit:
            return found
        if _estimate(database, rows, values) <= _FEW:
            with database.by_index():
                return jobs.select(database, f"SELECT * FROM ({rows} OFFSET 0) few {order}", values)
    return jobs.select(database, f"{rows} {order}", values)


def newest(database: Database, wanted: JobFilter, limit: int) -> list[Job]:
    """The latest jobs, newest first. An array appears once, as its parent."""
    where, values = _where(wanted)

    def parents(numbers: str, values: list[Any]) -> list[Job]:
        query = f"""SELECT * FROM jobledger.jobs WHERE element = {WHOLE}
                    AND number = ANY(ARRAY({numbers})) ORDER BY number DESC"""
        return jobs.select(database, query, values)

    if wanted != JobFilter():
        last = database.value("SELECT max(number) FROM jobledger.jobs") or 0
        nearby = f"{where} AND number > {(first := last - _NEARBY * int(limit))}"
        found = parents(*latest_numbers("jobledger.jobs", nearby, values, limit))
        if len(found) == limit or first <= 0:
            return found
        # For a rare value, each step from number to number might read the whole table.
        rows, has_index = f"SELECT number FROM jobledger.jobs WHERE {where}", _has_index(wanted)
        if _estimate(database, rows, values) <= (_FEW if has_index else _NEARBY * limit):
            order = f"ORDER BY number DESC LIMIT {int(limit)}"
            with database.by_index() if has_index else nullcontext():
                return parents(f"SELECT DISTINCT number FROM ({rows} OFFSET 0) few {order}", values)
    return parents(*latest_numbers("jobledger.jobs", where, values, limit))


def _has_index(wanted: JobFilter) -> bool:
    """Whether one that is in another order than the ids' could find these jobs.

    Under a LIMIT the planner passes such an index over, taking the jobs to be evenly spread. But
    those that wait, or are recent, or belong to one sweep, lie together.
    """
    by_state = State.WAITING in wanted.state and State.SUCCEEDED not in wanted.state
    by_time = wanted.since is not None or wanted.until is not None
    return not wanted.numbers and bool(by_state or by_time or wanted.cause or wanted.labels)


def _estimate(database: Database, query: str, values: list[Any]) -> float:
    plan = database.value(f"EXPLAIN (FORMAT JSON) {query}", values)
    return float(plan[0]["Plan"]["Plan Rows"]) if plan else math.inf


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
    if wanted == JobFilter():
        return _in_order(dict(database.rows(_COUNT_ALL)))
    return by_state(database, "jobledger.jobs", *_where(wanted))


def by_state(database: Database, table: str, where: str, values: list[Any]) -> dict[State, int]:
    query = f"SELECT state, count(*) FROM {table} WHERE {where} GROUP BY state"
    return _in_order(dict(database.rows(query, values)))


def _in_order(counts: dict[str, int]) -> dict[State, int]:
    return {state: counts[state] for state in State if counts.get(state)}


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
        # Written out, the states let the planner choose a partial index. But the queue's is not in
        # the order of ids, so each page of an array would read and sort all of it.
        column = "state || ''" if wanted.numbers and State.WAITING in wanted.state else "state"
        require("({})".format(" OR ".join(f"{column} = '{State(each)}'" for each in wanted.state)))
    if wanted.observed is not None:
        require(f"source IS {'NOT ' * wanted.observed}NULL")
    if len(wanted.numbers) == 1:
        # With ANY, the planner would not know the index of states to be in the elements' order.
        require(f"number = {int(wanted.numbers[0])}")
    elif wanted.numbers:
        require("number = ANY(%s)", list(wanted.numbers))
    if wanted.below is not None:
        require("number < %s", wanted.below)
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
