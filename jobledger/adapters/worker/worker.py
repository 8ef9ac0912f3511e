"""A worker, from joining the ledger to leaving it."""

import logging
import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial

from msgspec.structs import replace

from jobledger.adapters.executors.contract import Executor, Workplace
from jobledger.adapters.executors.installed import hands_over, is_installed, is_remote, load
from jobledger.adapters.executors.local import machine
from jobledger.adapters.steps.executor import stepping
from jobledger.adapters.worker import directory, secrets
from jobledger.adapters.worker.access import Access
from jobledger.adapters.worker.following import following
from jobledger.adapters.worker.pilot import PilotExecutor, Tenure
from jobledger.adapters.worker.shift import Clock, Shift
from jobledger.adapters.worker.stopping import Stopping
from jobledger.domain.capacity import Resources
from jobledger.domain.errors import BadInput, Forbidden, Unreachable
from jobledger.domain.quantities import SECOND
from jobledger.domain.site.pilots import SCHEDULERS
from jobledger.domain.site.state import Site
from jobledger.domain.worker import WorkerJoined
from jobledger.engine.messages import HEARTBEAT
from jobledger.engine.port import Port

#: What a remote site is taken to have, of whatever it sets no bound on.
_PLENTY = Resources(1000, 16 << 40, 1000)

#: These executors keep steps' directories in places of their own, which they sweep.
_SWEEP_THEMSELVES = (*SCHEDULERS, "kubernetes", "sagemaker")

logger = logging.getLogger("jobledger.worker")


def offer(
    slots: int | None, memory: int | None, gpus: int | None, site: Site | None = None
) -> Resources:
    """All that the machine has, or a remote site, unless the worker is told otherwise."""
    if slots is not None and slots < 1:
        raise BadInput(f"a worker needs at least one slot, not {slots}")
    if site is not None and is_remote(str(site.executor)):
        said = site.description
        return Resources(
            slots or said.cpus or _PLENTY.cpus,
            memory or said.memory or _PLENTY.memory,
            next(each for each in (gpus, said.gpus, _PLENTY.gpus) if each is not None),
        )
    has = machine.capacity()
    if gpus is not None and not 0 <= gpus <= has.gpus:
        raise BadInput(f"this machine has {has.gpus} GPUs: name others in CUDA_VISIBLE_DEVICES")
    return Resources(slots or has.cpus, memory or has.memory, has.gpus if gpus is None else gpus)


class Worker:
    """Made by `Ledger.worker`. It has a connection of its own, so it can run in a thread."""

    def __init__(
        self,
        port: Port,
        home: str,
        user: str,
        site: str,
        capacity: Resources,
        only: tuple[int, ...] | None,
        grace: float,
        node: str | None = None,
        experiment: int | None = None,
        pipeline: int | None = None,
        *,
        access: Callable[[], Access] = dict,
        tenure: Tenure | None = None,
    ) -> None:
        """`access` is its way to the ledger, for its pilots. With a `tenure`, it is a pilot."""
        self._port, self._home, self._access, self._tenure = port, home, access, tenure
        host, only = node or os.uname().nodename, only if experiment is pipeline is None else ()
        self._joined = WorkerJoined(
            site, user, host, os.getpid(), capacity, only, experiment, pipeline=pipeline
        )
        self._stopping = Stopping(grace)
        self.capacity = capacity
        #: Its name in the ledger, once it has joined.
        self.id: str | None = None
        #: The attempts that it has ended: `succeeded`, or by cause.
        self.ended: Counter[str] = Counter()

    def stop(self) -> None:
        """Claim no more, and settle what runs. Called again, it stops running jobs at once."""
        self._stopping.ask()

    def run(self, until_idle: bool = False, on_join: Callable[[], None] | None = None) -> None:
        """Work until stopped. In the main thread, SIGTERM and Ctrl-C act as `stop`."""
        with closing(self._port), self._stopping.on_signals():
            has_expired = self._shift(until_idle, on_join)
            while has_expired and not self._stopping.is_asked:
                logger.warning(
                    "%s was silent for too long and lost its lease; joining again", self.id
                )
                has_expired = self._shift_again(until_idle)
        if self._stopping.signal == signal.SIGINT:
            raise KeyboardInterrupt

    def _shift_again(self, until_idle: bool) -> bool:
        """What cost it its lease may not be over yet. A pilot does not wait: another will come."""
        joined, complaint = threading.Event(), None
        while not self._stopping.is_asked:
            try:
                return self._shift(until_idle, joined.set)
            except (Unreachable, OSError) as error:
                if joined.is_set() or self._tenure:
                    raise
                if type(error) is not complaint:
                    logger.warning("cannot join yet: %s; trying again", error)
                complaint = type(error)
                time.sleep(HEARTBEAT)
        return False

    def _shift(self, until_idle: bool, on_join: Callable[[], None] | None) -> bool:
        """True if it ended because the lease expired."""
        port, joined = self._port, self._joined
        if tenure := self._tenure:
            leaves_at = port.now() + round((tenure.until - time.monotonic()) * SECOND)
            joined = replace(joined, pilot=tenure.native_id, leaves_at=leaves_at)
        elif any(s.name == joined.site and hands_over(str(s.executor)) for s in port.sites()):
            joined = replace(joined, hands_over=True)
        member = port.join(joined)
        self.id, token = member.worker, directory.token(member.ledger, member.worker)
        reason = "it failed"
        try:
            with ExitStack() as stack:
                place = stack.enter_context(directory.occupy(self._home, token))
                for dead in directory.dead_workers(self._home, member.ledger):
                    # One that had another token is left for its lease to lapse.
                    with suppress(Forbidden):
                        port.leave(dead, "its process is gone")
                clock = Clock(member.now)
                secret = partial(secrets.resolve, self._home)
                workplace = Workplace(
                    token, place, joined.capacity, joined.user, secret, clock.at, port.another,
                    member.ledger, member.site,
                )  # fmt: skip
                executor = self._executor(workplace)
                is_far = not self._tenure and is_remote(str(member.site.executor))
                steps = stack.enter_context(closing(stepping(executor, workplace, is_far)))
                if is_far and member.site.executor not in _SWEEP_THEMSELVES:
                    from jobledger.adapters.steps.sweeping import sweeping

                    stack.enter_context(sweeping(workplace))
                watch = stack.enter_context(closing(port.watch(True, member.worker)))
                if on_join is not None:
                    on_join()
                keeper = None
                if joined.hands_over and joined.only is None:
                    from jobledger.adapters.worker.keeper import Keeper, keeping

                    keeper = Keeper(port.another(), member.ledger, member.site, self._access)
                    stack.enter_context(keeping(keeper))
                disk = directory.Disk(place)
                shift = Shift(port, member, steps, clock, self._stopping, self.ended, keeper, disk)
                if joined.only is None and not (port.is_remote or tenure):
                    stack.enter_context(following(port.another(), lambda: shift.reports))
                shift.work(watch, until_idle)
                reason = "it was stopped" if self._stopping.is_asked else "it ran out of work"
                if isinstance(executor, PilotExecutor):
                    reason = executor.farewell or reason
                return shift.has_expired
        finally:
            try:
                port.leave(member.worker, reason)
            except Unreachable as error:
                logger.warning("could not leave the ledger, so the lease will lapse: %s", error)

    def _executor(self, workplace: Workplace) -> Executor:
        site = workplace.site
        if self._tenure:
            return PilotExecutor(workplace, self._tenure, self._stopping)
        if not is_installed(str(site.executor)):
            logger.warning(
                "site %s has no %s executor here, so its jobs run on this machine",
                site.name,
                site.executor,
            )
        return load(str(site.executor))(workplace)
