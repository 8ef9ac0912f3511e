"""A function's arguments and result travel as JSON, and nothing is changed on the way."""

import msgspec

from jobledger.domain.errors import BadInput

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder().decode


def encode(value: object) -> msgspec.Raw:
    # The fast encoder would turn NaN into null and a set into a list, so its work is checked.
    try:
        text = _encode(value)
        if _decode(text) == value:
            return msgspec.Raw(text)
    except (TypeError, ValueError, RecursionError, OverflowError, msgspec.MsgspecError):
        pass
    import json

    try:
        text = json.dumps(
            value, allow_nan=False, ensure_ascii=False, separators=(",", ":")
        ).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise BadInput(f"only JSON can be passed to or from a function: {error}") from None
    return msgspec.Raw(text)
