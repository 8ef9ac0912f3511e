"""Dates the records of an accounting log that have only a local stamp.

A record that has both a stamp and the same moment in epoch seconds is an anchor: it shows the
zone's offset. The records between two anchors are dated from both.
"""

from datetime import tzinfo
from itertools import pairwise
from typing import NamedTuple

from jobledger.adapters.histories.local_time import HOUR, readings

_DAY = 24 * HOUR
_WEEK = 7 * _DAY
#: The wall time of the first Sunday's 02:00, which is when clocks change nearly everywhere.
_SUNDAY_NIGHT = 3 * _DAY + 2 * HOUR
#: Stamps can be this far out of order with no change of the clocks.
_JITTER = 60


class Anchor(NamedTuple):
    wall: int
    offset: int


def is_credible(wall: int, offset: int, last: Anchor) -> bool:
    """A record that was written a quarter of an hour late looks like one from another zone."""
    return abs(offset - last.offset) in (0, HOUR // 2, HOUR) or abs(wall - last.wall) > _DAY


def date(
    walls: list[int], before: Anchor | None, after: Anchor | None, zone: tzinfo | None
) -> list[int]:
    """Seconds since the epoch for stamps in a row. There is an anchor or a zone."""
    if zone is not None and _agrees(before, zone) and _agrees(after, zone):
        return _in_zone(walls, before, after, zone)
    if before and after and before.offset == after.offset:
        return [wall - before.offset for wall in walls]

    steps = list(
        pairwise([before.wall if before else walls[0], *walls, after.wall if after else walls[-1]])
    )
    if before and after:
        old, new = before.offset, after.offset
        change = max(range(len(steps)), key=lambda index: _likelihood(*steps[index], new - old))
    else:
        known = before or after
        assert known
        old = new = known.offset
        change = next((index for index, step in enumerate(steps) if _is_set_back(*step)), -1)
        if change >= 0:
            old, new = (old, old - HOUR) if before else (new + HOUR, new)
    return [wall - (old if index < change else new) for index, wall in enumerate(walls)]


def _agrees(anchor: Anchor | None, zone: tzinfo) -> bool:
    return anchor is None or anchor.wall - anchor.offset in readings(anchor.wall, zone)


def _in_zone(
    walls: list[int], before: Anchor | None, after: Anchor | None, zone: tzinfo
) -> list[int]:
    """In the repeated hour, the first reading that keeps the log in order."""
    last = before.wall - before.offset if before else 0
    times = []
    for wall in walls:
        possible = readings(wall, zone)
        last = possible[0] if possible[0] >= last - _JITTER else possible[-1]
        times.append(last)
    if after and len(readings(after.wall, zone)) > 1:
        # Where order does not tell, the next anchor is the better guide if no stamp steps back.
        following = after.wall
        for index in reversed(range(len(walls))):
            if walls[index] > following + _JITTER or len(readings(walls[index], zone)) < 2:
                break
            following = walls[index]
            times[index] = following - after.offset
    return times


def _likelihood(earlier: int, later: int, shift: int) -> tuple[bool, bool, int]:
    """How likely it is that the clocks moved by `shift` between two stamps."""
    gap = later - earlier
    shows = gap >= shift if shift > 0 else gap < -_JITTER
    return shows, (earlier - _SUNDAY_NIGHT) // _WEEK != (later - _SUNDAY_NIGHT) // _WEEK, abs(gap)


def _is_set_back(earlier: int, later: int) -> bool:
    is_at_night = (later - _SUNDAY_NIGHT + HOUR) % _WEEK < 3 * HOUR
    return is_at_night and _JITTER < earlier - later <= HOUR
