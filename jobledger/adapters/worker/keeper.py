"""Keeping as many pilots at a site's scheduler as its waiting jobs need."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from msgspec import Struct

from jobledger.adapters.executors.batch import settings
from jobledger.adapters.executors.batch.scheduler import Full
from jobledger.adapters.executors.batch.shell import Outage
from jobledger.adapters.histories.report import Ending
from jobledger.adapters.worker.access import Access, for_pilots
from jobledger.adapters.worker.hangar import Hangar
from jobledger.domain.errors import JobledgerError, Refused, Unreachable
from jobledger.domain.quantities import format_duration
from jobledger.domain.site import pilots
from jobledger.domain.site.state import Site
from jobledger.engine.port import Port

#: Seconds between looks at the backlog. The scheduler is asked as seldom as the site says.
_EVERY = 1.0
_LONGEST_PAUSE = 1800
#: One that runs for this long without joining never will.
_PATIENCE = 600

logger = logging.getLogger("jobledger.worker")


class _Pilot(Struct):
    #: None until it is known that the scheduler took it.
    id: str | None
    #: When it was last known to exist.
    seen_at: float
    #: One that an earlier worker left may have done its work and gone.
    is_inherited: bool = False
    started_at: float | None = None
    has_joined: bool = False
    is_cancelled: bool = False
    misses: int = 0


class Keeper:
    """Its own thread waits for the scheduler, so the worker's reports never do."""

    def __init__(self, port: Port, ledger: str, site: Site, access: Callable[[], Access]) -> None:
        self._port, self._ledger, self._access = port, ledger, access
        #: As the worker last heard of it.
        self.site = site
        self._hangar: Hangar | None = None
        self._pilots: dict[str, _Pilot] = {}
        self._failures = 0
        self._not_before = self._polled_at = 0.0
        self._complaint: str | None = None

    def has_work(self, port: Port) -> bool:
        """Whether jobs wait for pilots, or are in their hands."""
        if not (_kept(self.site).most or self._pilots):
            return False
        try:
            backlog = port.backlog(self.site.name)
        except Unreachable:
            return True
        return bool(backlog.wanted or backlog.is_busy)

    def run(self, done: threading.Event) -> None:
        with closing(self._port):
            while True:
                is_last = done.is_set()
                if _kept(self.site).most or self._pilots:
                    self._try(is_last)
                if is_last:
                    break
                done.wait(_EVERY)
        if self._hangar is not None:
            self._hangar.close()

    def _try(self, is_last: bool) -> None:
        try:
            self._step(is_last)
        except Unreachable:
            return
        except (Outage, Full, JobledgerError, OSError) as error:
            if str(error) != self._complaint:
                logger.warning("cannot keep pilots for now: %s", error)
            self._complaint = str(error)
            pause = self._hangar.settings.poll if self._hangar else 10
            self._not_before = max(self._not_before, time.monotonic() + pause)

    def _step(self, is_last: bool) -> None:
        backlog, now = self._port.backlog(self.site.name), time.monotonic()
        if (self._complaint and now < self._not_before) or (is_last and not self._pilots):
            return
        hangar, kept = self._open(backlog.site), _kept(backlog.site)
        for pilot in self._pilots.values():
            if pilot.id in backlog.pilots and not pilot.has_joined:
                pilot.has_joined, self._failures, self._not_before = True, 0, 0
        if self._pilots and now - self._polled_at >= hangar.settings.poll:
            self._polled_at = now
            self._poll(hangar, now)

        present = {name: each for name, each in self._pilots.items() if not each.is_cancelled}
        coming = [pilot for pilot in present.values() if not pilot.has_joined]
        at_work = len({*backlog.pilots, *(p.id for p in present.values() if p.has_joined)})
        wanted = max(min(backlog.wanted, kept.most - at_work), 0)
        if surplus := max(len(coming) - wanted, 0):
            queued = [pilot for pilot in reversed(coming) if pilot.id and not pilot.started_at]
            self._cancel(hangar, queued[:surplus])
        elif now >= self._not_before and not is_last:
            # After a failure, one at a time shows whether pilots work again.
            missing = (min(wanted, 1) if self._failures else wanted) - len(coming)
            for _ in range(min(missing, hangar.settings.submit_rate)):
                if not self._launch(hangar, kept):
                    break
        self._complaint = None

    def _open(self, site: Site) -> Hangar:
        """Pilots that an earlier worker left are taken over."""
        if self._hangar is not None and self._hangar.settings != settings.read(site.description):
            self._hangar.close()
            self._hangar = None
        if self._hangar is None:
            self._hangar, left = Hangar.open(site, self._ledger)
            for name, id in left.items():
                self._pilots.setdefault(name, _Pilot(id, time.monotonic(), is_inherited=True))
        return self._hangar

    def _launch(self, hangar: Hangar, kept: pilots.Pilots) -> bool:
        access, name = for_pilots(kept, self._access, self._port), hangar.new_name()
        # It is remembered first: if the answer is lost, it is looked for by its name.
        pilot = self._pilots[name] = _Pilot(None, time.monotonic())
        try:
            pilot.id = hangar.launch(name, kept, access)
        except (Refused, Full) as error:
            del self._pilots[name]
            hangar.forget([name])
            if isinstance(error, Full):
                raise
            self._back_off(hangar, f"the scheduler refused a pilot: {error}")
            return False
        hangar.remember(name, pilot.id)
        return True

    def _cancel(self, hangar: Hangar, unwanted: list[_Pilot]) -> None:
        if unwanted:
            hangar.scheduler.cancel([str(pilot.id) for pilot in unwanted])
        for pilot in unwanted:
            pilot.is_cancelled = True

    def _poll(self, hangar: Hangar, now: float) -> None:
        for name, pilot in self._pilots.items():
            if pilot.id is None and (found := hangar.scheduler.find(name)):
                hangar.remember(name, found)
                pilot.id = found
        seen = hangar.scheduler.poll([p.id for p in self._pilots.values() if p.id])
        gone, dead, stuck = [], [], []
        for name, pilot in self._pilots.items():
            said = seen.get(pilot.id or "")
            # The scheduler may have given a long-gone pilot's id to another job.
            state = said.state if said and said.name == name else None
            pilot.misses = pilot.misses + 1 if state is None else 0
            if isinstance(state, str):
                pilot.is_inherited, pilot.seen_at = False, now
                pilot.started_at = (pilot.started_at or now) if state == "running" else None
                if now - (pilot.started_at or now) > _PATIENCE and not pilot.has_joined:
                    stuck += [name] * (not pilot.is_cancelled)
            elif state or (
                pilot.misses > 1 and (pilot.id or now - pilot.seen_at > hangar.settings.timeout)
            ):
                gone.append(name)
                has_worked = isinstance(state, Ending) and state.kind == "succeeded"
                if not (has_worked or pilot.has_joined or pilot.is_cancelled or pilot.is_inherited):
                    dead.append(name)
        self._cancel(hangar, [self._pilots[name] for name in stuck])
        for name in (dead + stuck)[:1]:
            words = hangar.last_words(name) or "it printed nothing"
            self._back_off(hangar, f"pilot {self._pilots[name].id or name} never joined: {words}")
        if gone:
            hangar.forget(gone)
        for name in gone:
            del self._pilots[name]

    def _back_off(self, hangar: Hangar, reason: str) -> None:
        self._failures += 1
        pause = min(hangar.settings.poll * 2 ** min(self._failures, 20), _LONGEST_PAUSE)
        self._not_before = time.monotonic() + pause
        logger.warning(
            "%s. The next is tried in %s; see `jobledger site check %s`",
            reason.rstrip("."), format_duration(pause), self.site.name,
        )  # fmt: skip


def _kept(site: Site) -> pilots.Pilots:
    return pilots.of(site.executor, site.description.options)


@contextmanager
def keeping(keeper: Keeper) -> Iterator[Keeper]:
    """Pilots outlive it. Those still queued are cancelled only if no job waits for them."""
    done = threading.Event()
    thread = threading.Thread(target=keeper.run, args=[done], name="jobledger-pilots", daemon=True)
    thread.start()
    try:
        yield keeper
    finally:
        done.set()
        thread.join()
