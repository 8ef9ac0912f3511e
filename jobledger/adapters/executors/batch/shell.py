"""Running commands on a cluster's login node: here, or through the user's own `ssh`."""

import os
import re
import shutil
import signal
import subprocess
import tarfile
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import IO, NamedTuple

from jobledger.adapters.executors.batch.settings import Settings
from jobledger.adapters.executors.local import environment

_MARK = "jobledger-shell"
#: All that the remote shell ever parses, on one line and with no `!`, for csh's sake. The words
#: come on stdin. The marks set the command's output apart from a login script's, and its exit
#: status from ssh's own.
_RELAY = (
    "/bin/sh -c 'IFS= read -r d; PATH=${d:+$d:}$PATH; read -r n; while [ $n -gt 0 ]; do "
    'IFS= read -r w; case $w in *\\\\*) w=$(printf %bx "$w"); w=${w%x};; esac; '
    'set -- "$@" "$w"; n=$((n-1)); done; '
    f'echo {_MARK}; echo {_MARK} >&2; "$@"; echo "{_MARK} $?" >&2\''
)
_RELAYED = re.compile(rf"{_MARK}\n(.*){_MARK} (\d+)\n", re.DOTALL)
#: What a scheduler's commands need to find it. A job inherits their variables, so they get no more.
_NEEDED = re.compile(
    r"SLURM_(CONF|CONF_SERVER)|PBS_(CONF_FILE|DEFAULT|SERVER|EXEC|HOME)|KRB5.*|LD_LIBRARY_PATH"
)
#: A login script may export these. They would hide jobs from a command, or make it wait.
_MISLEADING = {
    "sbatch": "SBATCH_WAIT SBATCH_ARRAY_INX",
    "squeue": "SQUEUE_ACCOUNT SQUEUE_LICENSES SQUEUE_NAMES SQUEUE_PARTITION SQUEUE_QOS "
    "SQUEUE_USERS",
    "scancel": "SCANCEL_ACCOUNT SCANCEL_INTERACTIVE SCANCEL_NAME SCANCEL_PARTITION SCANCEL_QOS "
    "SCANCEL_STATE SCANCEL_USER SCANCEL_WCKEY",
}
#: A connection that a killed worker leaves closes by itself after this many idle seconds.
_LINGER = 120


class Outage(Exception):
    """The login node or the scheduler gave no answer. What was asked may have been done."""


class Done(NamedTuple):
    status: int
    stdout: bytes
    stderr: str

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def complaint(self) -> str:
        """Its stderr, on one line."""
        lines = dict.fromkeys(filter(None, map(str.strip, self.stderr.splitlines())))
        return "; ".join(lines)[:1000] or f"exit status {self.status}"


class Shell:
    """Any thread may use it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.is_remote = settings.ssh is not None
        #: How often each program has been run.
        self.calls: Counter[str] = Counter()
        # A socket's path is short, so it cannot be under the worker's directory.
        self._control = tempfile.mkdtemp(prefix="jl-ssh-") if self.is_remote else None

    def run(
        self,
        argv: Sequence[str],
        stdin: bytes | IO[bytes] = b"",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Done:
        """A missing program has status 127. `env` shows in `ps`, so it is not for secrets."""
        self.calls[argv[0]] += 1
        unset = (f"-u{name}" for name in _MISLEADING.get(argv[0], "").split())
        words = ["env", *unset, *(f"{name}={value}" for name, value in (env or {}).items()), *argv]
        with tempfile.TemporaryFile() as given:
            if self.is_remote:
                given.write(f"{self._settings.bin or ''}\n{len(words)}\n".encode())
                for word in map(os.fsencode, words):
                    given.write(word.replace(b"\\", b"\\\\").replace(b"\n", b"\\n") + b"\n")
            if isinstance(stdin, bytes):
                given.write(stdin)
            else:
                shutil.copyfileobj(stdin, given)
            given.seek(0)
            timeout = timeout or self._settings.timeout
            if not self.is_remote:
                return _run(argv[0], words, given, self._variables(), timeout)
            done = _run(argv[0], self._ssh("--", self._host, _RELAY), given, None, timeout)
        if not (relayed := _RELAYED.search(done.stderr)):
            raise Outage(f"ssh {self._host}: {done.complaint}")
        return Done(int(relayed[2]), done.stdout.partition(f"{_MARK}\n".encode())[2], relayed[1])

    def script(self, code: str, *arguments: str, items: Iterable[str] = ()) -> bytes:
        """The output of our own bash `code`, which reads `items` from stdin, each ended by NUL."""
        stdin = b"".join(os.fsencode(item) + b"\0" for item in items)
        done = self.run(["bash", "-c", code, "jobledger", *arguments], stdin)
        if done.status:
            raise Outage(done.complaint)
        return done.stdout

    def put(self, directory: str, sources: Mapping[str, str]) -> None:
        """Copy files and trees of this machine, in order, to these names under a directory."""
        with tempfile.TemporaryFile() as archive:
            with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
                for name, path in sources.items():
                    tar.add(path, name)
            # A slow line may take ten seconds for each megabyte.
            timeout = self._settings.timeout + archive.tell() / 100_000
            archive.seek(0)
            done = self.run(["tar", "-xmof", "-", "-C", directory], archive, timeout=timeout)
        if done.status:
            raise Outage(f"cannot write in {directory}: {done.complaint}")

    def close(self) -> None:
        if self._control is not None:
            if os.listdir(self._control):
                with suppress(Outage):
                    _run("ssh", self._ssh("-O", "exit", "--", self._host), None, None, 5)
            shutil.rmtree(self._control, ignore_errors=True)

    @property
    def _host(self) -> str:
        return str(self._settings.ssh)

    def _ssh(self, *rest: str) -> list[str]:
        options = (
            "BatchMode=yes", "ControlMaster=auto", f"ControlPath={self._control}/s",
            f"ControlPersist={_LINGER}", "ServerAliveInterval=15", "ClearAllForwardings=yes",
            "RemoteCommand=none",
        )  # fmt: skip
        config = ["-F", self._settings.ssh_config] if self._settings.ssh_config else []
        return ["ssh", "-Tx", *config, *(f"-o{option}" for option in options), *rest]

    def _variables(self) -> dict[str, str]:
        env = environment.of_worker(is_own_job=False)
        env |= {name: os.environ[name] for name in os.environ if _NEEDED.fullmatch(name)}
        if self._settings.bin:
            env["PATH"] = f"{self._settings.bin}:{env.get('PATH', os.defpath)}"
        return env


def _run(
    name: str, argv: list[str], stdin: IO[bytes] | None, env: dict[str, str] | None, timeout: float
) -> Done:
    """Output goes to files, since ssh's lasting connection would hold a pipe open."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            process = subprocess.Popen(
                argv, stdin=stdin or subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=env,
                cwd="/", start_new_session=True,
            )  # fmt: skip
        except OSError as error:
            raise Outage(f"cannot run {argv[0]}: {error.strerror}") from None
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise Outage(f"{name} gave no answer in {timeout:g} s") from None
        if status < 0:
            raise Outage(f"{name} was killed by signal {-status}")
        stdout.seek(0)
        stderr.seek(0)
        return Done(status, stdout.read(), stderr.read().decode(errors="replace"))
