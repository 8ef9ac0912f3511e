"""Checking that files' contents have the digests that name them."""

from hashlib import sha256

from jobledger.engine.proof.messages import MOST_FINDINGS, Finding


class FileCheck:
    """Takes chunks in the order of their digests and numbers."""

    def __init__(self) -> None:
        self.count = 0
        self._findings: list[Finding] = []
        self._digest: str | None = None
        self._hasher = sha256()
        self._next = 0
        self._has_gap = False
        self._record: int | None = None

    def add(self, digest: str, chunk: int, data: bytes, record: int | None = None) -> None:
        if digest != self._digest:
            self._close()
            self._digest, self._hasher, self._record = digest, sha256(), record
            self._next, self._has_gap = 0, False
            self.count += 1
        self._has_gap |= chunk != self._next
        self._next += 1
        self._hasher.update(data)

    def finish(self) -> list[Finding]:
        self._close()
        return self._findings

    def _close(self) -> None:
        digest, self._digest = self._digest, None
        if digest is None or len(self._findings) >= MOST_FINDINGS:
            return
        if self._has_gap or not digest.endswith(self._hasher.hexdigest()):
            said = f"the file {digest} has a content with another digest"
            self._findings.append(Finding("files", said, record=self._record))
