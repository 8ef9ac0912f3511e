"""What an exit status means. PBS Pro and Torque disagree on some of the negative ones."""

import re
from functools import lru_cache

from jobledger.adapters.histories.report import Ending, exited
from jobledger.domain.errors import BadInput
from jobledger.domain.job.events import Cause
from jobledger.domain.site.events import Dialect

RETRY = -3
NEVER_STARTED = Ending("cancelled", "deleted before it started")
UNTOLD = Ending("failed", "the record gives no exit status")

_SIGNALLED = 256
_MEMORY = Cause.MEMORY, "exceeded its memory limit"
_WALLTIME = Cause.WALLTIME, "exceeded its walltime"
_CPU_TIME = Cause.WALLTIME, "exceeded its limit of CPU time"
_TOO_MANY_CPUS = Cause.UNKNOWN, "used more CPUs than it asked for"
_NODE_RESTARTED = Cause.NODE, "its node's daemon restarted"
_HOOK = Cause.UNKNOWN, "a hook stopped it"

#: The dialects agree on the cause of these, or only one has them.
_MEANINGS = {
    -1: (Cause.SUBMISSION, "could not be started on its node"),
    -2: (Cause.SUBMISSION, "could not be started on its node, after its files were set up"),
    RETRY: (Cause.NODE, "could not be started on its node, and may be tried again"),
    -4: _NODE_RESTARTED,
    -5: _NODE_RESTARTED,
    -6: _NODE_RESTARTED,
    -7: (Cause.NODE, "could not be restarted from its checkpoint"),
    -8: (Cause.SUBMISSION, "its command could not be run"),
    -9: (Cause.STAGING, "its output files could not be opened"),
    -14: (Cause.NODE, "one of its nodes failed"),
    -15: (Cause.PREEMPTED, "was requeued, to restart from its checkpoint"),
    -16: _HOOK,
    -17: _HOOK,
    -18: _HOOK,
    -19: _HOOK,
    -20: (Cause.NODE, "its first node failed"),
    -21: (Cause.NODE, "its node's PBS directory is not secure"),
    -22: _HOOK,
    -23: (Cause.SUBMISSION, "it had no Kerberos credentials"),
    -24: _TOO_MANY_CPUS,
    -25: _TOO_MANY_CPUS,
    -26: (Cause.MEMORY, "exceeded its limit of virtual memory"),
    -27: _MEMORY,
    -28: _CPU_TIME,
    -29: _WALLTIME,
    -30: (Cause.NODE, "its nodes could not be joined"),
    -31: _MEMORY,
}
_DISPUTED: dict[Dialect | None, dict[int, tuple[Cause, str]]] = {
    "torque": {
        -10: _MEMORY,
        -11: _WALLTIME,
        -12: _CPU_TIME,
        -13: (Cause.NODE, "its control groups could not be made"),
        -14: (Cause.NODE, "its node's prologue failed"),
    },
    "pbspro": {
        -10: (Cause.SUBMISSION, "its user or group is not valid on the node"),
        -11: (Cause.PREEMPTED, "was stopped, to be run again"),
        -12: (Cause.PREEMPTED, "was checkpointed and killed"),
        -13: (Cause.SUBMISSION, "its owner's password was refused"),
    },
    None: {},
}


@lru_cache(maxsize=1024)
def ending(status: str, dialect: Dialect | None, has_started: bool) -> Ending:
    if not re.fullmatch(r"-?[0-9]{1,9}", status):
        raise BadInput(f"its exit status should be a number, and is {status[:40]!r}")
    code = int(status)
    if code == 0 and not has_started:
        return NEVER_STARTED
    if _SIGNALLED < code < _SIGNALLED + 256:
        # The top bit of the signal's byte says that there was a core dump.
        return exited(code, code % 128)
    if code >= 0:
        return exited(code)
    unknown = Cause.UNKNOWN, f"the scheduler ended it with status {code}"
    cause, message = _DISPUTED[dialect].get(code) or _MEANINGS.get(code, unknown)
    return Ending("failed", message, cause, code)
