"""The whole ledger at one moment, as a stream of records."""

import secrets
import uuid
from collections.abc import Generator, Iterable, Iterator

from jobledger.domain.anonymity import Anonymiser
from jobledger.domain.errors import Refused
from jobledger.domain.merkle import BLOCK, Stored
from jobledger.engine.proof import messages as m
from jobledger.engine.proof import tables
from jobledger.engine.proof.files import FileCheck
from jobledger.engine.proof.hashing import Hashing
from jobledger.engine.proof.tree import Tree
from jobledger.store import codec, snapshot, verbatim
from jobledger.store.database import Database


def export(
    database: Database, anonymise: bool, environments: bool
) -> Generator[m.Record, None, None]:
    """Damage is refused, since a restore would give it fresh hashes and so hide it."""
    hashing, files = Hashing(database, Tree()), FileCheck()
    tree = Tree() if anonymise else hashing.tree
    with snapshot.of(database) as frozen:
        yield m.Header(m.FORMAT, frozen.now(), anonymise)
        pages = hashing.read(frozen)
        try:
            for page in _anonymised(pages, tree) if anonymise else pages:
                for position, stream, version, type, state in page:
                    yield m.EventRecord(position, stream, version, type, state.decode())
        except ValueError as error:
            raise Refused(f"an event cannot be read: {error}. Run `jobledger verify`") from None
        ledger = hashing.refuse_damage("export")
        yield from tables.read(frozen, m.Unsettled)
        if not anonymise:
            yield from _files(frozen, files)
        left_out = 0
        if environments and not anonymise:
            yield from tables.read(frozen, m.Environment)
        elif not anonymise:
            left_out = tables.count(frozen, m.Environment)
    yield m.End(tree.ledger or ledger, tree.size, tree.root(), files.count, left_out)


def _files(frozen: Database, files: FileCheck) -> Iterator[m.Row]:
    for chunk in tables.read(frozen, m.Chunk):
        files.add(chunk.digest, chunk.chunk, chunk.data)
        yield chunk
    if damaged := files.finish():
        raise Refused(f"cannot export: {damaged[0].message}. Run `jobledger verify`")
    yield from tables.read(frozen, m.Sandbox)
    yield from tables.read(frozen, m.LiveOutput)


def _anonymised(pages: Iterable[list[Stored]], tree: Tree) -> Iterator[list[Stored]]:
    # Nobody keeps the key, so nobody can test a guess at a name.
    anonymiser = Anonymiser(secrets.token_bytes(), str(uuid.uuid4()))
    for page in pages:
        hidden = [verbatim.stored(anonymiser.event(codec.decode(*row))) for row in page]
        for start in range(0, len(hidden), BLOCK):
            tree.add(hidden[start : start + BLOCK])
        yield hidden
