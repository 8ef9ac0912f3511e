"""The steps for a Slurm or PBS site, from its login node to a pilot on a compute node."""

import os
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from jobledger.adapters.checking.finding import Fault
from jobledger.adapters.executors.batch.scheduler import Full, Request
from jobledger.adapters.executors.batch.shell import Outage
from jobledger.adapters.histories.report import Ending
from jobledger.adapters.worker.access import Access, for_pilots
from jobledger.adapters.worker.hangar import Hangar
from jobledger.domain.errors import JobledgerError
from jobledger.domain.site import pilots
from jobledger.domain.site.state import Site
from jobledger.engine.port import Port

_PROGRAMS = {"slurm": ("sbatch", "squeue", "scontrol", "scancel"), "pbs": ("qsub", "qstat", "qdel")}
#: The node reads one file and writes another, so that sharing is shown in both directions.
_PROBE = """\
#!/bin/bash
[ -e {files}.id ] && echo "node $(uname -n)" >{files}.out
"""
#: A shared file system may take this long to show what a node wrote.
_LAG = 65.0


class Cluster:
    def __init__(self, site: Site, deadline: float) -> None:
        self._site, self._deadline = site, deadline
        self._set = f"jobledger site set {site.name}"
        #: The ids of the check's own jobs at the scheduler, by name.
        self._jobs: dict[str, str | None] = {}

    @cached_property
    def _hangar(self) -> Hangar:
        return Hangar(self._site, "")

    def close(self) -> None:
        if "_hangar" not in vars(self):
            return
        with suppress(Outage):
            if ids := list(filter(None, self._jobs.values())):
                self._hangar.scheduler.cancel(ids)
            if self._jobs:
                self._hangar.forget(self._jobs)
        self._hangar.close()

    def login(self) -> str:
        host = self._hangar.settings.ssh
        if host is None:
            return "not used: this machine is the login node"
        remedy = (
            f"`ssh -o BatchMode=yes {host} true` must work here with no prompt: load your key "
            "into ssh-agent, and log in once to accept the host's key"
        )
        with _as_fault(remedy):
            user = self._hangar.shell.run(["id", "-un"], timeout=self._left()).text.strip()
        return f"logged in to {host} as {user}"

    def programs(self) -> str:
        wanted = (*_PROGRAMS[str(self._site.executor)], "bash", "tar")
        code = 'for each; do command -v "$each" >/dev/null || echo "$each"; done'
        with _as_fault("try again, or see the login node's shell start-up files"):
            missing = self._hangar.shell.run(["sh", "-c", code, "sh", *wanted]).text.split()
        if missing:
            raise Fault(
                f"{self._hangar.settings.ssh or 'this machine'} has no {', '.join(missing)}",
                f"name their directory with `{self._set} --option bin=DIR`, or the login node "
                "with --option ssh=HOST",
            )
        return f"found {', '.join(wanted)}"

    def answers(self) -> str:
        with _as_fault("see that the scheduler is up, and that its commands work for this user"):
            self._hangar.scheduler.find("jl-check")
        return "it answers"

    def spool(self) -> str:
        with _as_fault(f"name a directory that this user may write in: {self._set} --scratch DIR"):
            self._hangar.enter("check")
        return f"{self._hangar.root} can be written"

    def queue(self) -> str:
        hangar, name = self._hangar, self._new_job()
        files, said = f"{hangar.root}/{name}", hangar.settings
        walltime = min(60, self._site.description.walltime or 60)
        options = "--option queue=NAME --option account=NAME"
        options += " --option directives=OPTIONS" if said.directives else ""
        with _as_fault(f"name ones that you may use: {self._set} {options}"):
            hangar.remember(name, "")
            request = Request(name, f"{files}.log", walltime=walltime)
            self._jobs[name] = hangar.submit(request, _PROBE.format(files=shlex.quote(files)))
        queue = f"the queue {said.queue}" if said.queue else "the default queue"
        account = f"the account {said.account}" if said.account else "the default account"
        return f"it took job {self._jobs[name]} in {queue}, under {account}"

    def node(self) -> str:
        [name] = self._jobs
        ending = self._end_of(name)
        if line := self._printed(name, "node ", ending):
            return f"{line} ran it, and shares the spool directory"
        said = f": {ending.message}" if ending and ending.message else ""
        raise Fault(
            f"job {self._jobs[name]} ended and left nothing in {self._hangar.root}{said}",
            f"name a directory that the nodes share with the login node: {self._set} --scratch DIR",
        )

    def pilot(self, port: Port, own: Callable[[], Access]) -> str:
        """A real pilot, which joins and leaves at once, and so takes no job."""
        kept, name = pilots.read(self._site.description.options), self._new_job()
        with _as_fault(f"{self._set} --option pilot_url=URL --option pilot_token_file=FILE"):
            access = for_pilots(kept, own, port)
        with _as_fault("ask for less, or elsewhere, with the options pilot_cpus to pilot_queue"):
            self._jobs[name] = self._hangar.launch(name, kept, access, stay=0)
        ending, way = self._end_of(name), access.get("JOBLEDGER_URL", "JOBLEDGER_DB")
        if self._printed(name, "worker-", ending):
            return f"pilot {self._jobs[name]} joined the ledger by {way}"
        words = self._hangar.last_words(name) or (ending and ending.message) or "it printed nothing"
        remedy = (
            "the nodes must reach the ledger, and be let in. Run `jobledger serve` where they can, "
            f"and then: {self._set} --option pilot_url=URL --option pilot_token_file=FILE"
        )
        if any(sign in words for sign in ("No module", "not found", "No such file", "Unknown opt")):
            remedy = f"install Jobledger where the nodes see it: {self._set} --option python=PATH"
        elif "SSL_CERT_FILE" in words:
            remedy = f"name one that the nodes can read: {self._set} --option pilot_ca_file=PATH"
        raise Fault(f"pilot {self._jobs[name]} did not join by {way}: {words}", remedy)

    def _new_job(self) -> str:
        self._jobs[name := f"jl-check-{os.urandom(3).hex()}"] = None
        return name

    def _end_of(self, name: str) -> Ending | None:
        """None if the scheduler has forgotten it."""
        id, pause, misses, said = str(self._jobs[name]), 0.2, 0, "was not heard of"
        while time.monotonic() < self._deadline:
            try:
                seen = self._hangar.scheduler.poll([id]).get(id)
            except Outage as outage:
                said = f"could not be asked for ({outage})"
            else:
                misses = 0 if seen else misses + 1
                if misses > 1:
                    return None
                if seen and isinstance(seen.state, Ending):
                    return seen.state
                if seen:
                    said = f"was {seen.state}" + (f" ({seen.reason})" if seen.reason else "")
            time.sleep(min(pause, self._left()))
            pause = min(pause * 1.5, self._hangar.settings.poll)
        raise Fault(
            f"job {id} {said} at the time-out, and has been cancelled",
            "if the cluster is only busy, give a longer --timeout; or else choose another queue: "
            f"{self._set} --option queue=NAME",
        )

    def _printed(self, name: str, start: str, ending: Ending | None) -> str | None:
        has_failed = ending is not None and ending.kind != "succeeded"
        until = time.monotonic() + (0 if has_failed else min(_LAG, self._left()))
        while True:
            with _as_fault("try again"):
                lines = self._hangar.output(name)
            found = next((line for line in lines if line.startswith(start)), None)
            if found or lines or time.monotonic() >= until:
                return found
            time.sleep(1)

    def _left(self) -> float:
        return max(self._deadline - time.monotonic(), 0.1)


@contextmanager
def _as_fault(remedy: str) -> Iterator[None]:
    try:
        yield
    except (Outage, Full, JobledgerError) as error:
        raise Fault(str(error), remedy) from None
