"""Usage: hours, waits and failures by group and period, now or at a cut."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, get_args

from msgspec import convert
from msgspec.structs import replace

from jobledger.domain import imports, periods
from jobledger.domain.errors import BadInput
from jobledger.domain.event import PRESENT, Cut
from jobledger.engine.messages import CHUNK
from jobledger.engine.past import cuts
from jobledger.engine.past.messages import Figures, Gap, Totals, Usage, UsageKey, UsageQuery
from jobledger.projections.past import attempts, follower, timeline, usage
from jobledger.store import log
from jobledger.store.database import Database

_KEYS = get_args(UsageKey)
_EARLIEST, _LATEST = -(2**61), 2**61
#: A longer period is first cut down to the time that has jobs in it.
_LONG = 400 * periods.DAY

_Groups = list[tuple[tuple[str | None, ...], dict[str, Any]]]


def report(database: Database, query: UsageQuery) -> Usage:
    since, until = _period(query)
    cut = cuts.reach(database, query.cut)
    gaps = list(_gaps(database, cut, query.filter.site, since, until))
    groups = _groups(database, query, cut, usage.sums)
    return Usage([(keys, convert(figures, Figures)) for keys, figures in groups], gaps)


def totals(database: Database, query: UsageQuery) -> list[Totals]:
    groups = _groups(database, query, cuts.reach(database, query.cut), usage.totals)
    return [convert({"keys": keys, **figures}, Totals) for keys, figures in groups]


def _period(query: UsageQuery) -> tuple[int, int]:
    for key in query.by:
        if key not in _KEYS:
            raise BadInput(f"usage cannot be summed by {key!r}: choose from {', '.join(_KEYS)}")
    wanted = query.filter
    since = _EARLIEST if wanted.since is None else wanted.since
    until = _LATEST if wanted.until is None else wanted.until
    if since >= until:
        raise BadInput("the period is empty: --since must be before --until")
    return since, until


def _groups(
    database: Database, query: UsageQuery, cut: Cut, sums: Callable[..., usage.Groups]
) -> _Groups:
    zone, (since, until) = periods.zone(query.timezone), _period(query)
    columns = [key for key in dict.fromkeys(query.by) if key not in ("day", "month")]

    with cuts.reading(database, scan=True):
        starts = {since: ""}
        if "day" in query.by or "month" in query.by:
            if until - since > _LONG:
                first, last = timeline.extent(database) or (until, since)
                since, until = (
                    max(since, first),
                    min(until, max(last, database.now()) + periods.DAY),
                )
            if since >= until:
                return []
            starts = periods.starts(since, until, zone, monthly="day" not in query.by)
        past = None
        if query.cut != PRESENT:
            past = cut, cuts.time_of(database, query.cut), list(_in_flight(database, cut, since))
        of_jobs = replace(query.filter, since=None, until=None)
        found = sums(database, columns, of_jobs, [*starts, until], past)

    days, groups = list(starts.values()), []
    for place, group, figures in found:
        values = dict(zip(columns, group, strict=True), day=days[place], month=days[place][:7])
        groups.append((tuple(values[key] for key in query.by), figures))
    groups.sort(key=lambda each: [(value is None, value) for value in each[0]])
    return groups


def _in_flight(database: Database, cut: Cut, since: int) -> Iterator[str]:
    ids = usage.in_flight(database, cut, since)
    for start in range(0, len(ids), CHUNK):
        folded = cuts.fold(database, ids[start : start + CHUNK], cut)
        rows = [row for job, kept in folded for row in attempts.fold(kept, job, job.changed_at)]
        yield follower.encode(rows).decode()


def _gaps(
    database: Database, cut: Cut, sites: tuple[str, ...], since: int, until: int
) -> Iterator[Gap]:
    # An import happens long after the time that it tells of, so only the position hides one.
    covered: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for stream in log.read_streams(database, imports.IMPORT_PREFIX, cut.position):
        started, *later = (event.fact.data for event in stream)
        assert isinstance(started, imports.ImportStarted)
        if not any(isinstance(event, imports.ImportRetracted) for event in later):
            finished = (event for event in later if isinstance(event, imports.ImportFinished))
            covered[started.site] += [period for event in finished for period in event.periods]
    until = until if cut.as_of is None else min(until, cut.as_of)
    for site in sorted(covered):
        for (_, first), (last, _) in pairwise(imports.merged(covered[site])):
            if (not sites or site in sites) and max(first, since) < min(last, until):
                yield Gap(site, max(first, since), min(last, until))
