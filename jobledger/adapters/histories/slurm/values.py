"""Values as `sacct` prints them. A resource that cannot be read is left unknown."""

import re
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple

from jobledger.adapters.histories import figures
from jobledger.adapters.histories.local_time import Readings, readings, wall_time, zone_needed
from jobledger.domain.errors import BadInput

_NUMBER = r"([0-9]{1,20}(?:\.[0-9]{1,9})?)"
_AMOUNT = re.compile(rf"{_NUMBER}([KMGTP]?)")
_SPAN = re.compile(rf"(?:(?:([0-9]{{1,9}})-)?([0-9]{{1,9}}):)?([0-9]{{1,9}}):{_NUMBER}")
_NO_TIME = ("", "Unknown", "None", "N/A", "0")
#: Old versions print the flag that means "for each CPU" as a part of the number of MiB.
_PER_CPU_FLAG = 1 << 31 << 20


class Trackable(NamedTuple):
    """What Slurm calls TRES."""

    cpus: int | None = None
    memory: int | None = None
    gpus: int | None = None


def amount(text: str, bare: str = "") -> int | None:
    """`12`, `1.50K` or `4G`, in powers of 1024. `bare` is the unit where none is written."""
    found = _AMOUNT.fullmatch(text.upper())
    if not found:
        return None
    return figures.size(round(float(found[1]) * 1024 ** " KMGTP".index(found[2] or bare or " ")))


@lru_cache(maxsize=1024)
def count(text: str) -> int | None:
    return figures.count(amount(text))


def exit_code(text: str) -> tuple[int | None, int | None]:
    """`CODE:SIGNAL`, or the raw wait status that `squeue` prints before Slurm 23.02."""
    code, is_split, signal = text.partition(":")
    if is_split or (status := count(text)) is None:
        return count(code), count(signal)
    return status >> 8 & 0xFF, status & 0x7F


@lru_cache(maxsize=4096)
def seconds(text: str) -> float | None:
    """`[[d-]h:]m:s[.ms]`."""
    found = _SPAN.fullmatch(text)
    if not found:
        return None
    days, hours, minutes, rest = (float(part or 0) for part in found.groups())
    return figures.span(((days * 24 + hours) * 60 + minutes) * 60 + rest)


@lru_cache(maxsize=1024)
def requested_memory(text: str, cpus: int | None, nodes: int | None) -> int | None:
    """Before Slurm 21.08, a final `c` or `n` makes it a figure for each CPU or node."""
    each = amount(text.rstrip("cn?"), "M")
    if not each:
        return None
    if each >= _PER_CPU_FLAG:
        return figures.size((each - _PER_CPU_FLAG) * (cpus or 1))
    return figures.size(each * ({"c": cpus, "n": nodes}.get(text[-1]) or 1))


@lru_cache(maxsize=4096)
def trackable(text: str) -> Trackable:
    """`cpu=4,mem=8G,gres/gpu=2,gres/gpu:a100=2`."""
    given = dict(item.partition("=")[::2] for item in text.lower().split(","))
    by_type = sum(count(value) or 0 for key, value in given.items() if key.startswith("gres/gpu:"))
    gpus = count(given.get("gres/gpu", "")) or figures.count(by_type) or None
    return Trackable(count(given.get("cpu", "")), amount(given.get("mem", ""), "M") or None, gpus)


def times(text: str, zone: tzinfo | None, line: int) -> Readings:
    if text in _NO_TIME:
        return ()
    if text.isdigit():
        return (figures.whole(text, "a time"),)
    try:
        written = datetime.fromisoformat(text)
    except ValueError:
        raise BadInput(
            f"{text[:40]!r} is not a time: check the columns, and set SLURM_TIME_FORMAT=%s"
        ) from None
    if written.tzinfo is not None:
        return (int(written.timestamp()),)
    wall = wall_time(written)
    if zone is None:
        raise zone_needed(line)
    return readings(wall, zone)
