"""A function's arguments and result travel as JSON, and nothing is changed on the way."""

from contextlib import suppress

import msgspec

from jobledger.domain.errors import BadInput

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder().decode


def encode(value: object) -> msgspec.Raw:
    # The fast encoder would turn NaN into null and a set into a list, so its work is checked.
    with suppress(TypeError, ValueError, RecursionError, OverflowError, msgspec.MsgspecError):
        text = _encode(value)
        if _decode(text) == value:
            return msgspec.Raw(text)
    import json

    try:
        text = json.dumps(
            value, allow_nan=False, ensure_ascii=False, separators=(",", ":")
        ).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise BadInput(f"only JSON can be passed to or from a function: {error}") from None
    return msgspec.Raw(text)
