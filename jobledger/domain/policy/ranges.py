"""What each setting may be, said in the units that people write it in."""

from typing import Any

from msgspec import inspect

from jobledger.domain import retention
from jobledger.domain.errors import BadInput
from jobledger.domain.policy.state import DURATIONS, SIZES, Policy
from jobledger.domain.quantities import format_size

#: A bound this high only keeps absurd numbers out, and is named only to those who pass it.
_ABSURD = 10**9


def check(name: str, value: Any) -> None:
    policy = inspect.type_info(Policy)
    assert isinstance(policy, inspect.StructType)
    kind = next(field.type for field in policy.fields if field.name == name)
    if isinstance(kind, inspect.UnionType) and value is not None:
        kind = kind.types[0]
    if isinstance(kind, inspect.DictType) and isinstance(value, dict):
        for key, each in value.items():
            _check(f"{name}.{key}", kind.value_type, each)
    else:
        _check(name, kind, value)


def _check(name: str, kind: inspect.Type, value: Any) -> None:
    if isinstance(kind, inspect.LiteralType) and value not in kind.values:
        raise BadInput(f"{name} must be {' or '.join(map(str, kind.values))}, not {value!r}")
    if not isinstance(kind, inspect.IntType | inspect.FloatType):
        return
    is_whole = isinstance(kind, inspect.IntType)
    if isinstance(value, bool) or not isinstance(value, int if is_whole else int | float):
        raise BadInput(f"{name} must be a {'whole ' * is_whole}number, not {value!r}")
    assert kind.ge is not None and kind.le is not None
    if not kind.ge <= value <= kind.le:
        least, most = _amount(name, kind.ge), _amount(name, kind.le)
        is_open = kind.le >= _ABSURD and value < kind.ge
        span = f"at least {least}" if is_open else f"from {least} to {most}"
        raise BadInput(f"{name} must be {span}")


def _amount(name: str, number: float) -> str:
    if name in SIZES:
        return format_size(int(number))
    if name in DURATIONS or name in retention.SETTINGS:
        for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
            if number >= length:
                return f"{int(number // length)}{unit}"
        return f"{number:g}s"
    return f"{number:,f}".rstrip("0").removesuffix(".")
