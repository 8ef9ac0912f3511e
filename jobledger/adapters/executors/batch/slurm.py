"""Slurm's dialect. It reads plain listings, since those in JSON change with every release."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from jobledger.adapters.executors.batch import sbatch
from jobledger.adapters.executors.batch.plugin import Batch
from jobledger.adapters.executors.batch.scheduler import Full, Request, Seen
from jobledger.adapters.executors.batch.settings import Settings
from jobledger.adapters.executors.batch.shell import Done, Outage, Shell
from jobledger.adapters.histories.report import Ending, exited
from jobledger.adapters.histories.slurm import values
from jobledger.adapters.histories.slurm.jobs import STATES, native_ids
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.job.events import Cause

#: The name comes last, since it may hold anything.
_LISTING = "JobArrayID:|,State:|,exit_code:|,NodeList:|,Reason:|,Name:"
_ACCOUNTS = "JobID,State,ExitCode,NodeList,TotalCPU,MaxRSS,JobName"
#: Linux takes no argument over 128 KiB.
_MOST_IDS = 5000
#: sbatch's complaints where it surely made no job and would later, and where it may have made one.
_FULL = re.compile(
    r"(Max|Grp)Submit|job submit limit reached|MaxJobCount"
    r"|temporarily (unable to accept|unavailable|disabled)"
    r"|\(connect failure\)|partition not available|System submissions disabled",
    re.IGNORECASE,
)
_IN_DOUBT = re.compile(
    r"timed? ?out|Unable to contact|Communication|Zero Bytes|Connection|Transport endpoint"
    r"|standby mode|Unexpected message|authentication|munge|Protocol|I/O error|try again",
    re.IGNORECASE,
)
_NO_ACCOUNTING = re.compile(r"accounting storage is disabled|Access/permission denied", re.I)
_STOPPED = re.compile(r"\*\*\* JOB \S+ ON \S+ CANCELLED AT \S+(?: DUE to ([A-Z ]*[A-Z]))?", re.I)
_DUE_TO = {
    "TIME LIMIT": "TIMEOUT",
    "PREEMPTION": "PREEMPTED",
    "NODE FAILURE": "NODE_FAIL",
    "JOB REQUEUE": "REQUEUED",
}
_OUT_OF_MEMORY = re.compile(r"Detected \d+ oom.kill event|Exceeded job memory limit")


class Slurm:
    dialect = "slurm"
    own_id = "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
    own_index = "$SLURM_ARRAY_TASK_ID"
    own_hosts = "scontrol show hostnames"

    def __init__(self, shell: Shell, settings: Settings) -> None:
        self._shell = shell
        self._has_accounting = True

    def largest_array(self) -> int:
        return self._largest_array

    def directives(self, request: Request) -> list[str]:
        return sbatch.arguments(request)

    def submit(self, request: Request, script: str) -> str:
        argv = ["sbatch", "--parsable", *self.directives(request)]
        done = self._run(argv, script.encode())
        if not done.status and (found := re.search(r"(?m)^(\d+)(;\S*)?$", done.text)):
            return found[1]
        words = re.sub(r"sbatch: (error: )?", "", done.complaint)
        if done.status in (126, 127):
            raise Refused(words)
        if _FULL.search(words) and not _IN_DOUBT.search(words.replace("Unable to contact", "")):
            raise Full(words)
        if not done.status or done.status in range(129, 160) or _IN_DOUBT.search(words):
            raise Outage(f"sbatch: {words}")
        raise Refused(f"Slurm refuses it: {words}")

    def element(self, array: str, index: int) -> str:
        return f"{array}_{index}"

    def find(self, name: str) -> str | None:
        ids = self._queue(f"--name={name}", "--format=%F").split()
        ids = (
            ids or self._accounts(f"--name={name}", "--starttime=now-7days", "-Xo", "JobID").split()
        )
        return ids[0].partition("_")[0] if ids else None

    def poll(self, ids: Collection[str]) -> dict[str, Seen]:
        found, jobs = {}, {id.partition("_")[0] for id in ids}
        for line in self._queue("--array", f"--Format={_LISTING}").splitlines():
            if len(row := line.split("|", 5)) == 6 and row[0].partition("_")[0] in jobs:
                id, state, status, nodes, reason, name = row
                found[id] = _seen(name, state, status, nodes, reason)
        return found

    def history(self, ids: Collection[str]) -> dict[str, Seen]:
        found: dict[str, Seen] = {}
        for some in _batches(sorted({id.partition("_")[0] for id in ids})):
            for line in self._accounts(f"--jobs={','.join(some)}", "-o", _ACCOUNTS).splitlines():
                if len(row := line.split("|", 6)) == 7:
                    _note_account(row, found)
        # Accounting can go on calling a job running that the controller has lost.
        return {id: seen for id, seen in found.items() if isinstance(seen.state, Ending)}

    def cancel(self, ids: Collection[str]) -> None:
        for some in _batches(list(ids)):
            done = self._run(["scancel", "--quiet", *some])
            if _IN_DOUBT.search(done.stderr) or done.status in (126, 127):
                raise Outage(done.complaint)

    def last_words(self, log: str) -> Ending | None:
        if found := _STOPPED.search(log):
            return _ending(_DUE_TO.get((found[1] or "").upper(), "CANCELLED"), 0, 0)
        return _ending("OUT_OF_MEMORY", 0, 0) if _OUT_OF_MEMORY.search(log) else None

    @cached_property
    def _largest_array(self) -> int:
        config = self._answer(["scontrol", "show", "config"])
        limits = re.findall(r"(?:^MaxArraySize +=|max_array_tasks=) *(\d+)", config, re.MULTILINE)
        return min(map(int, limits), default=0)

    def _queue(self, *options: str) -> str:
        return self._answer(["squeue", "--me", "--all", "--noheader", "--states=all", *options])

    def _accounts(self, *options: str) -> str:
        if self._has_accounting:
            done = self._run(["sacct", "--noheader", "--parsable2", *options])
            if not done.status:
                return done.text
            if done.status not in (126, 127) and not _NO_ACCOUNTING.search(done.stderr):
                raise Outage(done.complaint)
            self._has_accounting = False
        return ""

    def _answer(self, argv: list[str]) -> str:
        if (done := self._run(argv)).status:
            raise Outage(done.complaint)
        return done.text

    def _run(self, argv: list[str], stdin: bytes = b"") -> Done:
        done = self._shell.run(argv, stdin, {"SLURM_BITSTR_LEN": "0"} if argv[0] == "sacct" else {})
        if done.status == 127:
            remedy = "name the directory of Slurm's commands with the site's option bin"
            return done._replace(stderr=f"the login node has no {argv[0]}: {remedy}")
        return done


def _seen(name: str, state: str, status: str, nodes: str, reason: str = "") -> Seen:
    has_started = nodes not in ("", "None assigned", "(null)")
    standing = STATES.get(state.partition(" ")[0], "running")
    if isinstance(standing, Ending) and standing.kind != "requeued":
        return Seen(name, _ending(state, *values.exit_code(status)), None, has_started)
    if standing == "running":
        return Seen(name, standing, None, has_started)
    return Seen(name, "queued", None if reason in ("", "None") else reason)


def _ending(state: str, code: int | None, signal: int | None) -> Ending:
    word, _, by = state.partition(" by ")
    found = STATES[word.partition(" ")[0]]
    assert isinstance(found, Ending)
    if word == "FAILED" and (code or signal):
        return exited(code, signal)
    if word == "CANCELLED":
        return found._replace(message="cancelled with scancel" + (by and f", by uid {by}"))
    return found._replace(cause=Cause.PREEMPTED) if found.kind == "requeued" else found


def _note_account(row: Sequence[str], found: dict[str, Seen]) -> None:
    """A job's row comes before those of its steps, which alone have its memory."""
    id, state, status, nodes, cpu, memory, name = row
    job, is_step, _ = id.partition(".")
    if not is_step:
        seen = _seen(name, state, status, nodes)._replace(cpu_seconds=values.seconds(cpu))
        with suppress(BadInput):
            found |= dict.fromkeys(native_ids(id), seen)
    elif job in found and (peak := values.amount(memory)):
        found[job] = found[job]._replace(peak_memory=max(peak, found[job].peak_memory or 0))


def _batches(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[start : start + _MOST_IDS] for start in range(0, len(ids), _MOST_IDS))


EXECUTOR = Batch(Slurm)
