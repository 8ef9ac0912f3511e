"""References in shell code. Each value travels in a variable, so that none is ever read as code."""

import os
import re
from typing import Any

from jobledger.adapters.formats.pipelines import expressions
from jobledger.domain.errors import BadInput

_SHELLS = {"sh", "bash", "dash", "ash", "ksh", "zsh"}
_TOKEN = re.compile(r"(?s)\\.|\$?\(\(|\$\(|\$\[|\$'|<<<?|(?<![^\s;])#|.")
_LONGEST_TOKEN = 3
_CLOSERS = {"(": ")", "$(": ")", "`": "`", '"': '"', "'": "'", "#": "\n"}
#: In these a shell evaluates a variable's value, or does not expand it at all.
_UNSAFE = {"$((": "arithmetic", "((": "arithmetic", "$[": "arithmetic", "$'": "$'…'"}
_REMEDY = "set a variable to it under `env`, and use that"


def command(words: list[str]) -> tuple[list[Any], dict[str, Any]]:
    """The words with their references, and the variables that the shell code among them needs."""
    place = code_among(words)
    found = [word if n == place else expressions.value(word) for n, word in enumerate(words)]
    if place is None:
        return found, {}
    found[place], variables = _line(words[place])
    if variables and os.path.basename(words[0]) not in _SHELLS:
        raise BadInput(
            f"a reference cannot be in code for a shell that {words[0]} starts: {_REMEDY}"
        )
    return found, variables


def code_among(words: list[str]) -> int | None:
    """The place of the word that a shell is given as its code."""
    in_shell = has_code = is_value = False
    for place, word in enumerate(words):
        if not in_shell:
            in_shell = word.rpartition("/")[2] in _SHELLS
        elif word.startswith(("-", "+")):
            has_code |= bool(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word))
            is_value = bool(re.fullmatch(r"[-+][a-zA-Z]*[oO]", word))
        elif is_value:
            is_value = False
        elif has_code:
            return place
        else:
            in_shell = False  # It is a script, and what follows is the script's own.
    return None


def _line(text: str) -> tuple[str, dict[str, Any]]:
    if expressions.OPEN not in text:
        return text, {}
    line, variables = "", dict[str, Any]()
    opened, at = [""], 0
    for part in expressions.parts(text):
        if isinstance(part, dict):
            variables[name := f"PIPELINE_VALUE_{len(variables) + 1}"] = part
            # What follows can still change its last tokens, so those are read again next time.
            at = _scan(line, at, len(line) - _LONGEST_TOKEN, opened)
            quote = _quoting(line, at, opened.copy())
            part = {'"': "${%s}", "'": "'\"${%s}\"'"}.get(quote, '"${%s}"') % name
        line += part
    return line, variables


def _quoting(code: str, at: int, opened: list[str]) -> str:
    """What is open at its end. A wrong guess could split a value into words, but never run it."""
    _scan(code, at, len(code), opened)
    for each in _UNSAFE.keys() & opened:
        raise BadInput(f"a reference cannot be in the shell's {_UNSAFE[each]}: {_REMEDY}")
    return opened[-1]


def _scan(code: str, at: int, end: int, opened: list[str]) -> int:
    """Follows what the tokens before `end` open and close, and gives where the next starts."""
    while at < end and (found := _TOKEN.match(code, at)):
        token, inside, at = found[0], opened[-1], found.end()
        if inside in ("'", "#"):
            token, at = token[0], found.start() + 1
        if token == {**_CLOSERS, "$((": ")", "((": ")", "$[": "]", "$'": "'"}.get(inside):
            opened.pop()
        elif inside in ("'", "#", "$'") or (inside == '"' and token[0] not in "$`"):
            continue
        elif token == "<<" and not _UNSAFE.keys() & opened:
            raise BadInput(f"a reference cannot be in or after a here-document: {_REMEDY}")
        elif token in _CLOSERS or (token in _UNSAFE and (inside, token) != ('"', "$'")):
            opened += ["(", token] if token.endswith("((") else [token]
    return at
