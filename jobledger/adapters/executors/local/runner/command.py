"""Running a job that is a program."""

import errno
import os
import re
import resource
import signal
import time
from functools import cached_property

from msgspec.structs import replace

from jobledger.adapters.executors.local import processes, wire
from jobledger.adapters.executors.local.invocation import Invocation, Setting
from jobledger.adapters.executors.local.runner import children, launch
from jobledger.adapters.executors.local.runner.relay import Relay
from jobledger.adapters.executors.local.runner.spawning import spawn
from jobledger.adapters.executors.local.runner.streams import Streams
from jobledger.domain.job.events import Cause, Outcome
from jobledger.domain.job.ids import split_id

_NAMES_THE_ELEMENT = re.compile(
    r"%[0-9]*[ajJ]|\{id\}|\$\{?PBS_(ARRAYID|ARRAY_INDEX|JOBID)|\^array_index\^"
)


class Commands:
    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._marker = {processes.MARKER: os.environ[processes.MARKER]}
        self._own_peak = 0

    @cached_property
    def _relay(self) -> Relay:
        """Made on demand, since a runner of functions must leave SIGCHLD to them."""
        return Relay(self._streams.note_loss)

    def prepare(self, task: wire.Task) -> wire.Began:
        around = task.surroundings
        assert around is not None
        invocation = invocation_of(task, around)
        os.chdir(invocation.directory)
        stdout, stderr = self._streams.redirect(invocation, shared_streams(task))
        self._argv = invocation.argv
        if task.spec.roles or task.spec.image or task.spec.volumes:
            from jobledger.adapters.executors.local.runner import containers

            self._argv = containers.command(task.spec, self._argv, around.gpus)
            containers.give_notice(task.spec)
        self._env = around.env | invocation.env | launch.variables(task) | self._marker
        if task.trial is not None:
            from jobledger.adapters.executors.local.runner import trials

            self._env = trials.set_up(task, self._env, self._streams.path)
        self._is_trial = task.trial is not None
        self._env["PWD"] = invocation.directory
        # posix_spawnp searches this process's own PATH.
        os.putenv("PATH", self._env.get("PATH", os.defpath))
        generation = self._streams.generation
        return wire.Began(time.monotonic_ns(), generation, 0, stdout, stderr, invocation.directory)

    def run(self, task: wire.Task) -> wire.Ended:
        program, relay = self._argv[0], self._relay
        try:
            copies = relay.connect(self._streams.kept(), self._streams.shared)
            pid = spawn(self._argv, self._env, copies)
        except (OSError, ValueError) as error:
            return self._not_started(program, error)
        usages = []
        while True:
            reaped, status, usage = os.wait4(-1, os.WNOHANG)
            if not reaped:
                relay.wait()
                continue
            usages.append(usage)
            if reaped == pid:
                break
        at = time.monotonic_ns()
        if children.any_left():
            usages += children.end_all(processes.GRACE, relay.wait)
        relay.drain()
        code = os.waitstatus_to_exitcode(status)
        cpu_seconds = round(sum(usage.ru_utime + usage.ru_stime for usage in usages), 3)
        outcome, cause, message = ending(code, cpu_seconds, self._peak(usages))
        return self._ended(at, outcome, cause, message)

    def _not_started(self, program: str, error: Exception) -> wire.Ended:
        """The statuses are a shell's: 127 for not found, and 126 for not runnable."""
        number = getattr(error, "errno", None)
        reason = getattr(error, "strerror", None) or str(error)
        if number == errno.ENOENT:
            reason = (
                "its interpreter is missing" if os.path.isfile(program) else "command not found"
            )
        elif number == errno.ENOEXEC:
            reason = "not a program; a script needs a #! line"
        message = f"{program}: {reason}"
        self._streams.complain(f"{message}\n")
        outcome = Outcome(exit_code=127 if number == errno.ENOENT else 126)
        at = time.monotonic_ns()
        return self._ended(at, outcome, Cause.EXIT_CODE, message)

    def _ended(
        self, at: int, outcome: Outcome, cause: Cause | None, message: str | None
    ) -> wire.Ended:
        if losses := self._streams.take_losses():
            outcome = replace(outcome, files=losses)
        copied = self._streams.copy_back()
        has_output = self._streams.finish(self._is_trial)
        return wire.Ended(at, outcome, cause, message, has_output, copied=copied)

    def _peak(self, usages: list[resource.struct_rusage]) -> int | None:
        """A child's figure is never below this process's own, so only a higher one is the job's."""
        peak = max(usage.ru_maxrss for usage in usages)
        if peak > self._own_peak:
            with open("/proc/self/status") as status:
                line = next(line for line in status if line.startswith("VmHWM"))
            # The kernel's count of resident pages lags by up to a megabyte or so.
            self._own_peak = int(line.split()[1]) + 2048
        return peak * 1024 if peak > self._own_peak else None


def ending(
    code: int, cpu_seconds: float | None = None, peak_memory: int | None = None
) -> tuple[Outcome, Cause | None, str | None]:
    """What a process's exit code means. A negative one is a signal."""
    if code < 0:
        outcome = Outcome(None, -code, cpu_seconds, peak_memory)
        return outcome, Cause.SIGNAL, f"killed by signal {-code} ({signal.strsignal(-code)})"
    outcome = Outcome(code, None, cpu_seconds, peak_memory)
    return (
        (outcome, Cause.EXIT_CODE, f"exited with status {code}") if code else (outcome, None, None)
    )


def shared_streams(task: wire.Task) -> tuple[bool, bool]:
    """Whether all the elements of an array may name one file for stdout, and for stderr."""
    spec = task.spec
    if task.trial is not None:
        return True, True  # So may all trials, whose metrics must not mix.
    if task.job[-1] != "]":
        return False, False
    is_joined = spec.script is not None and spec.script.join == "stderr"
    stdout, stderr = (
        bool(name and not _NAMES_THE_ELEMENT.search(name))
        for name in (spec.stderr if is_joined else spec.stdout, spec.stderr)
    )
    return stdout, stderr


def invocation_of(
    task: wire.Task, around: wire.Surroundings, scheduler: str | None = None
) -> Invocation:
    spec = task.spec
    if around.scratch and (spec.script or (spec.origin and spec.origin.format == "jdl")):
        from jobledger.adapters.executors.local import dialects

        setting = Setting(
            spec, *split_id(task.job), task.attempt, around.owner, around.submit_host,
            around.submit_directory, around.submit_env, around.scratch, around.gpus, around.site,
            scheduler,
        )  # fmt: skip
        return dialects.invocation(setting)
    return launch.plain_invocation(task)
