"""Turns a stream of bytes into numbered lines, in bounded memory."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from typing import IO

from jobledger.domain.errors import BadInput

Line = tuple[int, str]

#: Characters. The host list of a job on ten thousand nodes fits many times over.
LONGEST_RECORD = 16 << 20
_CHUNK = 1 << 18
_DAMAGE = re.compile("[\0\ud800-\udfff]")


class Unusable(Exception):
    """The rest of the file cannot be read. `read` adds its name, and raises `BadInput`."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Unterminated(str):
    """A last line with no line end, which its writer may not have finished."""


def chunks(file: IO[bytes]) -> Iterator[str]:
    """Bytes that are not UTF-8 stay as surrogates, so that they spoil one record only."""
    decoder = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape")
    universal = io.IncrementalNewlineDecoder(decoder, translate=True)
    while data := file.read(_CHUNK):
        yield universal.decode(data)
    yield universal.decode(b"", final=True)


def lines(text: Iterable[str]) -> Iterator[Line]:
    """The lines that are not blank, without their ends."""
    number, rest = 0, ""
    for chunk in text:
        *whole, rest = (rest + chunk).split("\n")
        for line in whole:
            number += 1
            if (line := line.lstrip("\ufeff")) and not line.isspace():
                yield number, line
        if len(rest) > LONGEST_RECORD:
            raise Unusable(number + 1, "this line is over 16 MiB long: remove it")
    if (rest := rest.lstrip("\ufeff")).strip():
        yield number + 1, Unterminated(rest)


def is_damaged(text: str) -> bool:
    return "\0" in text or (not text.isascii() and bool(_DAMAGE.search(text)))


def intact(text: str) -> str:
    """The text, if the ledger can store it."""
    if is_damaged(text):
        raise BadInput("it holds a NUL, or bytes that are not UTF-8")
    return text
