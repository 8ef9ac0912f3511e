"""The `timeline` projection: each job's states, as intervals on both time axes.

While a job's events arrive in the order in which they occurred, any cut keeps a prefix of them. So
its life is a list of steps, and the step at a cut is the earlier of the two that the position and
the time reach. A late record or a retraction voids that list from its position on, and starts
another.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from jobledger.domain.event import Cut, Recorded
from jobledger.domain.job.events import Cause
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.ids import WHOLE, job_id
from jobledger.domain.job.state import ACTIVE, WAITING, Job, State
from jobledger.domain.job.usage import began_at
from jobledger.projections import jobs, listing
from jobledger.store.database import Database

#: A step's byte has its state in the high half and its cause in the low. 0 is no job at all. The
#: bytes are stored, so a new state or cause goes at the end of its list.
_CODES = {
    (state, cause): f"{high:x}{low:x}"
    for high, state in enumerate(State, 1)
    for low, cause in enumerate((None, *Cause))
}
_ABSENT = "00"
#: Waiting, for a dependency.
_BLOCKED = _CODES[WAITING, None][0] + "f"
_IN_PLAY = ", ".join(
    str(int(code, 16)) for (state, _), code in _CODES.items() if state in (WAITING, *ACTIVE)
)
_NEVER = 2**31 - 1

#: A position, a time, and the job once both are reached.
_Step = tuple[int, int, Job]


class Stretch(Struct, gc=False):
    """Steps of a job's life, over which only its state and cause change, or it gets a site."""

    number: int
    element: int
    #: Of the whole stream: a cut that reaches both sees the job as it is now.
    last_position: int
    last_at: int
    void_from: int | None
    #: The first step, from 1, at which it has its site, and at which it has had an attempt.
    sited_from: int
    tried_from: int
    site: str | None
    positions: list[int]
    times: list[int]
    #: In PostgreSQL's notation, a byte for before the first step and one for each step.
    codes: str
    began_at: int
    submitted_at: int | None
    owner: str | None
    group: str | None
    account: str | None
    project: str | None
    queue: str | None
    name: str | None
    labels: dict[str, str] | None
    source: str | None


def exists(job: Job) -> bool:
    return job.array_size is None and job.source != "retracted"


def fold(stream: Sequence[Recorded], parent: Job | None) -> tuple[Job, list[Stretch]]:
    """The job as it now stands, and its rows."""
    if jobs.is_observed(stream):
        lives = list(_observed_lives(stream))
        job = lives[-1][0][-1][2] if lives[-1][0] else jobs.fold(stream, None)
        last_at = max((e.fact.occurred_at for e in stream if not _is_timeless(e)), default=0)
    else:
        lives = list(_managed_lives(stream, parent))
        _, last_at, job = lives[-1][0][-1]
    last = stream[-1].position, last_at
    return job, [row for steps, void_from in lives for row in _stretches(steps, last, void_from)]


def _is_timeless(event: Recorded) -> bool:
    return event.fact.data.IS_TIMELESS


def _managed_lives(
    stream: Sequence[Recorded], parent: Job | None
) -> Iterator[tuple[list[_Step], int | None]]:
    """There is only one, unless a worker reported what happened before a stall or an adoption."""
    steps: list[_Step] = []
    for count, (event, job) in enumerate(zip(stream, jobs.steps(stream, parent), strict=True), 1):
        at = event.fact.occurred_at
        if not steps or at >= steps[-1][1]:
            steps.append((event.position, at, job))
            continue
        yield steps, event.position
        known, first = stream[:count], stream[0].fact.occurred_at
        steps = [
            (event.position, at, jobs.fold(list(filter(Cut(as_of=at).keeps, known)), parent))
            for at in sorted({max(each.fact.occurred_at, first) for each in known})
        ]
    yield steps, None


def _observed_lives(stream: Sequence[Recorded]) -> Iterator[tuple[list[_Step], int | None]]:
    """Each version of the job's life that the ledger has believed, and when it stopped."""
    steps: list[_Step] = []
    for count, event in enumerate(stream[1:], 2):
        known, at = stream[:count], event.fact.occurred_at
        if not _is_timeless(event) and (not steps or at >= steps[-1][1]):
            steps.append((event.position, at, jobs.fold(known, None)))
            continue
        yield steps, event.position
        steps = [
            (event.position, at, jobs.fold(list(filter(Cut(as_of=at).keeps, known)), None))
            for at in sorted({each.fact.occurred_at for each in known if not _is_timeless(each)})
        ]
    yield steps, None


def _stretches(
    steps: Iterable[_Step], last: tuple[int, int], void_from: int | None
) -> list[Stretch]:
    rows: list[Stretch] = []
    row = described = shown = None
    for position, at, job in steps:
        description: Any = exists(job) and (
            began_at(job), job.submitted_at, job.owner, job.group, job.account, job.project,
            job.queue, job.name, job.labels, job.source,
        )  # fmt: skip
        if row is not None and (description != described or row.site not in (None, job.site)):
            _extend(row, position, at, _ABSENT)
            row = None
        if not description:
            continue
        if row is None:
            row = Stretch(
                job.number, job.element, last[0], last[1], void_from, _NEVER, _NEVER, None, [], [],
                rf"\x{_ABSENT}", *description,
            )  # fmt: skip
            rows.append(row)
            described, shown = description, None
        code = _BLOCKED if job.unmet and job.state is WAITING else _CODES[job.state, job.cause]
        if (now := (code, job.site, job.attempt > 0)) != shown:
            shown = now
            _extend(row, position, at, code)
            if job.site != row.site:
                row.site, row.sited_from = job.site, len(row.times)
            if job.attempt and row.tried_from == _NEVER:
                row.tried_from = len(row.times)
    return rows


def _extend(row: Stretch, position: int, at: int, code: str) -> None:
    row.positions.append(position)
    row.times.append(at)
    row.codes += code


def _step(cut: Cut) -> str:
    assert cut.position is not None and cut.known_at is None
    step = f"width_bucket({int(cut.position)}::bigint, positions)"
    if cut.as_of is not None:
        step = f"least({step}, width_bucket({int(cut.as_of)}::bigint, times))"
    return step


def jobs_at(cut: Cut, among: str = "true") -> str:
    """A table of the jobs at a cut that has a position. `state` is null where there is none."""
    step = _step(cut)
    code = f"get_byte(codes, {step})"
    return f"""(
        SELECT number, element, last_position, last_at, began_at, submitted_at, owner, "group",
               account, project, queue, name, labels, source, {step} >= tried_from AS is_tried,
               CASE WHEN {step} >= sited_from THEN site END AS site, {code} & 15 = 15 AS is_blocked,
               ({_names(State)})[{code} >> 4] AS state, ({_names(Cause)})[{code} & 15] AS cause
        FROM jobledger.timeline
        WHERE (void_from IS NULL OR void_from > {int(cut.position or 0)}) AND {among}) job"""


def is_settled(cut: Cut) -> str:
    """Of a row here or in `attempts`: the cut keeps all of its job's events that it reflects."""
    by_time = "" if cut.as_of is None else f" AND last_at <= {int(cut.as_of)}"
    return f"(last_position <= {int(cut.position or 0)}{by_time})"


def is_in_play(cut: Cut) -> str:
    """Of a row here: at the cut or at its end, its job is free to be matched or a worker has it."""
    return f"""(source IS NULL AND (get_byte(codes, {_step(cut)}) IN ({_IN_PLAY})
                OR get_byte(codes, length(codes) - 1) IN ({_IN_PLAY})))"""


def moved_since(cut: Cut, among: str = "true") -> str:
    """Those of `jobs_at` that had begun and are not settled. An index says where they lie."""
    by_time = "" if cut.as_of is None else f" AND times[1] <= {int(cut.as_of)}"
    begun = f"positions[1] <= {int(cut.position or 0)}{by_time}"
    return jobs_at(cut, f"{begun} AND NOT {is_settled(cut)} AND {among}")


def constant(numbers: Iterable[int]) -> str:
    """An array, for `width_bucket` to search."""
    return "('{{{}}}'::bigint[])".format(",".join(str(int(number)) for number in numbers))


def _names(members: Iterable[str]) -> str:
    return "ARRAY[{}]".format(", ".join(f"'{member}'" for member in members))


def count(database: Database, wanted: JobFilter, cut: Cut) -> dict[State, int]:
    return listing.by_state(database, jobs_at(cut), *listing.matching(wanted))


def page(
    database: Database, wanted: JobFilter, cut: Cut, after: tuple[int, int] | None, limit: int
) -> list[str]:
    where, values = listing.matching(wanted)
    query = f"""SELECT number, element FROM {jobs_at(cut)} WHERE {where} AND state IS NOT NULL
                AND (number, element) > (%s, %s) ORDER BY number, element LIMIT {int(limit)}"""
    return [job_id(*key) for key in database.rows(query, [*values, *(after or (0, WHOLE))])]


def newest(database: Database, wanted: JobFilter, cut: Cut, limit: int) -> list[str]:
    """The ids of the latest jobs and arrays, newest first."""
    where, values = listing.matching(wanted)
    query = listing.latest_numbers(jobs_at(cut), f"{where} AND state IS NOT NULL", values, limit)
    return [str(number) for (number,) in database.rows(*query)]


def extent(database: Database) -> tuple[int, int] | None:
    """The first and last time at which any job was ever believed to have done anything."""
    rows = database.rows(
        "SELECT min(least(began_at, times[1])), max(last_at) FROM jobledger.timeline"
    )
    return rows[0] if rows and rows[0][0] is not None else None
