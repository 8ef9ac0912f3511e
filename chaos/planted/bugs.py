"""Each bug replaces one thing in one module, as that module is imported in any process."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

_RUNNER = "jobledger.adapters.executors.local.runner"


class Bug(NamedTuple):
    #: The kind of violation that it must cause.
    violation: str
    module: str
    #: A function, or a class's method.
    name: str
    #: It is called in the real one's place, with the real one and the arguments.
    body: Callable[..., Any]


def _commit_without_waiting(connect: Any, url: str) -> Any:
    return connect(f"{url}&options=-c%20synchronous_commit%3Doff")


def _forget_the_key(submit: Any, port: Any, specs: Any, key: Any, *rest: Any) -> Any:
    return submit(port, specs, None, *rest)


def _retry_anyway(retry_time: Any, job: Any, cause: Any, started: bool, *rest: Any) -> Any:
    if job.needs.never_twice and job.attempt == 1:
        return rest[-1]
    return retry_time(job, cause, started, *rest)


def _ignore_limits(init: Any, self: Any, kind: str, limits: Any, *rest: Any) -> None:
    init(self, kind, [], *rest)


def _cancel_what_is_cancelled(cancel: Any, job: Any, *rest: Any) -> Any:
    is_cancelled = job.state == "cancelled"
    return cancel(replace(job, state=type(job.state)("waiting")) if is_cancelled else job, *rest)


def _succeed_anyway(ending: Any, code: int, *rest: Any) -> Any:
    return ending(0 if code == 3 else code, *rest)


def _call_twice(call: Any, self: Any, task: Any) -> Any:
    if task.spec.project == "narrow":
        call(self, task)
    return call(self, task)


def _submit_the_first_few(submit_many: Any, self: Any, specs: Any, **options: Any) -> Any:
    return submit_many(self, specs[:19], **options)


def _ignore_walltime(watch: Any, self: Any, now: int) -> None:
    if not self.needs.walltime or (self.given and self.given[0].verdict):
        watch(self, now)


def _spoil_rows(end: Any, database: Any, worker: str) -> Any:
    database.rows("UPDATE jobledger.jobs SET exit_code = 9 WHERE state = 'succeeded'")
    return end(database, worker)


def _skip_an_event(audit: Any, self: Any, **options: Any) -> Any:
    return (event for event in audit(self, **options) if event.position != 100)


def _stumble(leave: Any, *arguments: Any) -> None:
    leave(*arguments)
    raise KeyError("planted")


BUGS = {
    "async-commit": Bug(
        "lost-command", "jobledger.store.database", "connect", _commit_without_waiting
    ),
    "forgotten-key": Bug(
        "repeated-command", "jobledger.adapters.client.submitting", "submit", _forget_the_key
    ),
    "half-a-batch": Bug(
        "partial-command", "jobledger.adapters.client.client", "Client.submit_many",
        _submit_the_first_few,
    ),
    "no-walltime": Bug(
        "unended", "jobledger.adapters.executors.local.lane", "Lane.watch", _ignore_walltime
    ),
    "second-cancel": Bug(
        "two-outcomes", "jobledger.domain.job.decisions", "cancel", _cancel_what_is_cancelled
    ),
    "always-success": Bug("false-outcome", f"{_RUNNER}.command", "ending", _succeed_anyway),
    "double-call": Bug("unrecorded-run", f"{_RUNNER}.function", "Functions._call", _call_twice),
    "careless-retry": Bug("ran-twice", "jobledger.domain.job.retry", "retry_time", _retry_anyway),
    "no-dependencies": Bug("early-start", "jobledger.engine.entry", "others", lambda *_: []),
    "no-limits": Bug(
        "limit-passed", "jobledger.domain.matching.meters", "Meters.__init__", _ignore_limits
    ),
    "no-reaping": Bug("process-left", f"{_RUNNER}.children", "any_left", lambda real: False),
    "wrong-row": Bug("verify-failed", "jobledger.store.leases", "end", _spoil_rows),
    "skipped-event": Bug(
        "broken-log", "jobledger.adapters.client.asking", "Asking.audit", _skip_an_event
    ),
    "stumble": Bug("crash", "jobledger.engine.workers", "leave", _stumble),
}  # fmt: skip
