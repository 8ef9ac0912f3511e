"""Telling, in what a client sends, the request that commits a change to the log."""

import re
from collections.abc import Callable, Iterator

#: It is given all that one connection sends, piece by piece.
Spotter = Callable[[bytes], bool]

_APPEND = re.compile(rb"INSERT INTO jobledger\.ledger_events|lock_head")
_WRITE = re.compile(rb"POST \S*/(submit|control|sync|\w+\.start|imports\.deliver)[ ?]")


def over_http() -> Spotter:
    return lambda data: bool(_WRITE.match(data))


def to_postgres() -> Spotter:
    """A COMMIT after an append, or an append outside a transaction."""
    session = _Session()
    return lambda data: any([session.commits(each) for each in session.statements(data)])  # noqa: C419


class _Session:
    def __init__(self) -> None:
        # The first message alone has no byte for its type.
        self._unread = bytearray(b"\0")
        self._prepared: dict[bytes, bytes] = {}
        self._in_transaction = self._has_appended = False

    def statements(self, data: bytes) -> Iterator[bytes]:
        unread = self._unread
        unread += data
        while len(unread) >= 5 and len(unread) > (size := int.from_bytes(unread[1:5])):
            kind, texts = unread[:1], bytes(unread[5 : size + 1]).split(b"\0", 2)
            del unread[: size + 1]
            if kind == b"P":
                self._prepared[texts[0]] = texts[1]
            elif kind == b"B":
                yield self._prepared[texts[1]]
            elif kind == b"Q":
                yield texts[0]

    def commits(self, statement: bytes) -> bool:
        if statement.startswith((b"BEGIN", b"COMMIT", b"ROLLBACK")):
            had_appended, self._has_appended = self._has_appended, False
            self._in_transaction = statement.startswith(b"BEGIN")
            return had_appended and statement.startswith(b"COMMIT")
        if not _APPEND.search(statement):
            return False
        self._has_appended = self._in_transaction
        return not self._in_transaction
