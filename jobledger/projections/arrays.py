"""The `jobs` projection as arrays' parents read it."""

from jobledger.domain.job.state import Job
from jobledger.projections import jobs
from jobledger.store.database import Database


def unfilled(database: Database) -> list[Job]:
    """The oldest parent that lacks some of its elements, if there is one."""
    query = """SELECT * FROM jobledger.jobs WHERE state = 'submitted' AND array_size IS NOT NULL
               ORDER BY number LIMIT 1"""
    return jobs.select(database, query)


def last_element(database: Database, number: int) -> int:
    query = "SELECT element FROM jobledger.jobs WHERE number = %s ORDER BY element DESC LIMIT 1"
    return int(database.value(query, [number]))


def has_open_elements(database: Database, number: int) -> bool:
    # Ordering by the partial index's own column keeps the planner off the primary key.
    query = """SELECT number FROM jobledger.jobs WHERE number >= %s AND element >= 0
               AND ended_at IS NULL ORDER BY number LIMIT 1"""
    return bool(database.value(query, [number]) == number)
