"""Runners that are kept between jobs, since starting one takes far longer than a short job."""

import os
import subprocess
import sys
from itertools import count

from jobledger.adapters.executors.local import processes, scratch
from jobledger.adapters.executors.local.runner_process import Profile, RunnerProcess


class Pool:
    def __init__(self, directory: str, token: str, size: int) -> None:
        self._directory, self._token, self._size = directory, token, size
        self._idle: list[RunnerProcess] = []
        self._numbers = count(1)
        # If the worker is killed, its end of the pipe closes, and the guardian ends its jobs and
        # removes their directories.
        self._guardian = subprocess.Popen(
            ["/bin/sh", "-c", 'read done || { "$1" -I "$2" "$3"; exec "$1" -I "$4" "$5"; }',
             "guardian", sys.executable, processes.__file__, f"{token}/",
             scratch.__file__, directory],
            stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
            env={k: v for k, v in os.environ.items() if k == "LD_LIBRARY_PATH"},
            cwd="/", start_new_session=True,
        )  # fmt: skip

    def take(self, profile: Profile) -> RunnerProcess:
        for runner in reversed(self._idle):
            if runner.profile == profile:
                self._idle.remove(runner)
                if runner.exit_code() is None:
                    return runner
                runner.close()
        number = next(self._numbers)
        return RunnerProcess(profile, f"{self._directory}/{number}", f"{self._token}/{number}/")

    def put_back(self, runner: RunnerProcess) -> None:
        self._idle.append(runner)
        if len(self._idle) > self._size:
            self._idle.pop(0).close(may_have_orphans=False)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close(may_have_orphans=False)
        self._guardian.communicate(b"\n")
