"""A function's arguments and result travel as JSON, and nothing is changed on the way."""

import re

import msgspec

from jobledger.domain.errors import BadInput

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder().decode

#: Near Python's limit on recursion, an event could be written and never read again.
DEEPEST = 200
_AS_LISTS = bytes.maketrans(b"{}", b"[]")
_NO_PUNCTUATION = bytes(set(range(256)) - set(b'"[]{},'))


def outline(text: bytes) -> bytes:
    """The commas and brackets of some JSON, all square, found without decoding it."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = unescaped.translate(_AS_LISTS, _NO_PUNCTUATION).replace(b'""', b"")
    return re.sub(rb'"[^"]*"', b"", marks)


def is_deeper(text: bytes, levels: int = DEEPEST) -> bool:
    if len(text) <= 2 * levels:
        return False
    brackets = outline(text).replace(b",", b"")
    for _ in range(levels):
        brackets = brackets.replace(b"[]", b"") if b"[]" in brackets else b""
        if not brackets:
            return False
    return b"[]" in brackets


def encode(value: object) -> msgspec.Raw:
    if is_deeper(text := _text(value)):
        raise BadInput(f"a value may be nested {DEEPEST} levels deep at most: flatten it")
    return msgspec.Raw(text)


def _text(value: object) -> bytes:
    # The fast encoder would turn NaN into null and a set into a list, so its work is checked.
    try:
        text = _encode(value)
        if _decode(text) == value:
            return text
    except (TypeError, ValueError, RecursionError, OverflowError, msgspec.MsgspecError):
        pass
    import json

    try:
        text = json.dumps(
            value, allow_nan=False, ensure_ascii=False, separators=(",", ":")
        ).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise BadInput(f"only JSON can be passed to or from a function: {error}") from None
    return text
