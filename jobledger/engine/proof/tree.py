"""The Merkle tree of a log that is read in order, and what it says of checkpoints."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import json

from jobledger.domain import merkle
from jobledger.domain.merkle import Stored
from jobledger.engine.proof.messages import Finding, TreeHead, Verdict


class Tree:
    """It keeps one hash for each block. One that begins after a `start` has no useful root."""

    def __init__(self, checkpoints: Sequence[TreeHead] = (), start: int = 0) -> None:
        self.size = start
        self.ledger: str | None = None
        #: Only the first, since all that follows a gap is out of place.
        self.gap: Finding | None = None
        self._checkpoints = sorted(checkpoints, key=lambda each: each.size)
        self._sizes_ahead = sorted({each.size for each in checkpoints}, reverse=True)
        self._roots: dict[int, str] = {}
        self._blocks: list[bytes] = []

    def add(self, events: Sequence[Stored]) -> tuple[list[bytes], bytes]:
        """Take the next block, whole unless it is the last, and give its leaves and its root."""
        start, self.size = self.size, self.size + len(events)
        if not start:
            with suppress(ValueError, LookupError, TypeError):
                self.ledger = str(json.decode(events[0][4])["data"]["uuid"])
        if not self.gap:
            self.gap = _gap(events, start)
        leaves = merkle.leaves(events)
        while self._sizes_ahead and self._sizes_ahead[-1] <= self.size:
            size = self._sizes_ahead.pop()
            part = merkle.root(leaves[: size - start])
            self._roots[size] = merkle.root([*self._blocks, part]).hex()
        self._blocks.append(merkle.root(leaves))
        return leaves, self._blocks[-1]

    def root(self) -> str:
        return merkle.root(self._blocks).hex()

    def verdict(self, others: Sequence[Finding], hashed: int, files: int) -> Verdict:
        findings = [*([self.gap] if self.gap else []), *others]
        good, is_broken = 0, False
        for checkpoint in self._checkpoints:
            size = checkpoint.size
            if self.ledger and checkpoint.ledger != self.ledger:
                said = f"a checkpoint is of the ledger {checkpoint.ledger}, not of {self.ledger}"
                findings.append(Finding("checkpoint", said))
            elif self._roots.get(size) == checkpoint.root:
                good = size
            elif not is_broken:
                is_broken = True
                said = f"the log does not extend the checkpoint at position {size:,}"
                said += f": it has only {self.size:,}" if size > self.size else ""
                findings.append(Finding("checkpoint", said, min(good + 1, size), size))
        return Verdict.of(findings, self.size, self.ledger, self.root(), hashed, good, files)


def _gap(events: Sequence[Stored], start: int) -> Finding | None:
    for expected, event in enumerate(events, start + 1):
        if event[0] > expected:
            return Finding("log", f"the event is missing: the next is at {event[0]:,}", expected)
        if event[0] < expected:
            return Finding("log", f"an extra event has the position {event[0]:,}", max(event[0], 1))
    return None
