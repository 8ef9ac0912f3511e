"""Parse JDL into attributes, whose values are texts, lists and records."""

import re
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from jobledger.adapters.formats.placeholders import find_placeholder, unfilled
from jobledger.adapters.formats.source import Source

MAX_DEPTH = 16
MAX_TOKENS = 500_000

# A string may span lines, but never into the next attribute: that is a quote left open.
_GRAMMAR = r"""
start: "[" body "]" ";"? | body
body: (pair? ";")* pair?
pair: NAME "=" (list | record | text)?
record: "[" body "]"
list: "{" (_item? ",")* _item? "}"
_item: list | record | entry
entry: STRING | BARE+
!text: (STRING | BARE) (STRING | BARE | "," | "{" (STRING | BARE | ",")* "}")*

NAME: /[A-Za-z_][\w.-]*/
STRING: /"(?:\\.|[^"\\\n]|\\?\n(?![ \t]*[A-Za-z_][\w.]*[ \t]+=))*+"/
BARE: /(?!#|\/\/|\/\*)(?:\$\{\w+\}|[^\s;,"{}\[\]])(?:\$\{\w+\}|\[[\w!^-]+\]|[^\s;,"{}\[\]])*+/
COMMENT: /(?:#|\/\/)[^\n]*|\/\*[\s\S]*?\*\//
%ignore COMMENT
%ignore /\s+/
"""
_TYPOGRAPHIC = "“”„«"
_NEXT_ATTRIBUTE = re.compile(r"([A-Za-z_][\w.]*) ?=(?![=?!])")


class Record(NamedTuple):
    attributes: "list[Attribute]"


Value: TypeAlias = "str | list[Value] | Record"


class Attribute(NamedTuple):
    name: str
    value: Value
    line: int
    #: `Name = value`, on one line and with no comments.
    written: str


class _Parsed(NamedTuple):
    value: Value
    written: str


class _Unended(Exception):
    """A value runs into the next attribute. The argument is the value's last line."""


class _Builder(Transformer[Token, Record]):
    def start(self, children: list[Record]) -> Record:
        return children[0]

    def body(self, attributes: list[Attribute]) -> Record:
        return Record(attributes)

    def pair(self, children: tuple[Token, *tuple[_Parsed, ...]]) -> Attribute:
        name, *rest = children
        value, written = rest[0] if rest else ("", "")
        return Attribute(str(name), value, name.line or 1, f"{name} = {written}")

    def record(self, children: list[Record]) -> _Parsed:
        return _Parsed(children[0], f"[{'; '.join(a.written for a in children[0].attributes)}]")

    def text(self, tokens: list[Token]) -> _Parsed:
        values, written = [_meaning(tokens[0])], [str(tokens[0])]
        for index, (before, token) in enumerate(pairwise(tokens), 1):
            gap = "" if before.end_pos == token.start_pos else " "
            apart = before.end_line != token.line or (gap and before.type == "STRING")
            if apart and _NEXT_ATTRIBUTE.match(" ".join(tokens[index : index + 2])):
                raise _Unended(before.end_line)
            values += gap, _meaning(token)
            written += gap, token
        return _Parsed("".join(values), "".join(written).replace("\n", ""))

    entry = text

    def list(self, items: list[_Parsed]) -> _Parsed:
        return _Parsed([i.value for i in items], "{" + ", ".join(i.written for i in items) + "}")


def _meaning(token: Token) -> str:
    if token.type != "STRING":
        return str(token)
    return re.sub(r'\\(["\\])|\\?\n', lambda found: found[1] or "", token[1:-1])


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", transformer=_Builder(), maybe_placeholders=False)


def parse(source: Source) -> list[Attribute]:
    parser = _parser().parse_interactive(source.text)
    depth, line = 0, 1
    last = None
    try:
        for count, last in enumerate(parser.iter_parse()):
            depth += (last in ("{", "[")) - (last in ("}", "]"))
            if depth > MAX_DEPTH:
                raise source.error(last.line, f"values may nest {MAX_DEPTH} deep: flatten this one")
            if count > MAX_TOKENS:
                raise source.error(last.line, f"a JDL file may hold {MAX_TOKENS:,} words: split it")
            if last.type == "BARE" and last[0] in _TYPOGRAPHIC:
                raise source.error(last.line, f'{last[0]} is a typographic quote: type " instead')
            line = last.end_line or line
        record: Record = parser.feed_eof(last)  # type: ignore[no-untyped-call]
    except _Unended as error:
        raise source.error(error.args[0], "a ; is missing: end each attribute with one") from None
    except UnexpectedCharacters as error:
        raise _refusal(source, error.line, line, error.char) from None
    except UnexpectedToken as error:
        raise _refusal(source, error.line or line, line, error.token) from None
    return record.attributes


def _refusal(source: Source, line: int, previous: int, met: str) -> Exception:
    lines = source.text.split("\n")
    if placeholder := find_placeholder(lines[line - 1], command=True):
        return source.error(line, unfilled(placeholder))
    if not met:
        problem = (
            "the file ends too soon: close each { and [, and write attributes as Name = value;"
        )
    elif met == '"':
        problem = 'a " is not closed: close it'
    else:
        where = f", at the end of line {previous}" if previous < line else ""
        problem = (
            f"{met[:40]!r} cannot stand here: write Name = value; and lists as {{a, b}}. "
            f"Is a ; or a comma missing before it{where}?"
        )
    return source.error(line, problem)
