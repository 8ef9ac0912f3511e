"""Comparing the log with its stored hashes, and storing those of new events."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from jobledger.domain import merkle
from jobledger.domain.errors import Refused
from jobledger.domain.merkle import BLOCK, MARK, Stored
from jobledger.engine.proof.messages import Finding, TreeHead
from jobledger.engine.proof.tree import Tree
from jobledger.store import hashes, log, snapshot, verbatim
from jobledger.store.database import Database
from jobledger.store.hashes import Block


class Hashing:
    """One pass along the log. After damage it stores nothing, so the evidence stays."""

    def __init__(self, database: Database, tree: Tree) -> None:
        self.tree = tree
        #: How many events had a stored hash before this pass.
        self.hashed = 0
        self.mismatch: Finding | None = None
        self._database = database

    def read(self, frozen: Database) -> Iterator[list[Stored]]:
        """The pages of a snapshot's whole log, each hashed before it is given."""
        last = hashes.last(frozen)
        return self.follow(verbatim.by_position(frozen), hashes.every(frozen), last)

    def follow(
        self, pages: Iterable[list[Stored]], stored: Iterator[Block], last: Block | None
    ) -> Iterator[list[Stored]]:
        self.hashed = last.end if last else 0
        for page in pages:
            new = []
            for start in range(0, len(page), BLOCK):
                block = self._add(page[start : start + BLOCK], stored)
                if block.end > self.hashed:
                    new.append(block)
            if new and not self.damage():
                # An auditor's role, or a standby, can read and not write.
                with suppress(Refused):
                    hashes.extend(self._database, new)
            yield page
        if self.tree.size < self.hashed and not self.damage():
            said = f"the log ends before this, and was hashed up to position {self.hashed:,}"
            self.mismatch = Finding("hashes", said, self.tree.size + 1)

    def damage(self) -> Finding | None:
        return self.mismatch or self.tree.gap

    def refuse_damage(self, action: str) -> str:
        """Gives the ledger's UUID."""
        if found := self.damage():
            raise Refused(
                f"cannot {action} a log that is damaged at position {found.position}: "
                f"{found.message}. Run `jobledger verify`"
            )
        if not self.tree.ledger:
            raise Refused(f"cannot {action} a log that lacks its first event")
        return self.tree.ledger

    def _add(self, events: list[Stored], stored: Iterator[Block]) -> Block:
        start = self.tree.size
        leaves, root = self.tree.add(events)
        block = block_of(start, leaves, root)
        if start < self.hashed and not self.mismatch and (old := next(stored, None)) != block:
            found, gap = _difference(start, leaves, old, self.hashed), self.tree.gap
            if found and not (gap and (found.position or 0) >= (gap.position or 0)):
                self.mismatch = found
        return block


def block_of(start: int, leaves: Sequence[bytes], root: bytes) -> Block:
    return Block(start // BLOCK, b"".join([leaf[:MARK] for leaf in leaves]), root)


def _difference(start: int, leaves: list[bytes], old: Block | None, hashed: int) -> Finding | None:
    end = min(start + BLOCK, hashed)
    if old is None or old.number != start // BLOCK or old.end != end:
        return Finding("hashes", "the stored hashes of these events are missing", start + 1, end)
    covered = leaves[: end - start]
    for index, leaf in enumerate(covered):
        if not old.marks.startswith(leaf[:MARK], index * MARK):
            return Finding("hashes", "the event is not the one that was hashed", start + index + 1)
    if len(covered) == end - start and merkle.root(covered) != old.root:
        return Finding("hashes", "these events do not have their stored root", start + 1, end)
    return None


def catch_up(database: Database) -> bool:
    last = hashes.last(database)
    head = log.head(database)
    if head <= (last.end if last else 0):
        return False
    start = last.number * BLOCK if last else 0
    hashing = Hashing(database, Tree(start=start))
    page = verbatim.page_after(database, start)
    list(hashing.follow([page], iter([last] if last else []), last))
    now = hashes.last(database)
    return now is not None and now != last and now.end < head


def tree_head(database: Database) -> TreeHead:
    hashing = Hashing(database, Tree())
    with snapshot.of(database) as frozen:
        for _ in hashing.read(frozen):
            pass
    ledger = hashing.refuse_damage("sign")
    return TreeHead(ledger, hashing.tree.size, hashing.tree.root())
