"""What a running attempt has printed so far. Its end replaces this with a blob."""

from collections.abc import Iterator

from jobledger.store.database import Database


def add(database: Database, job: str, attempt: int, role: str, start: int, data: bytes) -> None:
    database.rows(
        "INSERT INTO jobledger.live_output VALUES (%s, %s, %s, %s, %b) ON CONFLICT DO NOTHING",
        [job, attempt, role, start, data],
    )


def read(database: Database, job: str, attempt: int, role: str, start: int) -> Iterator[bytes]:
    query = """SELECT start, data FROM jobledger.live_output
               WHERE job = %s AND attempt = %s AND role = %s AND start + length(data) > %s
               ORDER BY start LIMIT 16"""
    while pieces := database.rows(query, [job, attempt, role, start]):
        for offset, data in pieces:
            yield data[max(start - offset, 0) :]
            start = offset + len(data)


def drop(database: Database, attempts: list[tuple[str, int]]) -> None:
    jobs, numbers = zip(*attempts, strict=True)
    database.rows(
        """DELETE FROM jobledger.live_output
           WHERE job = ANY(%(jobs)s)
             AND (job, attempt) IN (SELECT * FROM unnest(%(jobs)s::text[], %(numbers)s::int[]))""",
        {"jobs": list(jobs), "numbers": list(numbers)},
    )
