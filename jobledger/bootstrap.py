"""The one place where the parts are wired together."""

import os
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Self

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.context import identity
from jobledger.adapters.executors.local import machine
from jobledger.engine.engine import Engine, Surroundings
from jobledger.store.database import Database, split_password
from jobledger.store.private_server import PrivateServer

if TYPE_CHECKING:
    from jobledger.domain.sanity import Check


class Installation:
    """Where this user's ledger is: a server that `db` or JOBLEDGER_DB names, or a private one."""

    def __init__(self, db: str | None = None, home: str | os.PathLike[str] | None = None) -> None:
        if not (home := home or os.environ.get("JOBLEDGER_HOME")):
            import platformdirs

            home = platformdirs.user_data_dir("jobledger")
        self.home = os.path.abspath(os.path.expanduser(home))
        self._db = db or os.environ.get("JOBLEDGER_DB")
        self.server = None if self._db else PrivateServer(self.home, identity()[0])

    def url(self) -> str:
        return self.server.url() if self.server else str(self._db)

    def url_and_password(self) -> tuple[str, str | None]:
        return split_password(self.url())

    def engine(self, set_up: bool = True) -> Engine:
        """The private server is given a ledger at once, unless one is to be restored."""
        database = Database(self.url(), self.server.start if self.server else None)
        name = (lambda: "jobledger") if self.server else database.name
        storage = os.path.join(self.home, "storage")
        here = Surroundings(
            name, identity()[0], machine.capacity, storage, machine.description, _checks
        )
        engine = Engine(database, here)
        if self.server and set_up:
            engine.set_up()
        return engine

    def open(self, set_up: bool = True) -> "Ledger":
        return Ledger(self.engine(set_up), self.home)


class Ledger(Client):
    """A ledger of jobs. Open one with `Ledger.open()`, best in a `with` statement."""

    @classmethod
    def open(
        cls,
        db: str | None = None,
        *,
        home: str | os.PathLike[str] | None = None,
        set_up: bool = True,
    ) -> Self:
        """With no arguments, this opens the ledger that the command line uses.

        `set_up=False` leaves a new private server empty, for `restore`.
        """
        installation = Installation(db, home)
        return cls(installation.engine(set_up), installation.home)


@cache
def _checks() -> Mapping[str, "Check"]:
    from importlib.metadata import entry_points

    from jobledger.domain.sanity import CHECKS

    return CHECKS | {entry.name: entry.load() for entry in entry_points(group="jobledger.checks")}
