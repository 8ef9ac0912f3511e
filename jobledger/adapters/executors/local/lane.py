"""A share of the machine, and the attempts that run in it one after another."""

import signal
import time
from collections import deque
from collections.abc import Iterator

from jobledger.adapters.executors.local import processes, wire
from jobledger.adapters.executors.local.attempt import Attempt
from jobledger.adapters.executors.local.pool import Pool
from jobledger.adapters.executors.local.runner.command import ending
from jobledger.adapters.executors.local.runner_process import MOST_TASKS, RunnerProcess
from jobledger.domain.job.events import NO_OUTCOME, Cause
from jobledger.domain.job.state import Needs
from jobledger.domain.quantities import format_duration, format_size

_SECOND = 1_000_000_000


class Lane:
    def __init__(self, shape: int, needs: Needs, gpus: tuple[str, ...], pool: Pool) -> None:
        self.shape, self.needs, self.gpus = shape, needs, gpus
        self._pool = pool
        self.runner: RunnerProcess | None = None
        #: In the runner's hands, in order; only the first can be running.
        self.given: deque[Attempt] = deque()
        self.waiting: deque[Attempt] = deque()

    def __len__(self) -> int:
        return len(self.given) + len(self.waiting)

    @property
    def running(self) -> Attempt | None:
        return self.given[0] if self.given and self.given[0].began else None

    def feed(self) -> None:
        """Give the runner the next attempts, as far as they are ready and share its profile."""
        waiting = self.waiting
        profile = waiting[0].profile if waiting else None
        if profile is None or (self.given and self.given[0].verdict):
            return
        if self.runner is not None and self.runner.profile != profile and not self.given:
            self.release()
        if self.runner is None:
            self.runner = self._pool.take(profile)
        if self.runner.profile != profile:
            return
        tasks = []
        while waiting and waiting[0].profile is profile and len(self.given) < MOST_TASKS:
            self.given.append(attempt := waiting.popleft())
            assert attempt.task is not None
            tasks.append(attempt.task)
        self.runner.give(tasks)

    def take_back(self) -> None:
        """Afterwards the runner begins nothing more, so a signal cannot hit a later job."""
        for _ in range(self.runner.take_back() if self.runner else 0):
            self.waiting.appendleft(self.given.pop())

    def endings(self) -> Iterator[tuple[Attempt, wire.Ended]]:
        runner = self.runner
        if runner is None:
            return
        # Asked first, so that everything that a dead runner said is heard.
        code, is_spent = runner.exit_code(), False
        for message in runner.hear():
            if isinstance(message, wire.Began):
                self.given[0].began, self.given[0].runner_prefix = message, runner.prefix
                if trial := self.given[0].trial:
                    trial.begin(runner.prefix, message)
                continue
            attempt = self.given.popleft()
            # The runner may have been sent a signal itself, and may yet die of it.
            is_spent |= message.is_last or attempt.told_at is not None
            yield attempt, message
        if code is None and not is_spent:
            return
        self.take_back()
        self.runner = None
        runner.close()
        if code is None or (is_spent and not self.given):
            return
        # A runner that dies before it takes any ticket would be replaced for ever.
        if victims := self.given or self.waiting:
            attempt = victims.popleft()
            yield attempt, _death(attempt, runner, code)

    def watch(self, now: int) -> None:
        """Hold the running attempt to its limits."""
        runner = self.runner
        if runner is None or not self.given:
            return
        attempt = self.given[0]
        if attempt.began is None:
            return self._stop(attempt, runner, now) if attempt.verdict else None
        needs, age = attempt.order.needs, now - attempt.began.at
        if attempt.verdict is None and needs.walltime and age > needs.walltime * _SECOND:
            limit = format_duration(needs.walltime)
            attempt.verdict = Cause.WALLTIME, f"it ran past its walltime of {limit}"
        # Young jobs are sampled most often: they may not be there for long.
        interval = min(max(age // 4, _SECOND // 50), _SECOND // (5 if needs.memory else 1))
        if now - max(attempt.sampled_at, attempt.began.at) > interval:
            used = processes.memory(runner.job_processes()) - attempt.began.baseline
            attempt.sampled_at, attempt.peak_memory = now, max(attempt.peak_memory, used)
            if needs.memory and used > needs.memory and attempt.verdict is None:
                amounts = f"{format_size(used)} of memory, over its {format_size(needs.memory)}"
                attempt.verdict = Cause.MEMORY, f"it used {amounts}"
        if attempt.verdict is not None:
            self._stop(attempt, runner, now)

    def _stop(self, attempt: Attempt, runner: RunnerProcess, now: int) -> None:
        self.take_back()
        if len(self.given) != 1:
            return  # The runner has moved on, so this attempt is over already.
        if attempt.began is None:
            # Opening a named pipe, or a file on a mount that hangs, can take for ever.
            attempt.told_at = attempt.told_at or time.monotonic_ns()
            return runner.send([*runner.job_processes(), runner.pid], signal.SIGKILL)
        if not (pids := runner.job_processes()):
            return
        if attempt.told_at is None:
            attempt.told_at = time.monotonic_ns()
            runner.send(pids, signal.SIGTERM)
        is_urgent = attempt.verdict is not None and attempt.verdict[0] is Cause.MEMORY
        if is_urgent or now - attempt.told_at >= processes.GRACE * _SECOND:
            runner.send(pids, signal.SIGKILL)

    def release(self) -> None:
        if self.runner is not None and self.given:
            self.runner.close()
        elif self.runner is not None:
            self._pool.put_back(self.runner)
        self.runner = None


def _death(attempt: Attempt, runner: RunnerProcess, code: int) -> wire.Ended:
    now = time.monotonic_ns()
    if attempt.began is not None and runner.profile.import_paths is not None:
        # A function's runner is the job's own process.
        return wire.Ended(now, *ending(code), has_output=True)
    message = f"the process that runs jobs {ending(code)[2] or 'exited'}"
    if attempt.began is None:
        try:
            with open(wire.output_path(runner.prefix, 0, "stderr"), errors="replace") as file:
                message += "".join(f": {line.strip()[:500]}" for line in file.readlines()[-1:])
        except FileNotFoundError:
            pass
    return wire.Ended(now, NO_OUTCOME, Cause.NODE, message, has_output=True)
