"""What a trial says of itself."""

from collections.abc import Mapping
from math import isfinite

from msgspec import Struct

from jobledger.domain.trial.events import Metrics

#: The key of a metric that is reported as a bare number.
DEFAULT = "default"
_MOST_KEYS, _LONGEST_KEY = 100, 200


class Measurements(Struct, frozen=True, omit_defaults=True):
    """What an attempt has reported since the last time. Each entry is made by `metrics_of`."""

    job: str
    attempt: int
    steps: list[Metrics] = []
    final: Metrics | None = None


def metrics_of(reported: object) -> Metrics | None:
    """From a number or a mapping of them. None if it is neither."""
    if not isinstance(reported, Mapping):
        return {DEFAULT: _finite(reported)} if _is_number(reported) else None
    numbers = [(str(key), value) for key, value in reported.items() if _is_number(value)]
    if len(numbers) > _MOST_KEYS:
        numbers.sort(key=lambda pair: pair[0] != DEFAULT)
    return {_plain(key): _finite(value) for key, value in numbers[:_MOST_KEYS]}


def _is_number(value: object) -> bool:
    """NumPy's and PyTorch's scalars count."""
    return hasattr(value, "__float__") and not isinstance(value, str | bool)


def _finite(value: object) -> float | None:
    try:
        number = float(value)  # type: ignore[arg-type]
    except (OverflowError, TypeError, ValueError, RuntimeError):
        return None
    return number if isfinite(number) else None


def _plain(key: str) -> str:
    """The log holds only valid Unicode, and PostgreSQL's text no NUL."""
    return key if key.isprintable() and len(key) <= _LONGEST_KEY else ascii(key)[1:_LONGEST_KEY]


def split(metrics: Metrics, key: str) -> tuple[float | None, Metrics]:
    """The metric that counts, and the others. A bare number counts whatever the key."""
    if key not in metrics and metrics.keys() == {DEFAULT}:
        key = DEFAULT
    others = {name: value for name, value in metrics.items() if name != key}
    return metrics.get(key), others
