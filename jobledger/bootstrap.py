"""The one place where the parts are wired together."""

import os
from collections.abc import Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING, Self

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.context import identity
from jobledger.domain.errors import Refused
from jobledger.domain.ledger import is_ledger_credential

if TYPE_CHECKING:
    from jobledger.domain.sanity import Check
    from jobledger.engine.engine import Engine
    from jobledger.engine.port import Port
    from jobledger.store.private_server import PrivateServer


class Installation:
    """Where this user's ledger is: behind JOBLEDGER_URL, in JOBLEDGER_DB, or a private server.

    An argument outranks both variables.
    """

    def __init__(
        self,
        db: str | None = None,
        home: str | os.PathLike[str] | None = None,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        if not (home := home or os.environ.get("JOBLEDGER_HOME")):
            import platformdirs

            home = platformdirs.user_data_dir("jobledger")
        self.home = os.path.abspath(os.path.expanduser(home))
        self._remote = url or (None if db else os.environ.get("JOBLEDGER_URL"))
        self._token = token or os.environ.get("JOBLEDGER_TOKEN")
        self._db = db or os.environ.get("JOBLEDGER_DB")

    @cached_property
    def server(self) -> "PrivateServer | None":
        if self._remote:
            raise Refused("that needs the database itself: unset JOBLEDGER_URL, or give --db")
        if self._db:
            return None
        from jobledger.store.private_server import PrivateServer

        return PrivateServer(self.home, identity()[0])

    def direct(self) -> "Installation":
        """The database, whatever JOBLEDGER_URL says."""
        other = Installation(self._db, self.home)
        other._remote = None
        return other

    def url(self) -> str:
        return self.server.url() if self.server else str(self._db)

    def access(self) -> dict[str, str]:
        """The variables that lead another process to this ledger. They are secret."""
        if self._remote:
            return {"JOBLEDGER_URL": self._remote, "JOBLEDGER_TOKEN": self._token or ""}
        libpq = {k: v for k, v in os.environ.items() if k[:2] == "PG" and is_ledger_credential(k)}
        return libpq | {"JOBLEDGER_DB": self.url()}

    def url_and_password(self) -> tuple[str, str | None]:
        from jobledger.store.connecting import split_password

        return split_password(self.url())

    def engine(self, set_up: bool = True) -> "Engine":
        """The private server is given a ledger at once, unless one is to be restored."""
        from jobledger.adapters.executors.local import machine
        from jobledger.engine.engine import Engine, Surroundings
        from jobledger.store.database import Database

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
        return Ledger(self.port(set_up), self.home, self.access)

    def port(self, set_up: bool = True) -> "Port":
        """Each way loads only its own libraries."""
        if not self._remote:
            return self.engine(set_up)
        from jobledger.adapters.http.remote import connect

        return connect(self._remote, self._token)


class Ledger(Client):
    """A ledger of jobs. Open one with `Ledger.open()`, best in a `with` statement."""

    @classmethod
    def open(
        cls,
        db: str | None = None,
        *,
        home: str | os.PathLike[str] | None = None,
        url: str | None = None,
        token: str | None = None,
        set_up: bool = True,
    ) -> Self:
        """With no arguments, this opens the ledger that the command line uses.

        `url` and `token` reach a server over HTTP. `set_up=False` leaves a new private server
        empty, for `restore`.
        """
        installation = Installation(db, home, url, token)
        return cls(installation.port(set_up), installation.home, installation.access)


@cache
def _checks() -> Mapping[str, "Check"]:
    from importlib.metadata import entry_points

    from jobledger.domain.sanity import CHECKS

    return CHECKS | {entry.name: entry.load() for entry in entry_points(group="jobledger.checks")}
