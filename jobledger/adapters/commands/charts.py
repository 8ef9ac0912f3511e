"""Bars and sparklines, in text."""

from collections.abc import Sequence
from math import ceil

_EIGHTHS = " ▏▎▍▌▋▊▉"
_LEVELS = " ▁▂▃▄▅▆▇█"


def bar(value: float, most: float, width: int) -> str:
    """Anything above zero shows."""
    whole, part = divmod(ceil(value / most * width * 8) if most else 0, 8)
    return ("█" * whole + _EIGHTHS[part]).rstrip()


def sparkline(values: Sequence[float], width: int) -> str:
    """Too many values for the width are averaged, the same number to each character."""
    size = ceil(len(values) / width) or 1
    runs = [values[start : start + size] for start in range(0, len(values), size)]
    means = [sum(run) / len(run) for run in runs]
    most = max(means, default=0) or 1
    return "".join(_LEVELS[ceil(max(mean, 0) / most * 8)] for mean in means)
