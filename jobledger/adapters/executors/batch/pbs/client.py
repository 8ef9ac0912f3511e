"""The calls to qsub, qstat, qselect and qdel, and which of their answers can be trusted."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property

from jobledger.adapters.executors.batch.pbs import verdicts
from jobledger.adapters.executors.batch.pbs.directives import arguments
from jobledger.adapters.executors.batch.scheduler import Full, Request, Seen
from jobledger.adapters.executors.batch.settings import Settings
from jobledger.adapters.executors.batch.shell import Done, Outage, Shell
from jobledger.adapters.histories.pbs import qstat
from jobledger.adapters.histories.report import Ending
from jobledger.domain.errors import Refused
from jobledger.domain.site.events import Dialect

_ID = re.compile(r"^(\d+(?:\[\])?)(?:\.\S+)?\s*$", re.MULTILINE)
_ARRAY_LIMIT = re.compile(r"^\s+max_(?:job_)?array_size = (\d+)\s*$", re.MULTILINE)
_DEFAULT_ARRAY_LIMITS: dict[Dialect, int] = {"pbspro": 10_000, "torque": 99_999}
#: qstat and qselect say this, and exit with 0.
_NO_HISTORY = "not configured to maintain job history"
_GONE = re.compile(
    r"Unknown Job Id|Unknown Array ID|Job has finished|nonexistent job id|invalid for state of job",
    re.IGNORECASE,
)
_FULL = re.compile(r"Maximum number of jobs|would exceed|exceeds the queue limit|is not enabled")
_PASSING = re.compile(
    r"cannot connect|Communication failure|End of File|protocol error|timed? ?out|shutting down"
    r"|too busy|System error|Internal server error",
    re.IGNORECASE,
)
#: What xargs exits with if the command did with 1 to 125, and with 255.
_FAILED = (123, 124)


class Pbs:
    dialect = "pbs"
    own_id = "${PBS_JOBID%%.*}"
    own_index = "${PBS_ARRAY_INDEX:-${PBS_ARRAYID:-}}"
    own_hosts = """awk '!seen[$0]++' "$PBS_NODEFILE\""""

    def __init__(self, shell: Shell, settings: Settings) -> None:
        self._shell, self._settings = shell, settings
        server = settings.server
        self._env = {"PBS_DEFAULT": server, "PBS_SERVER": server} if server else {}

    @cached_property
    def flavour(self) -> Dialect:
        """PBS Pro and OpenPBS, or Torque. The server need not be up to tell."""
        if self._settings.dialect:
            return self._settings.dialect
        done = self._run("qstat", "--version")
        if "pbs_version" in done.text:
            return "pbspro"
        if re.search(r"^version: \d", f"{done.text}\n{done.stderr}", re.IGNORECASE | re.MULTILINE):
            return "torque"
        raise Outage(
            f"`qstat --version` is not PBS's ({done.text.strip()[:100] or done.complaint}): "
            "set the site's option bin, or dialect"
        )

    def largest_array(self) -> int:
        """The least of the server's limit and its queues', since a job may go to any."""
        limits = [int(n) for n in _ARRAY_LIMIT.findall(self._server)]
        limits = limits or [_DEFAULT_ARRAY_LIMITS[self.flavour]]
        return min(limits + [int(n) for n in _ARRAY_LIMIT.findall(self._ask("qstat", "-Q", "-f"))])

    def directives(self, request: Request) -> list[str]:
        return arguments(request, self.flavour)

    def submit(self, request: Request, script: str) -> str:
        words = self.directives(request)
        if "-q" in words:
            self._check_server(words[words.index("-q") + 1])
        done = self._run("qsub", *words, stdin=script.encode(errors="surrogateescape"))
        if made := _ID.findall(done.text):
            return str(made[-1])
        complaint = done._replace(stderr=done.stderr.partition("usage: qsub")[0]).complaint
        if not done.status or _PASSING.search(complaint):
            raise Outage(complaint if done.status else f"qsub gave no id: {done.text[:200]!r}")
        if _FULL.search(complaint):
            raise Full(complaint)
        # A site's hooks and filters refuse in any words, so a lost answer can look like a refusal.
        if found := self.find(request.name):
            return found
        raise Refused(complaint)

    def element(self, array: str, index: int) -> str:
        return f"{array.removesuffix('[]')}[{index}]"

    def find(self, name: str) -> str | None:
        if self.flavour == "torque":
            # Its qselect knows only elements, which are named apart.
            named = (id for id, seen in self.poll(()).items() if seen.name == name)
            return next(map(_whole, named), None)
        done = self._run("qselect", "-x", "-u", self._user, "-N", name)
        if _NO_HISTORY in done.stderr:
            done = self._run("qselect", "-u", self._user, "-N", name)
        return next(iter(_ID.findall(_answer(done))), None)

    def poll(self, ids: Collection[str]) -> dict[str, Seen]:
        if self.flavour == "torque":
            # It would connect once for each id. It lists ended jobs for as long as it keeps them.
            return self._read(self._ask("qstat", "-f", "-t", "-u", self._user))
        return self._read(self._for_each(map(_whole, ids), "qstat", "-f", "-w", "-t", "-E"))

    def history(self, ids: Collection[str]) -> dict[str, Seen]:
        if self.flavour == "torque":
            return {}
        listed = self._for_each(ids, "qstat", "-x", "-f", "-w", "-E")
        return self._read(listed, is_history=True)

    def cancel(self, ids: Collection[str]) -> None:
        self._for_each(ids, "qdel")

    def last_words(self, log: str) -> Ending | None:
        return verdicts.last_words(log)

    @cached_property
    def _user(self) -> str:
        return self._ask("id", "-un").strip()

    @cached_property
    def _server(self) -> str:
        return self._ask("qstat", "-B", "-f")

    def _check_server(self, queue: str) -> None:
        """Ids are kept without their server, so a job on another could not be followed."""
        if not (wanted := queue.partition("@")[2]):
            return
        known = re.findall(r"^(?:Server:|\s+server_host =) (\S+)", self._server, re.MULTILINE)
        if _host(wanted) not in map(_host, [*known, self._settings.server or ""]):
            raise Refused(
                f"the queue {queue} is on another server: add a site with option server={wanted}"
            )

    def _read(self, text: str, is_history: bool = False) -> dict[str, Seen]:
        if text.strip() and "Job Id: " not in text:
            raise Outage(f"qstat's answer is not a list of jobs: {text.strip()[:200]!r}")
        # Only where history is kept does an element with no record mean that it never ran.
        return {
            id: verdicts.seen(id, job, self.flavour)
            for id, job in verdicts.jobs(text)
            if not id.endswith("[]") and (is_history or not qstat.is_stand_in(job))
        }

    def _for_each(self, ids: Iterable[str], *argv: str) -> str:
        """In as few calls as fit. That a job has gone is no failure."""
        if not (stdin := "\0".join(dict.fromkeys(ids)).encode()):
            return ""
        done = self._run("xargs", "-0", *argv, stdin=stdin)
        said = [line for line in done.stderr.splitlines() if line.strip()]
        if done.status in _FAILED and said and all(map(_GONE.search, said)):
            return done.text
        others = (line for line in said if not (_GONE.search(line) or line.startswith("xargs: ")))
        return _answer(done._replace(stderr="\n".join(others) or done.stderr))

    def _ask(self, *argv: str) -> str:
        return _answer(self._run(*argv))

    def _run(self, *argv: str, stdin: bytes = b"") -> Done:
        done = self._shell.run(argv, stdin, self._env)
        if done.status == 127:
            raise Outage(f"{done.complaint}: set the site's option bin to where PBS's commands are")
        return done


def _answer(done: Done) -> str:
    if done.status or "cannot connect" in done.stderr:
        raise Outage(done.complaint)
    return done.text


def _whole(id: str) -> str:
    """An element's array, or the job itself."""
    number, bracket, _ = id.partition("[")
    return f"{number}[]" if bracket else id


def _host(server: str) -> str:
    return re.split("[.:]", server.lower())[0]
