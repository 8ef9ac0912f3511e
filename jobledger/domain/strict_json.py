"""A function's arguments and result travel as JSON, and nothing is changed on the way."""

import msgspec

from jobledger.domain.errors import BadInput

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder().decode

#: Near Python's limit on recursion, an event could be written and never read again.
DEEPEST = 200
_AS_LISTS = bytes.maketrans(b"{}", b"[]")
_NO_PUNCTUATION = bytes(set(range(256)) - set(b'"[]{},:'))
_PIECE = 1 << 18


def _unescaped(text: bytes) -> bytes:
    """As long as before, and every quote that is left begins or ends a string."""
    return text.replace(b"\\\\", b"__").replace(b'\\"', b"__")


def has_longer_string(text: bytes, most: int) -> bool:
    """Such a string must lie across a multiple of `most`, so only those places are looked at."""
    plain = _unescaped(text) if len(text) > most else b""
    return any(
        plain.count(b'"', 0, at) % 2 and plain.find(b'"', at) - plain.rfind(b'"', 0, at) > most + 1
        for at in range(most, len(plain), most)
    )


def outline(text: bytes) -> bytes:
    """The commas, colons and brackets of some JSON, found without decoding it."""
    marks = _unescaped(text).translate(None, _NO_PUNCTUATION).replace(b'""', b"")
    kept, is_quoted = [], 0
    # By pieces, since a list of millions of strings would take gigabytes.
    for start in range(0, len(marks), _PIECE):
        parts = marks[start : start + _PIECE].split(b'"')
        kept.append(b"".join(parts[is_quoted::2]))
        is_quoted = (is_quoted + len(parts) - 1) % 2
    return b"".join(kept)


def is_deeper(text: bytes, levels: int = DEEPEST) -> bool:
    if len(text) <= 2 * levels:
        return False
    brackets = outline(text).translate(_AS_LISTS, b",:")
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
