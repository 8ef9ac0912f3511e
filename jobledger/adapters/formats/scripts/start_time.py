"""The start times of `qsub -a` and `sbatch --begin`. Each is the next such local time."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from jobledger.domain.errors import BadInput
from jobledger.domain.quantities import SECOND, parse_duration

_QSUB = (
    r"(?:(?:(?P<year>\d\d|\d{4})?(?P<month>\d\d))?(?P<day>\d\d))?"
    r"(?P<hour>\d\d)(?P<minute>\d\d)(?:\.(?P<second>\d\d))?"
)
_CLOCK = r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d))?|(?= ?[ap]m)) ?(?P<half>[ap]m)?"
_SBATCH = (
    _CLOCK,
    rf"(?P<year>\d{{4}})-(?P<month>\d\d)-(?P<day>\d\d)(?:[t ]{_CLOCK})?",
    rf"(?P<month>\d\d)[/.]?(?P<day>\d\d)(?:[/.]?(?P<year>\d\d))?(?:[- ]{_CLOCK})?",
)
_NAMED = {
    "midnight": "00:00",
    "elevenses": "11:00",
    "noon": "12:00",
    "fika": "15:00",
    "teatime": "16:00",
}
_LONGEST_DELAY = 100 * 365 * 86400


def qsub_time(text: str, now: datetime | None = None) -> int:
    """Microseconds since the epoch."""
    moment = _next(re.fullmatch(_QSUB, text, re.ASCII), now or _now())
    if moment is None:
        raise BadInput("this is not a time: write [[[[CC]YY]MM]DD]hhmm[.SS], such as 1730")
    return moment


def sbatch_time(text: str, now: datetime | None = None) -> int:
    """Microseconds since the epoch."""
    now, text = now or _now(), text.lower()
    if found := re.fullmatch(r"now(?:\+(\d+)([a-z]*))?", text, re.ASCII):
        delay = parse_duration((found[1] or "0") + (found[2] or "s"))
        if delay <= _LONGEST_DELAY:
            return int(now.timestamp() + delay) * SECOND
    days = {"today": now.date(), "tomorrow": now.date() + timedelta(days=1)}
    text = re.sub("[a-z]{4,}", lambda word: str((_NAMED | days).get(word[0], word[0])), text)
    for pattern in _SBATCH:
        if (moment := _next(re.fullmatch(pattern, text, re.ASCII), now)) is not None:
            return moment
    raise BadInput("this is not a time: write 16:00, now+1hour, tomorrow or 2030-01-20T12:34:00")


def _now() -> datetime:
    # With no zone, `timestamp` applies the daylight saving of the day in question.
    return datetime.now()  # noqa: DTZ005


def _next(found: re.Match[str] | None, now: datetime) -> int | None:
    """The first moment from now that has the fields given; with a year, whenever that is."""
    if not found:
        return None
    written = {name: text for name, text in found.groupdict().items() if text}
    half = written.pop("half", None)
    given = {name: int(text) for name, text in written.items()}
    clock = {name: given.pop(name, 0) for name in ("hour", "minute", "second")}
    if half:
        if not 1 <= clock["hour"] <= 12:
            return None
        clock["hour"] = clock["hour"] % 12 + (12 if half == "pm" else 0)
    with suppress(ValueError, OverflowError):
        today = now.replace(microsecond=0, **clock)  # type: ignore[arg-type]
        if "year" in given:
            year = given["year"]
            if len(written["year"]) == 2:
                year += 1900 if year >= 69 else 2000
            return int(today.replace(year, given["month"], given["day"]).timestamp()) * SECOND
        # Eight years hold a 29 February.
        for moment in (today + timedelta(days=n) for n in range(8 * 366)):
            if moment >= now and all(getattr(moment, k) == v for k, v in given.items()):
                return int(moment.timestamp()) * SECOND
    return None
