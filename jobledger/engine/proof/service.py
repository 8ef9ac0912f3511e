"""This part of the port, answered straight from PostgreSQL.

Use cases load when they are first called, so that a worker's hashing pays for no other.
"""

from collections.abc import Callable, Generator, Iterable, Sequence

from jobledger.domain.errors import Refused
from jobledger.engine.proof import hashing
from jobledger.engine.proof.messages import End, Record, TreeHead, Verdict
from jobledger.store.database import Database


class ProofService:
    def __init__(self, database: Database, set_up: Callable[[], Database]) -> None:
        self._database, self._set_up = database, set_up

    def catch_up(self) -> bool:
        return hashing.catch_up(self._database)

    def tree_head(self) -> TreeHead:
        return hashing.tree_head(self._existing())

    def verify(self, checkpoints: Sequence[TreeHead]) -> Verdict:
        from jobledger.engine.proof.verify import verify

        return verify(self._existing(), checkpoints)

    def export(self, anonymise: bool, environments: bool) -> Generator[Record, None, None]:
        from jobledger.engine.proof.export import export

        return export(self._existing(), anonymise, environments)

    def restore(self, records: Iterable[Record]) -> End:
        from jobledger.engine.proof.restore import restore

        return restore(self._database, records)

    def _existing(self) -> Database:
        """Setting a ledger up here would hide that one was dropped, or the wrong database named."""
        if not self._database.is_set_up:
            raise Refused("this database holds no ledger: check JOBLEDGER_HOME or JOBLEDGER_DB")
        return self._database
