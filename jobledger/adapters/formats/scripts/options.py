"""Split a directive into options, as getopt splits a command line."""

import re
import shlex
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from jobledger.adapters.formats.placeholders import refuse_placeholder
from jobledger.adapters.formats.scripts.header import Directive
from jobledger.domain.errors import BadInput

_QUOTED = r"""\\.?|"(?:\\.|[^"\\])*+"|'[^']*+'"""


class Option(NamedTuple):
    line: int
    #: As the manual spells it in full: `--time`, or `-l`.
    name: str
    #: With its quotes, which lists of variables need. None if the option has no value.
    written: str | None

    @property
    def value(self) -> str:
        return " ".join(shlex.split(self.written or ""))

    def __str__(self) -> str:
        if self.written is None:
            return self.name
        return self.name + ("=" if self.name.startswith("--") else " ") + self.written


class Syntax(Protocol):
    """A scheduler's table of options."""

    #: Whether `#` starts a comment even in the middle of a word.
    eager_comments: bool

    def resolve(self, spelling: str) -> tuple[str, bool | None]:
        """The full name, and whether a value must follow (None: the option is unknown)."""


def split_options(directive: Directive, syntax: Syntax) -> Iterator[Option]:
    refuse_placeholder(" ".join(words := _words(directive.text, syntax)), command=True)
    while words:
        word = words.popleft()
        if not word.startswith("-") or word in ("-", "--"):
            raise BadInput(_stray(word))
        if word.startswith("--"):
            spelling, equals, rest = word.partition("=")
            name, takes_value = syntax.resolve(spelling)
            value = rest if equals else None
        else:
            name, takes_value = syntax.resolve(word[:2])
            value = word[2:] or None
            if value and not takes_value:
                words.appendleft(f"-{value}")
                value = None
        if value is None and takes_value:
            if not words or re.match(r"--?[A-Za-z]", words[0]):
                raise BadInput(f"{word} has no value: fill it in, or remove the option")
            value = words.popleft()
        elif value is None and takes_value is None and words and words[0][0] != "-":
            value = words.popleft()
        # People put a blank after the commas of a list, as qsub's own manual does.
        while value and value.endswith(",") and words and words[0][0] != "-":
            value += words.popleft()
        yield Option(directive.line, name, value)


def _words(text: str, syntax: Syntax) -> deque[str]:
    plain = r"""[^\s\\'"#]""" if syntax.eager_comments else r"""[^\s\\'"]"""
    words: deque[str] = deque()
    for found in re.finditer(rf"""(#.*)|((?:{_QUOTED}|{plain})++)|(['"])""", text):
        if found[3]:
            raise BadInput(f"a {found[3]} is not closed: close it")
        if found[2]:
            words.append(found[2])
    if words and (len(words[-1]) - len(words[-1].rstrip("\\"))) % 2:
        raise BadInput("a directive cannot go on after a backslash: start another on the next line")
    return words


def _stray(word: str) -> str:
    if word[0] in "\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}":
        return f"{word!r} starts with a typographic dash: type - or -- in its place"
    return (
        f"{word!r} is not an option: put quotes around a value with blanks, no blanks around =, "
        "and # before a comment"
    )
