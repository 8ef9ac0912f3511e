"""The faults. Each finds its target at work, strikes, and later undoes what it must."""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from random import Random

import psutil

from chaos.rig.disk import Disk
from chaos.rig.proxy import Held, Moment
from chaos.rig.stage import Actor, Stage
from chaos.work.journal import Journal
from chaos.work.rules import LOST_AFTER, STALL_AFTER

#: How long a fault waits for its target to commit, before it looks for another.
_AIM = 1.0
_DAY = 86400


class Missed(Exception):
    """The target was down, or committed nothing. Such a try does not count as a fault."""


class Fault:
    def __init__(self, stage: Stage, kind: str, chance: Random) -> None:
        self._stage, self._kind, self._chance = stage, kind, chance

    async def strike(self, may_go_on: Callable[[], bool]) -> None:
        while may_go_on():
            with suppress(Missed):
                return await KINDS[self._kind][1](self)
            await asyncio.sleep(0.1)

    def _landed(self, target: str) -> None:
        journal = Journal(self._stage.directory / "faults.jsonl")
        journal.write(kind=self._kind, target=target, at=time.time_ns() // 1000)

    def _choose(self, role: str) -> Actor:
        stage = self._stage
        actors = {"worker": stage.workers, "client": stage.clients, "server": [stage.server]}
        actors["any"] = [*stage.workers, *stage.clients, stage.server]
        actor = self._chance.choice(actors[role])
        if actor.service.pid is None or actor.service.is_frozen:
            raise Missed
        return actor

    async def _catch(self, actor: Actor, moment: Moment | None = None) -> Held:
        held = await actor.proxy.catch(moment or self._chance.choice(("before", "after")), _AIM)
        if held is None:
            raise Missed
        return held

    async def _at_work(self, actor: Actor, strike: Callable[[], object]) -> None:
        """Strike with a commit in the air, or at some moment soon after one."""
        held = await self._catch(actor)
        if is_later := self._chance.random() < 0.5:
            held.release()
            await asyncio.sleep(self._chance.expovariate(30))
        try:
            strike()
        finally:
            if not is_later:
                held.release()

    async def _signal(self, actor: Actor, number: int) -> None:
        def strike() -> None:
            if actor.service.pid is None or actor.service.is_frozen:
                raise Missed
            actor.service.send(number)
            self._landed(actor.service.name)

        await self._at_work(actor, strike)

    async def kill(self, role: str) -> None:
        await self._signal(self._choose(role), signal.SIGKILL)

    async def freeze(self, role: str) -> None:
        """A moment, long enough to be stalled, or long enough to be given up."""
        actor = self._choose(role)
        await self._signal(actor, signal.SIGSTOP)
        longest = self._chance.choice((0.5, 0.5, STALL_AFTER + LOST_AFTER, 7))
        await asyncio.sleep(self._chance.uniform(longest / 2, longest))
        actor.service.send(signal.SIGCONT)

    async def cut(self, moment: Moment, is_late: bool = False) -> None:
        """A late commit reaches the server after its client has given it up, and tried again."""
        actor = self._choose("any")
        held = await self._catch(actor, moment)
        self._landed(actor.service.name)
        if not is_late:
            return held.cut()
        held.hang_up_on_client()
        await asyncio.sleep(self._chance.uniform(0.05, 0.6))
        held.release()

    async def crash(self, how: str) -> None:
        """Between a commit's answer and its client, where an answer that came too soon shows."""
        postgres, client = self._stage.postgres, self._choose("client")
        # They are looked for first, or the log would be written meanwhile.
        pid, children = postgres.pid, postgres.children()
        held = await self._catch(client, "after")
        try:
            if pid is None or postgres.pid != pid:
                raise Missed
            postgres.send(signal.SIGKILL if how == "all" else signal.SIGQUIT)
            for child in children if how == "all" else ():
                with suppress(psutil.Error):
                    child.kill()
            self._landed("postgres")
        finally:
            held.release()

    async def kill_backend(self) -> None:
        """PostgreSQL then ends all the others, and recovers."""

        def strike() -> None:
            try:
                children = self._stage.postgres.children()
                self._chance.choice([c for c in children if "127.0.0.1" in str(c.cmdline())]).kill()
            except (psutil.Error, IndexError):
                raise Missed from None
            self._landed("postgres")

        await self._at_work(self._choose("any"), strike)

    async def skew(self) -> None:
        """It stays so until the next time."""
        service = self._choose("any").service
        service.clock.skew(self._chance.choice((-1, 1)) * (400 * _DAY) ** self._chance.random())
        self._landed(service.name)

    async def skew_database(self) -> None:
        """Its clock is the ledger's, and jobs wait out a step back, so the steps are short."""
        clock = self._stage.postgres.clock
        clock.skew(self._chance.uniform(-1, 1) * (STALL_AFTER + LOST_AFTER + 1))
        self._landed("postgres")
        await asyncio.sleep(self._chance.uniform(0.5, 3))
        clock.skew(0)

    async def fill(self, which: str) -> None:
        disk: Disk = getattr(self._stage, f"{which}_disk")
        if disk.is_full:
            raise Missed
        with disk.full(of_names_too=self._chance.random() < 0.5):
            self._landed(which)
            for _ in range(self._chance.randrange(10, 40)):
                await asyncio.sleep(0.05)
                disk.top_up()


#: Each kind, with how many of a hundred faults are of it.
KINDS: dict[str, tuple[int, Callable[[Fault], Awaitable[None]]]] = {
    "kill-worker": (10, partial(Fault.kill, role="worker")),
    "kill-client": (7, partial(Fault.kill, role="client")),
    "kill-server": (3, partial(Fault.kill, role="server")),
    "freeze-worker": (8, partial(Fault.freeze, role="worker")),
    "freeze-client": (5, partial(Fault.freeze, role="client")),
    "freeze-server": (2, partial(Fault.freeze, role="server")),
    "crash-immediate": (3, partial(Fault.crash, how="immediate")),
    "crash-backend": (3, Fault.kill_backend),
    "crash-all": (2, partial(Fault.crash, how="all")),
    "cut-before-commit": (14, partial(Fault.cut, moment="before")),
    "cut-after-commit": (18, partial(Fault.cut, moment="after")),
    "cut-late-commit": (10, partial(Fault.cut, moment="before", is_late=True)),
    "skew-process": (7, Fault.skew),
    "skew-database": (2, Fault.skew_database),
    "fill-database": (2, partial(Fault.fill, which="database")),
    "fill-work": (4, partial(Fault.fill, which="work")),
}


def drawn(stage: Stage, seed: int, only: Sequence[str]) -> Iterator[Fault]:
    """Every kind once, so that a short run has them all, and then shuffled hundreds."""
    chance = Random(seed)
    kinds = [kind for kind in KINDS if kind.startswith(tuple(only) or "")]
    deck = list(kinds)
    while True:
        chance.shuffle(deck)
        yield from (Fault(stage, kind, Random(chance.random())) for kind in deck)
        deck = [kind for kind in kinds for _ in range(KINDS[kind][0])]
