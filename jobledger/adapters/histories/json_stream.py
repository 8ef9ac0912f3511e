"""Walks JSON that is too large to load, one job at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from jobledger.adapters.histories.history import Rejected
from jobledger.adapters.histories.text import LONGEST_RECORD, Unusable

#: Its line, its key (empty in a list) and its value.
Member = tuple[int, str, Any]

_SPACE = re.compile(r"[\s,\ufeff]*")
_INDENT = re.compile(r"\n[ \t]+\Z")
#: PBS writes control characters into strings as they are.
_decode = json.JSONDecoder(strict=False).raw_decode


class _Invalid(Exception):
    pass


class JsonStream:
    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks = chunks
        self._text = ""
        self._at = 0
        self.line = 1

    def keys(self) -> Iterator[str]:
        """The top-level keys of each document in turn. The caller takes each one's value."""
        while self._peek():
            self._expect("{")
            while self._peek() not in ("}", ""):
                key = self.value()
                self._expect(":")
                yield str(key)
            self._expect("}")

    def value(self) -> Any:
        try:
            return self._value(None)
        except _Invalid as error:
            raise Unusable(self.line, str(error)) from None

    def members(self, boundary: re.Pattern[str] | None = None) -> Iterator[Member | Rejected]:
        """What a list or an object holds.

        After an invalid member, reading goes on at the next `boundary`, or else at the next line
        that is indented as that member is.
        """
        opener = self._peek()
        if opener not in ("{", "["):
            if self.value() is not None:
                raise Unusable(self.line, "a list of jobs or nodes should be here")
            return
        self._expect(opener)
        closer = "}" if opener == "{" else "]"
        while (first := self._peek()) not in (closer, ""):
            line, key = self.line, ""
            if boundary is None and (
                indent := _INDENT.search(self._text, max(self._at - 80, 0), self._at)
            ):
                boundary = re.compile(f"(?<={indent[0]}){re.escape(first)}")
            try:
                if opener == "{":
                    key = str(self._value(boundary))
                    self._expect(":")
                value = self._value(boundary)
            except _Invalid as error:
                yield Rejected(line, str(error))
                found = boundary and boundary.search(self._text, self._at + 1)
                if not found:
                    self._abandon()
                    return
                self._advance(found.start())
            else:
                yield line, key, value
        self._expect(closer)

    def _abandon(self) -> None:
        if self._read():
            raise Unusable(self.line, "nothing after this can be read: write the file again")
        # The rejection has told of the damage, so the missing close need not be reported too.
        self._text, self._at = "}", 0

    def _value(self, boundary: re.Pattern[str] | None) -> Any:
        self._peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except (ValueError, RecursionError) as error:
                is_all_here = boundary and boundary.search(self._text, self._at + 1)
                if is_all_here or len(self._text) - self._at > LONGEST_RECORD or not self._read():
                    raise _Invalid(self._explain(error)) from None
            else:
                # A number may go on in the next chunk.
                if end < len(self._text) or not self._read():
                    self._advance(end)
                    return value

    def _explain(self, error: Exception) -> str:
        if not isinstance(error, json.JSONDecodeError):
            return "its JSON is nested too deeply, or has too long a number"
        line = self.line + error.doc.count("\n", self._at, error.pos)
        return f"its JSON is invalid or cut short at line {line}"

    def _expect(self, mark: str) -> None:
        if self._peek() != mark:
            raise Unusable(self.line, f"the JSON is invalid or cut short: {mark!r} should be here")
        self._advance(self._at + 1)

    def _peek(self) -> str:
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space
            self._advance(space.end())
            if self._at < len(self._text) or not self._read():
                return self._text[self._at : self._at + 1]

    def _advance(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read(self) -> bool:
        chunk = next(filter(None, self._chunks), None)
        if chunk is not None:
            self._text, self._at = self._text[self._at :] + chunk, 0
        return chunk is not None
