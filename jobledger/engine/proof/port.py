"""The part of the port that proves, exports and restores a ledger."""

from collections.abc import Generator, Iterable, Sequence
from typing import Protocol

from jobledger.engine.proof.messages import End, Record, TreeHead, Verdict


class ProofPort(Protocol):
    def catch_up(self) -> bool:
        """Hash one page of the events that have no hash yet. True if there are more to hash."""

    def tree_head(self) -> TreeHead:
        """Hash the whole log again. Refused if it has a gap or disagrees with its hashes."""

    def verify(self, checkpoints: Sequence[TreeHead]) -> Verdict: ...
    def export(self, anonymise: bool, environments: bool) -> Generator[Record, None, None]: ...
    def restore(self, records: Iterable[Record]) -> End:
        """Make a ledger in a database that has none. If it fails, the database still has none."""
