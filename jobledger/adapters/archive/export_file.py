"""An export as a file: a line of JSON for each record, ending in a running CRC-32.

The CRC covers all that came before, so a line that is changed, lost or moved is the first to fail.
"""

from codecs import BOM_UTF8, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO
from zlib import crc32

from msgspec import json

from jobledger.domain.errors import BadInput
from jobledger.engine.proof.inspection import BadRecord
from jobledger.engine.proof.messages import Record

_ENDING = b',"crc":"%08x"}\n'
_ENDING_SIZE = len(_ENDING % 0)
#: The largest value that PostgreSQL stores. It bounds what a file with no line breaks can cost.
_LONGEST_LINE = 1 << 30
_AS_WRITTEN = "an export must stay byte for byte as written, so copy it again as a binary file"

_encode = json.Encoder().encode
_decode = json.Decoder(Record).decode


def write(file: IO[bytes], records: Iterable[Record]) -> Record:
    """Gives the last record."""
    crc = 0
    for record in records:
        body = _encode(record)[:-1]
        crc = crc32(body, crc)
        file.write(body + _ENDING % crc)
    return record


@contextmanager
def opened(path: str) -> Iterator[Iterator[Record]]:
    try:
        file = open(path, "rb", 1 << 20)  # noqa: SIM115
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    with file:
        yield _read(file)


def _read(file: IO[bytes]) -> Iterator[Record]:
    crc = 0
    # The header is short, so a file of another kind is turned away after a few bytes.
    line = file.readline(1000)
    if line.startswith((BOM_UTF8, BOM_UTF16_LE)):
        raise BadRecord(f"it starts with a byte-order mark: {_AS_WRITTEN}")
    if line and not line.startswith(b'{"record":"jobledger-export"'[: len(line)]):
        raise BadRecord("it is not the header of a Jobledger export")
    while line:
        crc = crc32(memoryview(line)[:-_ENDING_SIZE], crc)
        if not line.endswith(_ENDING % crc):
            if line.isspace():
                raise BadRecord(f"the line is blank: {_AS_WRITTEN}")
            if b'"}\r' in line:
                raise BadRecord(f"its line ends in a carriage return: {_AS_WRITTEN}")
            if not line.endswith(b"\n") and not file.read(1):
                raise BadRecord("it is cut short")
            raise BadRecord("its checksum is wrong: it is changed, or lines before it are lost")
        try:
            record = _decode(line)
        except (ValueError, RecursionError) as error:
            raise BadRecord(f"it cannot be read: {error}") from None
        yield record
        line = file.readline(_LONGEST_LINE)
