"""This part of the port, answered straight from PostgreSQL."""

from collections.abc import Callable

from jobledger.store.database import Database


class PastService:
    def __init__(self, database: Database, set_up: Callable[[], Database]) -> None:
        self._database, self._set_up = database, set_up
