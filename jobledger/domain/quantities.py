"""Sizes and durations as people type them. They need a unit: schedulers disagree on bare ones."""

import math
import re
from datetime import UTC, datetime
from fractions import Fraction

from jobledger.domain.errors import BadInput

#: Times are whole microseconds since the epoch.
SECOND = 1_000_000

_NUMBER = r"\d{1,20}(?:\.\d{1,9})?"
_SIZE = re.compile(rf"({_NUMBER})\s*(?:b|([kmgtp])(?:i?b)?)", re.ASCII)
_SPAN = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*", re.ASCII)
_CLOCK = re.compile(r"(?:(\d{1,5})-)?(\d{1,7}):([0-5]?\d):([0-5]?\d)", re.ASCII)
_SECONDS = {
    name: seconds
    for names, seconds in {
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
        "w week weeks": 604800,
    }.items()
    for name in names.split()
}


def parse_size(text: str) -> int:
    """Bytes, from `4gb`, `4GiB` or `1.5g`. Every unit is a power of 1024."""
    found = _SIZE.fullmatch(text.strip().lower())
    if not found:
        raise BadInput(f"{text!r} is not a size: write a number and a unit, such as 512mb or 4gb")
    power = " kmgtp".index(found[2] or " ")
    return math.ceil(Fraction(found[1]) * (1 << 10 * power))


def parse_duration(text: str) -> float:
    """Seconds, from `90m`, `1h30m`, `1:30:00` or `2-00:00:00`."""
    clean = text.strip().lower()
    if found := _CLOCK.fullmatch(clean):
        days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    spans = _SPAN.findall(clean)
    if spans and not _SPAN.sub("", clean) and all(unit in _SECONDS for _, unit in spans):
        total = sum(Fraction(number) * _SECONDS[unit] for number, unit in spans)
        return int(total) if total == int(total) else float(total)
    raise BadInput(
        f"{text!r} is not a duration: give its unit, as in 45s, 90m or 2h, or write H:MM:SS"
    )


def format_size(size: int) -> str:
    """A size for people to read, to three or four figures."""
    power = min(max(size.bit_length() - 1, 0) // 10, 5)
    return f"{size / 1024**power:.4g} {['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'][power]}"


def format_time(at: int) -> str:
    return datetime.fromtimestamp(at // SECOND, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def format_duration(seconds: float) -> str:
    """A duration for people to read, in its two largest units."""
    if seconds < 60:
        return f"{round(seconds, 3):.3g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{rest:02}s"
