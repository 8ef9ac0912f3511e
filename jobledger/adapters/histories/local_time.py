"""Times written with no zone. A wall time is such a time, in seconds, counted as if it were UTC."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import pairwise, product

from jobledger.adapters.histories.figures import moment
from jobledger.adapters.histories.text import Unusable
from jobledger.domain.quantities import SECOND

HOUR = 3600
#: Every zone's offset, and the time of every change to it, is a multiple of this.
_STEP = 900
#: How long after the moment that it tells of a scheduler writes a time down.
_DELAYS = range(-2, 16)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

#: The seconds since the epoch that a time may mean: two, in the hour that autumn repeats.
Readings = tuple[int, ...]


def wall_time(local: datetime) -> int:
    return moment(local.replace(tzinfo=UTC).timestamp()) // SECOND


def zone_needed(line: int) -> Unusable:
    return Unusable(
        line,
        "its times have no zone: give the scheduler's with --timezone, such as "
        "--timezone Europe/Brussels",
    )


def readings(wall: int, zone: tzinfo) -> Readings:
    first, second = _offsets(wall // _STEP, zone)
    return (wall - first, wall - second) if first > second else (wall - first,)


@lru_cache(maxsize=4096)
def _offsets(step: int, zone: tzinfo) -> tuple[int, int]:
    local = (_EPOCH + timedelta(seconds=step * _STEP)).replace(tzinfo=zone)
    first, second = (local.replace(fold=fold).utcoffset() or timedelta() for fold in (0, 1))
    return int(first.total_seconds()), int(second.total_seconds())


def offset_between(wall: int, epoch: int) -> int | None:
    """The zone's offset, if both can be the same moment."""
    offset = (wall - epoch + _STEP // 2) // _STEP * _STEP
    return offset if wall - epoch - offset in _DELAYS and -12 <= offset / HOUR <= 14 else None


def settle(
    submitted: Readings, started: Readings, ended: Readings, elapsed: float | None
) -> tuple[int | None, ...]:
    """One reading of each time that is given, such that they are in order and fit `elapsed`."""
    given = (submitted, started, ended)
    if len(submitted) < 2 and len(started) < 2 and len(ended) < 2:
        return tuple(times[0] if times else None for times in given)

    def misfit(choice: Sequence[int | None]) -> tuple[int, float, int]:
        _, start, end = choice
        known = [at for at in choice if at is not None]
        sides = {at == times[0] for at, times in zip(choice, given, strict=True) if len(times) > 1}
        error = 0 if start is None or end is None or elapsed is None else end - start - elapsed
        return sum(later < earlier for earlier, later in pairwise(known)), abs(error), len(sides)

    choices: list[Sequence[int | None]] = [times or (None,) for times in given]
    return min(product(*choices), key=misfit)
