"""What `qstat -f` says of each job.

Its text is read, and not its JSON, which one job's attributes can spoil for all, in which `007` is
7, and which stops at an id that the server does not know.
"""

import re
from collections.abc import Iterator

from jobledger.adapters.executors.batch.scheduler import Seen
from jobledger.adapters.histories.pbs import attributes, exits, qstat
from jobledger.adapters.histories.pbs.attributes import Attributes
from jobledger.adapters.histories.pbs.listing import Listed, from_text
from jobledger.adapters.histories.report import Ending
from jobledger.domain.errors import BadInput
from jobledger.domain.job.events import Cause
from jobledger.domain.site.events import Dialect

#: Three lines in four are of no use here, and a poll may cover ten thousand jobs.
_WANTED = re.compile(
    r"\n(Job Id: .*|    (?:Job_Name|job_state|substate|comment|sched_hint|Hold_Types|run_count"
    r"|start_count|stime|start_time|[Ee]xit_status|resources_used\.(?:cput|mem)) = .*(?:\n\t.*)*)"
)
#: How much is free just now, which would make every poll's reason a new one.
_AVAILABLE = re.compile(r" A: \S+(?= T: )")
_DELETER = re.compile(r" terminated by (\S+)$")
_HOLDERS = {"u": "its owner", "o": "an operator", "s": "the system", "p": "a bad password"}
_REASONS = {
    "W": "waits for its start time",
    "T": "is being moved",
    "M": "was moved to another server",
    "S": "suspended",
    "U": "suspended while its workstation is in use",
}

_KILLED = re.compile(r"=>> PBS: job killed: ((\w+) .*exceeded limit.*)")
_LIMITS = {
    **dict.fromkeys(("walltime", "cput", "pcput"), Cause.WALLTIME),
    **dict.fromkeys(("mem", "vmem", "pmem", "pvmem"), Cause.MEMORY),
}


def jobs(text: str) -> Iterator[tuple[str, Attributes]]:
    """By native id. A job whose id cannot be read is none of ours."""
    lines = "\n".join(_WANTED.findall(f"\n{text}")).split("\n")
    for listed in from_text(enumerate(lines), qstat.HEADING):
        if isinstance(listed, Listed):
            try:
                yield attributes.native_id(listed.name), listed.attributes
            except BadInput:
                continue


def name(native_id: str, job: Attributes, dialect: Dialect) -> str:
    """As it was submitted. Torque adds an element's index."""
    index = native_id.partition("[")[2].rstrip("]")
    found = job.get("Job_Name", "").strip()
    return found.removesuffix(f"-{index}") if index and dialect == "torque" else found


def seen(native_id: str, job: Attributes, dialect: Dialect) -> Seen:
    letter = job.get("job_state", "").strip()
    called = name(native_id, job, dialect)
    if qstat.is_stand_in(job):
        return Seen(called, exits.NEVER_STARTED)
    has_started = job.get("stime", job.get("start_time", "0")) != "0"
    if letter in qstat.ENDED:
        state = _ending(job, dialect, has_started)
        return Seen(called, state, None, has_started, *_use(job))
    standing = qstat.STANDINGS.get(letter, "queued")
    if standing == "running":
        return Seen(called, standing, _REASONS.get(letter), True, *_use(job))
    # A requeued job loses its start time, and a waiting element has its array's.
    runs = attributes.count(job.get("run_count") or job.get("start_count"))
    return Seen(called, standing, _reason(letter, job), bool(runs))


def last_words(log: str) -> Ending | None:
    if not (found := _KILLED.search(log)):
        return None
    message = f"killed by PBS: {found[1].strip()[:200]}"
    return Ending("failed", message, _LIMITS.get(found[2], Cause.UNKNOWN))


def _use(job: Attributes) -> tuple[float | None, int | None]:
    cpu, memory = job.get("resources_used.cput"), job.get("resources_used.mem")
    return attributes.seconds(cpu), attributes.size(memory) or None


def _reason(letter: str, job: Attributes) -> str | None:
    comment = _AVAILABLE.sub("", job.get("comment") or job.get("sched_hint", "")).strip()
    # A comment stays when it has ceased to be the reason.
    if letter == "H" and "held" not in comment.lower():
        holders = [_HOLDERS[each] for each in job.get("Hold_Types", "") if each in _HOLDERS]
        return f"held by {' and '.join(holders)}" if holders else "held"
    if letter not in qstat.STANDINGS:
        return f"its state is {letter[:20]!r}"
    if comment.startswith(("Job run at", "Job was sent", "Job started", "Job Array Began")):
        return _REASONS.get(letter)
    return _REASONS.get(letter) or comment[:500] or None


def _ending(job: Attributes, dialect: Dialect, has_started: bool) -> Ending:
    status = job.get("Exit_status") or job.get("exit_status")
    try:
        ending = qstat.ending_of(job, status and status.strip(), dialect, has_started)
    except BadInput:
        ending = exits.UNTOLD
    if dialect == "torque" or job.get("substate") != qstat.TERMINATED:
        return ending
    # A job that catches the signal can exit with 0, and has been deleted all the same.
    by = found[1] if (found := _DELETER.search(job.get("comment", ""))) else None
    if by and by.startswith("Scheduler@"):
        return Ending("failed", "was deleted to make room for another job", Cause.PREEMPTED)
    if not has_started:
        return exits.NEVER_STARTED if "run_count" not in job else Ending("cancelled", "deleted")
    return ending._replace(kind="cancelled", message=f"deleted by {by}" if by else "deleted")
