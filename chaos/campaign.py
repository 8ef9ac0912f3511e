"""One run: work and faults in step, then calm until the work is done, then the evidence."""

import asyncio
import sys
import time
from itertools import islice

import psycopg

from chaos import faults
from chaos.checker import evidence
from chaos.rig import isolation, postgres
from chaos.rig.stage import Stage
from chaos.settings import Settings
from chaos.work import pace, rules
from chaos.work.journal import Journal

_ENDED = """SELECT count(ended_at) FROM jobledger.jobs WHERE source IS NULL"""
_OPEN = """SELECT (SELECT count(*) FROM jobledger.jobs WHERE source IS NULL AND ended_at IS NULL)
                + (SELECT count(*) FROM jobledger.pipelines WHERE state = 'running')
                + (SELECT count(*) FROM jobledger.experiments WHERE state = 'running')"""
#: A stamp keeps a new file for a day, and would hide whatever else a cleaning gets wrong. No submit
#: names a sandbox a second time, so its stamp has done its work once a job has it.
_A_DAY_PASSES = """WITH aged AS (UPDATE jobledger.blobs SET wanted_at = NULL WHERE ctid = ANY(ARRAY(
    SELECT blobs.ctid FROM jobledger.sandboxes JOIN jobledger.blobs USING (digest)
    WHERE assigned AND wanted_at IS NOT NULL FOR UPDATE OF blobs SKIP LOCKED))) SELECT true"""
_JOINED = "SELECT count(*) FROM jobledger.leases"
#: Seconds' worth of jobs that may be submitted and not ended.
_BACKLOG = 10
#: More faults than this at once would leave nothing at work for them to strike.
_AT_ONCE = 8
_TICK = 0.02
#: Seconds in which no job ends, after which the work is given up.
_STUCK = 120


class Campaign:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._stage = settings, Stage(settings)
        self._ended, self._moved_at = 0, time.monotonic()
        self._struck = 0

    async def run(self) -> None:
        """PostgreSQL is left running, for the checker."""
        stage = self._stage
        pace.allow(stage.directory, 0)
        await stage.start()
        while (await stage.postgres.ask(_JOINED) or 0) < len(stage.workers):
            if not self._is_moving():
                sys.exit(f"the workers did not join: see {stage.directory}/logs")
            await asyncio.sleep(0.1)
        self._moved_at = time.monotonic()
        watching = asyncio.create_task(self._watch())
        await self._storm()
        await self._calm()
        watching.cancel()
        await stage.stop()
        await self._gather()

    async def close(self) -> None:
        await self._stage.close()

    def _is_moving(self, patience: float = _STUCK) -> bool:
        return time.monotonic() - self._moved_at < patience

    async def _watch(self) -> None:
        began = told_at = time.monotonic()
        while True:
            await asyncio.sleep(0.5)
            await self._stage.postgres.ask(_A_DAY_PASSES)
            ended, now = await self._stage.postgres.ask(_ENDED), time.monotonic()
            if ended is not None and ended != self._ended:
                self._ended, self._moved_at = ended, now
            if now - told_at >= 30:
                told_at, counts = now, f"{self._ended:,} jobs ended, {self._struck:,} faults"
                print(f"{now - began:4.0f} s: {counts}", file=sys.stderr)

    async def _storm(self) -> None:
        """Faults are spread over the jobs, and not over time, so a slow machine sees the same."""
        settings, striking = self._settings, set[asyncio.Task[None]]()
        deck = islice(faults.drawn(self._stage, settings.seed, settings.only), settings.faults)
        allowed, then = 0.0, time.monotonic()
        while (allowed < settings.jobs or self._struck < settings.faults or striking) and (
            self._is_moving()
        ):
            await asyncio.sleep(_TICK)
            for task in [task for task in striking if task.done()]:
                striking.remove(task)
                task.result()
            is_due = self._struck < settings.faults * min(allowed / settings.jobs, 1)
            if is_due and len(striking) < _AT_ONCE:
                self._struck += 1
                striking.add(asyncio.create_task(next(deck).strike(self._is_moving)))
            now = time.monotonic()
            if allowed < self._ended + _BACKLOG * settings.rate:
                allowed += (now - then) * settings.rate
            then = now
            # Past the last job, clients go on for as long as a fault still needs them at work.
            pace.allow(self._stage.directory, allowed / settings.jobs)
        if striking:
            await asyncio.wait(striking)
        pace.allow(self._stage.directory, allowed / settings.jobs, is_last=True)

    async def _calm(self) -> None:
        stage = self._stage
        await stage.postgres.ready()
        while not all(client.service.is_done for client in stage.clients) and self._is_moving():
            await asyncio.sleep(0.1)
        await asyncio.to_thread(rules.release_all, postgres.url())
        self._moved_at, patience = time.monotonic(), self._settings.patience
        while await stage.postgres.ask(_OPEN) != 0 and self._is_moving(patience):
            await asyncio.sleep(0.2)

    async def _gather(self) -> None:
        stage, pid = self._stage, self._stage.postgres.pid
        assert pid is not None
        # What a killed worker left is ended by another process, which needs a moment.
        deadline = time.monotonic() + min(self._settings.patience / 3, 10)
        while (left := isolation.strangers(but=pid)) and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        status, said = await stage.verify()
        Journal(stage.directory / "end.jsonl").write(processes=left, verify=status, said=said)
        with psycopg.connect(postgres.url()) as connection:
            evidence.copy_log(connection, stage.directory)
