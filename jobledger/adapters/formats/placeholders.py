"""Tell a template that nobody filled in from a job file."""

import re

from jobledger.domain.errors import BadInput

#: Jinja and Mustache; ecFlow; autoconf and CMake; Python's % operator.
_CERTAIN = re.compile(
    r"\{\{-?\s*[A-Za-z_][^{}\n]{0,200}\}\}|\{%-?\s*(?:if|for|set|block|include|extends|end)[^\n]{0,200}?%\}"
    r"|%[A-Z]{2}[A-Z0-9_]{0,60}%|@[A-Z][A-Z0-9_]{1,60}@|%\(\w{1,60}\)[sd]"
)
#: In a command line these may be redirections or awk, but no name or number is written so.
_LIKELY = re.compile(r"<[A-Za-z][\w .-]{0,60}>|(?<!\$)\{\w{0,60}\}|\b__[A-Z][A-Z0-9_]{0,60}__\b")
#: Jinja's `{{ x }}` as all of a value, which YAML would take for a mapping.
_YAML_VALUE = re.compile(r"(?m)^(?:[^#\n]*?[:-][ \t]|)[ \t]*+(\{\{.{0,200}?\}\})[ \t]*+$")


def find_placeholder(text: str, *, command: bool = False) -> str | None:
    found = _CERTAIN.search(text) or (None if command else _LIKELY.search(text))
    return found[0] if found else None


def as_yaml_value(text: str) -> tuple[int, str] | None:
    """The first such placeholder's line, and itself."""
    found = _YAML_VALUE.search(text) if "{{" in text else None
    return (text.count("\n", 0, found.start(1)) + 1, found[1]) if found else None


def refuse_placeholder(text: str, *, command: bool = False) -> None:
    if placeholder := find_placeholder(text, command=command):
        raise BadInput(unfilled(placeholder))


def unfilled(placeholder: str) -> str:
    return f"{placeholder} is a template's placeholder: fill it in, and submit the result"
