import hashlib
import io
import random

import pytest

from jobledger.domain.errors import NotFound, Refused
from jobledger.store.blobs import CHUNK


@pytest.mark.parametrize(("size", "chunks"), [(0, 1), (1, 1), (CHUNK, 1), (2 * CHUNK + 1, 3)])
def test_a_file_is_stored_once_in_chunks_and_read_from_any_byte(ledger, sql, size, chunks):
    data = random.Random(1).randbytes(size)
    digest = hashlib.sha256(data).hexdigest()
    for _ in range(2):
        assert ledger.port.put_file(io.BytesIO(data)) == (digest, size)
    assert sql("SELECT count(*) FROM jobledger.blobs") == [(chunks,)]
    for start in (0, 1, CHUNK, CHUNK + 7):
        assert b"".join(ledger.port.read_file(digest, start)) == data[start:]


@pytest.mark.parametrize(
    "damage", ["UPDATE jobledger.blobs SET data = 'x'", "DELETE FROM jobledger.blobs"]
)
def test_damage_is_noticed(ledger, sql, damage):
    digest, _ = ledger.port.put_file(io.BytesIO(bytes(2 * CHUNK + 1)))
    sql(f"{damage} WHERE chunk = 1")
    with pytest.raises(Refused, match="damaged"):
        list(ledger.port.read_file(digest))


def test_a_file_that_changes_while_it_is_stored_leaves_nothing(ledger, sql):
    class Changing(io.BytesIO):
        def seek(self, start):
            self.getbuffer()[0] = 1
            return super().seek(start)

    with pytest.raises(Refused, match="changed"):
        ledger.port.put_file(Changing(bytes(10)))
    assert sql("SELECT count(*) FROM jobledger.blobs") == [(0,)]


def test_an_unknown_digest_is_not_found(ledger):
    with pytest.raises(NotFound):
        list(ledger.port.read_file("0" * 64))
