"""A process that is started again when it dies, as systemd would do."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from chaos.rig.clock import Clock
from chaos.work.journal import Journal

#: A stopping worker gives its jobs their grace, and then tries for 10 s to report on them.
_STOP_WITHIN = 60


class Service:
    def __init__(
        self, name: str, command: Sequence[str], env: Mapping[str, str], directory: Path
    ) -> None:
        self.name, self._command, self._directory = name, command, directory
        self.clock = Clock(directory / "rig", name)
        self._env = {**env, **self.clock.env}
        self._log = directory / "logs" / f"{name}.log"
        self._journal = Journal(directory / "exits.jsonl")
        self._process: asyncio.subprocess.Process | None = None
        self._is_killed = self._is_stopping = False
        self.is_frozen = False

    def start(self) -> None:
        self._keeping = asyncio.create_task(self._keep())

    @property
    def pid(self) -> int | None:
        process = self._process
        is_up = process and process.returncode is None and not self._is_killed
        return process.pid if process and is_up else None

    @property
    def is_done(self) -> bool:
        return self._keeping.done()

    def send(self, number: int) -> None:
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
            self._is_killed = number in (signal.SIGKILL, signal.SIGQUIT)
            self.is_frozen = number == signal.SIGSTOP

    async def stop(self, number: int = signal.SIGTERM) -> None:
        """One that does not stop is left, for the checker to find."""
        self._is_stopping = True
        self.send(number)
        await asyncio.wait([self._keeping], timeout=_STOP_WITHIN)

    async def _keep(self) -> None:
        while not self._is_stopping:
            with self._log.open("ab") as log:
                start = log.tell()
                self._process = await asyncio.create_subprocess_exec(
                    *self._command, env=self._env, cwd=self._directory / "jobs",
                    stdin=asyncio.subprocess.DEVNULL, stdout=log, stderr=log,
                    start_new_session=True,
                )  # fmt: skip
            self._is_killed = self.is_frozen = False
            if self._is_stopping:
                self._process.terminate()
            status = await self._process.wait()
            said = self._log.read_bytes()[start:].decode(errors="replace").replace("\0", "")
            is_asked = self._is_killed or self._is_stopping
            self._journal.write(name=self.name, status=status, is_asked=is_asked, said=said)
            if not (status or is_asked):
                return
            await asyncio.sleep(0.05 if is_asked else 0.3)
