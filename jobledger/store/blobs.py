"""File contents, kept by SHA-256 in chunks, so that one backup holds everything."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import IO

from jobledger.domain.errors import NotFound, Refused
from jobledger.store.database import Database

CHUNK = 1 << 20

_INSERT = "INSERT INTO jobledger.blobs VALUES (%s, %s, %b) ON CONFLICT DO NOTHING"


def put(database: Database, file: IO[bytes], prefix: str = "") -> tuple[str, int]:
    """Store a seekable file from where it stands, and give its prefixed digest and its size."""
    start, hasher = file.tell(), hashlib.sha256()
    while data := file.read(CHUNK):
        hasher.update(data)
    digest, size = prefix + hasher.hexdigest(), file.tell() - start
    if has(database, digest):
        return digest, size
    file.seek(start)
    again = hashlib.sha256()
    with database.transaction():
        for chunk, offset in enumerate(range(0, size or 1, CHUNK)):
            data = file.read(min(CHUNK, size - offset))
            again.update(data)
            database.rows(_INSERT, [digest, chunk, data])
        if not digest.endswith(again.hexdigest()):
            raise Refused("the file changed while it was being stored")
    return digest, size


def put_small(database: Database, contents: Sequence[bytes]) -> None:
    """Store many contents of at most one chunk each."""
    database.rows(
        """INSERT INTO jobledger.blobs SELECT encode(sha256(data), 'hex'), 0, data
           FROM unnest(%b::bytea[]) data ON CONFLICT DO NOTHING""",
        [list(contents)],
    )


def has(database: Database, digest: str) -> bool:
    query = "SELECT true FROM jobledger.blobs WHERE digest = %s AND chunk = 0"
    return bool(database.value(query, [digest]))


def read(database: Database, digest: str, start: int = 0) -> Iterator[bytes]:
    """The content from byte `start` on. Read from the beginning, it is also verified."""
    if not has(database, digest):
        raise NotFound(f"the ledger has no file with the digest {digest}")
    hasher = hashlib.sha256()
    chunk, skip = divmod(start, CHUNK)
    query = "SELECT data FROM jobledger.blobs WHERE digest = %s AND chunk = %s"
    while (data := database.value(query, [digest, chunk])) is not None:
        hasher.update(data)
        yield data[skip:]
        chunk, skip = chunk + 1, 0
    if not start and not digest.endswith(hasher.hexdigest()):
        raise Refused(f"the stored file {digest} is damaged: its content has another digest")
