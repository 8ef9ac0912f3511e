"""A watch: polls that are delivered as one import, which lasts as long as the watch does."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from jobledger.adapters.executors.batch import settings
from jobledger.adapters.executors.batch.shell import Outage, Shell
from jobledger.adapters.histories.history import Detected, Item, Rejected
from jobledger.adapters.watching.pbs import PbsSource
from jobledger.adapters.watching.slurm import SlurmSource
from jobledger.adapters.watching.source import Source, answer
from jobledger.adapters.watching.unfinished import STANDING, Unfinished
from jobledger.domain import imports
from jobledger.domain.errors import BadInput, Refused, Unreachable
from jobledger.domain.event import PRESENT, Fact
from jobledger.domain.imports import ImportFinished, ImportStarted
from jobledger.domain.job import observed
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.records import Record
from jobledger.domain.job.state import HELD, RUNNING, WAITING, Job
from jobledger.domain.quantities import SECOND, format_duration
from jobledger.domain.site import decisions
from jobledger.domain.site.description import Description
from jobledger.domain.site.events import Dialect, Node
from jobledger.domain.site.pilots import SCHEDULERS
from jobledger.domain.site.state import LOCAL
from jobledger.engine.imports.port import Delivery
from jobledger.engine.port import Port

_BATCH = 2500
#: Accounting lags, so each question reaches this far back into the last one's time.
_OVERLAP = 300 * SECOND
#: How far back a watch looks as it begins: on a site that is new to it, and at most.
_FIRST_LOOK, _LONGEST_LOOK = 3600 * SECOND, 7 * 86400 * SECOND
#: These follow from the jobs, and would be news in every poll.
_IN_SERVICE = re.compile(r"(idle|mixed|allocated|completing|planned|free|job-[a-z]+|busy)[-+~#%]?")


class Poll(Struct):
    #: Those that the scheduler listed.
    jobs: int = 0
    nodes: int = 0
    events: int = 0
    #: Jobs that could not be read.
    rejected: int = 0


class Watcher:
    def __init__(
        self,
        port: Port,
        name: str,
        scheduler: str | None,
        options: Mapping[str, str],
        on_problem: Callable[[str], None],
    ) -> None:
        decisions.check_name(name)
        site = next((each for each in port.sites() if each.name == name), None)
        # A ledger that is still empty will have `local` as soon as anything is written.
        said = site.description if site else Description("local" if name == LOCAL else None)
        decisions.check_observable(name, said.executor)
        if scheduler not in ((None, said.executor) if said.executor else (None, *SCHEDULERS)):
            known = said.executor or " or ".join(SCHEDULERS)
            raise BadInput(f"site {name} can be watched as {known}, and not as {scheduler}")
        self._settings = settings.read(replace(said, options={**said.options, **options}))
        self._port, self._site, self._on_problem = port, name, on_problem
        self._scheduler, self._runs_jobs = scheduler or said.executor, said.executor is not None
        self._id, self._lines = imports.IMPORT_PREFIX + os.urandom(4).hex(), count(2)
        self._source: Source | None = None
        self._unfinished: Unfinished | None = None
        self._dialect: Dialect | None = None
        #: The time up to which the history has been read.
        self._since = 0
        self._period: tuple[int, int] | None = None
        #: What the last poll said, less the times and counters that change by themselves.
        self._said: set[object] = set()
        #: Kept while the ledger is away, for the scheduler may have forgotten them by then.
        self._unsent: list[Record] = []
        self._has_begun = False
        self._records = self._rejected = 0
        self._problems: set[str] = set()
        self._old_problems: set[str] = set()

    def run(
        self, interval: float | None, stop: threading.Event, on_poll: Callable[[Poll], None]
    ) -> Poll:
        """With no interval, once. Gives the last poll, with the events of all."""
        last, events = Poll(), 0
        with closing(Shell(self._settings)) as shell:
            try:
                while True:
                    began, self._old_problems, self._problems = (
                        time.monotonic(),
                        self._problems,
                        set(),
                    )
                    try:
                        last = self._poll(shell)
                    except Outage as outage:
                        if interval is None:
                            raise Refused(f"site {self._site} gave no answer: {outage}") from None
                        self._complain(f"no answer, so nothing has changed: {outage}")
                    except Unreachable as error:
                        if interval is None:
                            raise
                        self._complain(f"{error}; trying again")
                    else:
                        events += last.events
                        on_poll(last)
                    if interval is None or stop.wait(max(began + interval - time.monotonic(), 0)):
                        return replace(last, events=events)
            finally:
                with suppress(Unreachable):
                    self._finish()

    def _poll(self, shell: Shell) -> Poll:
        source = self._source = self._source or self._choose(shell)
        # Read first, so that a job which is listed as waiting or running was so at that time.
        now = _clock(shell)
        unfinished = self._unfinished = self._unfinished or self._recall(now)
        poll, listing = Poll(), source.queue()
        listed = self._sort(listing.items, poll)
        for record in listed:
            if record.facts and isinstance((last := record.facts[-1]).data, STANDING):
                record.facts[-1] = Fact(max(last.occurred_at, now), last.data)
        ended = self._ended(source, unfinished, {r.native_id for r in listed}, now, poll)
        inferred = unfinished.note(listed, ended, listing.resubmitted, now)
        nodes = self._nodes(source)

        said = [(_gist(record), record) for record in (*ended, *listed)]
        self._unsent += [*inferred, *(r for gist, r in said if r.facts and gist not in self._said)]
        # Two states of one second have no order, so a change this soon is told again later.
        is_tie = self._period is not None and self._period[1] == now
        self._said = {gist for gist, _ in said if not is_tie or gist in self._said}
        self._period = (self._period[0] if self._period else now), now
        poll.jobs, poll.nodes = len(listed), len(nodes)
        # By its id alone, a job may yet turn out to be one of our own.
        bare = [Record(0, record.native_id, []) for record in listed if self._runs_jobs]
        poll.events = self._send(nodes, bare)
        return poll

    def _choose(self, shell: Shell) -> Source:
        found = shell.script("command -v squeue qstat; true").decode(errors="replace").split()
        has = {"slurm" if path.endswith("squeue") else "pbs" for path in found}
        # Slurm comes with a `qstat` of its own.
        kind = self._scheduler or max(has, default=None)
        if kind not in has:
            missing = {"slurm": "no squeue", "pbs": "no qstat"}.get(str(kind), "no squeue or qstat")
            raise Refused(
                f"{self._settings.ssh or 'this machine'} has {missing}: watch from the login "
                "node, or give --option ssh=HOST, or --option bin=DIR if it is not on the PATH"
            )
        return SlurmSource(shell) if kind == "slurm" else PbsSource(shell, self._settings)

    def _recall(self, now: int) -> Unfinished:
        """What the ledger knows already, from an earlier watch or an import."""
        port = self._port
        if (ahead := now - port.now()) > imports.CLOCK_SKEW:
            raise Refused(
                f"the cluster's clock is {format_duration(ahead / SECOND)} ahead of the ledger's: "
                "set one of them right"
            )
        wanted = JobFilter(site=(self._site,), observed=True)
        newest = [each.job.changed_at for each in port.newest(wanted, 1)]
        self._since = min(now, *newest) if newest else now - _FIRST_LOOK
        open_jobs = self._pages(replace(wanted, state=(WAITING, HELD, RUNNING)))
        return Unfinished(open_jobs, self._story, self._settings.lost_after)

    def _pages(self, wanted: JobFilter) -> Iterator[Job]:
        after = None
        while page := self._port.page(wanted, after):
            yield from page
            after = page[-1].id

    def _story(self, id: str) -> list[Fact]:
        return imports.standing(step.event.fact for step in self._port.steps(id, PRESENT))

    def _ended(
        self, source: Source, unfinished: Unfinished, listed: set[str], now: int, poll: Poll
    ) -> list[Record]:
        since = min(self._since, unfinished.missing_since(listed) or now) - _OVERLAP
        try:
            items = source.ended(max(since, now - _LONGEST_LOOK) // SECOND)
        except Outage as outage:
            self._complain(f"the history of ended jobs cannot be read for now: {outage}")
            return []
        self._since = now
        records = self._sort(items or [], poll)
        return [r for r in records if r.facts and not isinstance(r.facts[-1].data, STANDING)]

    def _nodes(self, source: Source) -> list[Node]:
        try:
            nodes = source.nodes()
        except Outage as outage:
            self._complain(f"the nodes cannot be listed for now: {outage}")
            return []
        return [
            replace(n, state="up") if _IN_SERVICE.fullmatch(n.state or "") else n for n in nodes
        ]

    def _sort(self, items: list[Item], poll: Poll) -> list[Record]:
        for item in items:
            if isinstance(item, Detected):
                self._dialect = item.dialect
            elif isinstance(item, Rejected):
                poll.rejected += 1
                self._rejected += self._complain(f"a job cannot be read: {item.message}")
        return [item for item in items if isinstance(item, Record)]

    def _send(self, nodes: list[Node], bare: list[Record]) -> int:
        events = 0
        while True:
            records = [
                # Each event's source is unique, so that it can be taken back alone.
                Record(next(self._lines), r.native_id, [replace(fact) for fact in r.facts])
                for r in self._unsent[:_BATCH]
            ]
            room = _BATCH - len(records)
            delivery = Delivery(
                self._id, self._origin(), records + bare[:room], nodes, self._dialect, None, True
            )
            stored = self._port.imports.deliver(delivery)
            self._has_begun |= stored.has_begun
            self._records += len(records)
            events, nodes, bare = events + stored.events, [], bare[room:]
            del self._unsent[:_BATCH]
            if not (self._unsent or bare):
                return events

    def _finish(self) -> None:
        if self._has_begun and self._period:
            finished = ImportFinished(self._records, self._rejected, (self._period,))
            self._port.imports.deliver(Delivery(self._id, self._origin(), [], finished=finished))

    def _origin(self) -> ImportStarted:
        assert self._source is not None
        return ImportStarted(self._site, "watch", self._source.format)

    def _complain(self, problem: str) -> bool:
        """Once, for as long as it lasts. True if it is new."""
        is_new = problem not in self._problems and problem not in self._old_problems
        self._problems.add(problem)
        if is_new:
            self._on_problem(problem)
        return is_new


def _clock(shell: Shell) -> int:
    text = answer(shell.run(["date", "+%s"]), "date").text.strip()
    if not text.isdecimal():
        raise Outage(f"date printed {text[:40]!r}")
    return int(text) * SECOND


def _gist(record: Record) -> object:
    return record.native_id, *(
        (type(fact.data), observed.sighting(fact))
        if isinstance(fact.data, STANDING)
        else observed.identity(fact)
        for fact in record.facts
    )
