"""`${NAME}` in a site file. It is filled in after parsing, so a value is only ever a value."""

import os
import re
from typing import Any

from jobledger.adapters.formats.source import Source

_REFERENCE = re.compile(r"\\\$\{|\$\{([\w.:/=?+-]{1,256})\}")
#: Braces mean something to YAML, and characters for private use mean nothing to any parser.
_OPEN, _CLOSE = "\ue000", "\ue001"
_SHIELDED = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}]+){_CLOSE}")


class _Shielded(Source):
    def at(self, line: int | None, message: str) -> str:
        as_written = re.sub(rf"(?:{_OPEN}|\\ue000)(\S+?)(?:{_CLOSE}|\\ue001)", r"${\1}", message)
        return super().at(line, as_written)


def shield(source: Source) -> Source:
    r"""The text to parse. As in Pegasus, `\${` stands for `${` itself."""
    text = _REFERENCE.sub(lambda it: f"{_OPEN}{it[1]}{_CLOSE}" if it[1] else "${", source.text)
    return _Shielded(source.path, text)


def escape(text: str) -> str:
    return text.replace("${", r"\${")


def fill(source: Source, tree: Any) -> Any:
    """What was parsed from a shielded source, with the environment's values."""
    unset: dict[str, None] = {}

    def error(name: str, message: str) -> Exception:
        line = source.text.count("\n", 0, max(source.text.find(f"{_OPEN}{name}{_CLOSE}"), 0)) + 1
        return source.error(line, message)

    def value(found: re.Match[str]) -> str:
        if (text := os.environ.get(found[1])) is None:
            unset[found[1]] = None
            return found[0]
        if re.search("[\ud800-\udfff]", text):
            raise error(found[1], f"the value of {found[1]} is not UTF-8: set it again")
        return text

    def walk(node: Any) -> Any:
        if isinstance(node, dict):
            filled = {walk(key): walk(each) for key, each in node.items()}
            if len(filled) < len(node):
                key, name = next((k, m[1]) for k in node if (m := _SHIELDED.search(k)))
                raise error(name, f"with its variables filled in, a key beside {key} is repeated")
            return filled
        if isinstance(node, list):
            return list(map(walk, node))
        return _SHIELDED.sub(value, node) if isinstance(node, str) else node

    filled = walk(tree)
    if unset:
        verb, them = ("is", "it") if len(unset) == 1 else ("are", "them")
        raise error(
            next(iter(unset)),
            f"{', '.join(unset)} {verb} not set in the environment: export {them}, or write "
            r"\${ for a plain ${",
        )
    return filled
