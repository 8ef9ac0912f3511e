"""Running a job that is a Python function, in the runner's own process."""

import importlib
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage
from typing import Any

from msgspec import Raw, json

from jobledger.adapters.executors.local import processes, wire
from jobledger.adapters.executors.local.runner import children, launch
from jobledger.adapters.executors.local.runner.leftovers import Leftovers
from jobledger.adapters.executors.local.runner.peak import Peak
from jobledger.adapters.executors.local.runner.printing import forgiving
from jobledger.adapters.executors.local.runner.streams import Streams
from jobledger.domain import strict_json
from jobledger.domain.job.events import NO_RESULT, Cause, Outcome
from jobledger.domain.job.spec import NO_KWARGS

#: A larger result is kept as a file, and not in the event.
_INLINE_RESULT = 4096
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_decode = json.Decoder().decode


class Functions:
    def __init__(self, streams: Streams, import_paths: list[str]) -> None:
        self._streams = streams
        self._functions: dict[str, Callable[..., Any]] = {}
        self._pid = os.getpid()
        self._statm = os.open("/proc/self/statm", os.O_RDONLY)
        self._peak = Peak()
        self._leftovers = Leftovers()
        self._variables: dict[str, str] = {}
        #: What the last job's variables replaced, if it was a trial.
        self._displaced: dict[str, str | None] = {}
        #: When each of the user's modules was last changed, as of its import.
        self._sources: dict[str, tuple[str, int]] = {}
        self._known = set(sys.modules)
        self._next_check = self._called_at = 0
        sys.path[:0] = import_paths
        # Byte code is keyed by whole seconds, and would hide an edit made within one.
        sys.dont_write_bytecode = True
        self._stdout, self._stderr = (forgiving(s, streams) for s in (sys.stdout, sys.stderr))
        vars(sys).update(stdout=self._stdout, __stdout__=self._stdout)
        vars(sys).update(stderr=self._stderr, __stderr__=self._stderr)

    def prepare(self, task: wire.Task) -> wire.Began:
        os.chdir(task.directory)
        spec = task.spec
        stdout = stderr = None
        if spec.stdin or spec.stdout or spec.stderr:
            stdout, stderr = self._streams.redirect(launch.plain_invocation(task))
        if spec.image or spec.volumes:
            from jobledger.adapters.executors.local.runner import containers

            containers.give_notice(spec)
        variables = launch.variables(task)
        for name, value in variables.items():
            if self._variables.get(name) != value:
                os.environ[name] = value
        if len(variables) < len(self._variables):
            os.environ.pop("JOBLEDGER_ARRAY_INDEX", None)
        self._variables = variables
        if task.trial is not None or self._displaced:
            from jobledger.adapters.executors.local.runner import trials

            self._displaced = trials.swap_variables(task.trial, self._displaced)
        self._leftovers.note_variables()
        self._baseline = int(os.pread(self._statm, 64, 0).split(None, 2)[1]) * processes.PAGE
        now = time.monotonic_ns()
        if now > self._next_check:
            self.check_for_edits()
        return wire.Began(now, self._streams.generation, self._baseline, stdout, stderr)

    def run(self, task: wire.Task) -> wire.Ended:
        cpu_before, faults_before = _usage()
        self._called_at = time.time_ns()
        code, message, result = self._call(task)
        is_forked = os.getpid() != self._pid
        is_changed = not is_forked and self._leftovers.settle()
        at = time.monotonic_ns()
        for standard, stream in enumerate((self._stdout, self._stderr), 1):
            try:
                stream.flush()
            except OSError as error:
                self._streams.note_loss(standard, error)
            except (ValueError, AttributeError):
                continue
        losses = self._streams.take_losses()
        if is_forked:
            os._exit(code)  # The function forked, and this is its child.
        children.libc.fflush(None)
        # Whatever started those children may still count on them, so it goes too.
        is_last = is_changed or children.any_left() or not self._has_its_streams()
        # What could not be written may still be in its buffer, and would become the next job's.
        is_last |= bool(losses)
        if is_last:
            children.end_all(grace=0.5)
        cpu, faults = _usage()
        # Memory grows only by page faults, so most short jobs are spared the look at /proc.
        grown = self._peak.take(self._baseline) if faults > faults_before else None
        cause = Cause.EXIT_CODE if code else None
        if is_large := len(result) > _INLINE_RESULT:
            try:
                with open(self._streams.path("result"), "wb") as file:
                    file.write(result)
            except OSError as error:
                cause, message = Cause.STAGING, f"cannot keep its result: {error.strerror}"
                with suppress(OSError):
                    os.unlink(self._streams.path("result"))
            result = NO_RESULT
        if len(sys.modules) != len(self._known):
            self._note_sources()
        outcome = Outcome(code, None, round(cpu - cpu_before, 3), grown, losses, result)
        copied = self._streams.copy_back()
        has_output = self._streams.finish(is_large or task.trial is not None)
        return wire.Ended(at, outcome, cause, message, has_output, is_last, copied)

    def _has_its_streams(self) -> bool:
        try:
            are_own = sys.stdout is self._stdout and sys.stderr is self._stderr
            return are_own and not (self._stdout.closed or self._stderr.closed)
        except (AttributeError, ValueError):
            return False

    def _call(self, task: wire.Task) -> tuple[int, str | None, Raw]:
        """Everyone reads the message, for ever, so an exception's text goes only to stderr."""
        spec = task.spec
        assert spec.function is not None
        has_returned = False
        try:
            function = self._functions.get(spec.function) or self._import(spec.function)
            kwargs = {} if spec.kwargs is NO_KWARGS else _decode(spec.kwargs)
            value = function(*_decode(spec.args), **kwargs)
            if value is None:
                return 0, None, NO_RESULT
            if hasattr(value, "__await__"):
                import asyncio

                value = asyncio.run(value)
            has_returned = True
            if task.trial is not None:
                from jobledger.adapters.executors.local.runner import trials

                return 0, None, trials.result(value, _INLINE_RESULT)
            return 0, None, strict_json.encode(value)
        except SystemExit as exit:
            if exit.code is None or isinstance(exit.code, int):
                code = (exit.code or 0) & 0xFF
                return code, f"exited with status {code}" if code else None, NO_RESULT
            self._streams.complain(f"{exit.code}\n")
            return 1, "exited with status 1", NO_RESULT
        except BaseException as error:
            import traceback

            frames = error.__traceback__ and error.__traceback__.tb_next
            text = "".join(traceback.format_exception(type(error), error, frames))
            self._streams.complain(text)
            if has_returned:
                return 1, "its result is not JSON", NO_RESULT
            doing = "" if spec.function in self._functions else f" on importing {spec.function}"
            return 1, _storable(type(error).__name__ + doing), NO_RESULT

    def _import(self, name: str) -> Callable[..., Any]:
        module, _, path = name.partition(":")
        importlib.invalidate_caches()
        function: Any = reduce(getattr, path.split("."), importlib.import_module(module))
        self._functions[name] = function
        self._leftovers.accept()
        self._note_sources()
        return self._functions[name]

    def _note_sources(self) -> None:
        for name in sys.modules.keys() - self._known:
            path = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if isinstance(path, str) and not _is_installed(path):
                changed_at = _changed_at(path)
                # An edit made while the job ran may have come after the import.
                is_in_doubt = self._called_at <= changed_at <= time.time_ns()
                self._sources[name] = path, -1 if is_in_doubt else changed_at
        self._known = set(sys.modules)

    def check_for_edits(self) -> None:
        """A worker can live for weeks, and must not run code that its user has since changed."""
        self._next_check = time.monotonic_ns() + 100_000_000
        if any(_changed_at(path) != then for path, then in self._sources.values()):
            for name in self._sources:
                sys.modules.pop(name, None)
            self._sources.clear()
            self._functions.clear()
            self._known = set(sys.modules)


def _is_installed(path: str) -> bool:
    """Installed packages are never imported again: those with C code do not survive it."""
    return path.startswith(_STANDARD_LIBRARY) or any(
        part in path for part in ("/site-packages/", "/dist-packages/")
    )


def _changed_at(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


def _usage() -> tuple[float, int]:
    own, others = getrusage(RUSAGE_SELF), getrusage(RUSAGE_CHILDREN)
    return own[0] + own[1] + others[0] + others[1], own.ru_minflt + own.ru_majflt


def _storable(message: str) -> str:
    return message.strip()[:1000].replace("\0", "").encode(errors="backslashreplace").decode()
