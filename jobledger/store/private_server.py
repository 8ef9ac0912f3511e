"""The PostgreSQL server that Jobledger keeps for one user. It listens on no network."""

import fcntl
import os
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import quote

from jobledger.domain.errors import Unreachable

_SETTINGS = """
listen_addresses = ''
port = 5432
unix_socket_permissions = 0700
shared_buffers = 512MB
max_wal_size = 2GB
jit = off
# A failed statement's parameters can hold a job's private environment.
log_min_error_statement = panic
log_error_verbosity = terse
log_checkpoints = off
"""
#: A socket's whole path must fit in 108 bytes, and pg_ctl hands it to a shell.
_USABLE_FOR_SOCKETS = re.compile(r"[\w./-]{1,85}", re.ASCII)


class PrivateServer:
    def __init__(self, home: str, user: str) -> None:
        self.directory = os.path.join(os.path.realpath(home), "postgres")
        self.data = os.path.join(self.directory, "data")
        self.log = os.path.join(self.directory, "server.log")
        self._user = user
        self._sockets = os.path.join(self.directory, "run")
        if not _USABLE_FOR_SOCKETS.fullmatch(self._sockets):
            path = os.fsencode(self.directory)
            name = f"{zlib.crc32(path):08x}{zlib.adler32(path):08x}"
            self._sockets = f"/tmp/jobledger-{os.geteuid()}-{name}"

    @property
    def exists(self) -> bool:
        return os.path.isdir(self.data)

    def url(self) -> str:
        """Where the server listens, once it is safe to look for it there."""
        self._check_host()
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            self._check_sockets()
        host = quote(self._sockets, safe="/")
        return f"postgresql:///postgres?host={host}&port=5432&user={quote(self._note('role'))}"

    def start(self) -> None:
        """Start the server, making its data directory the first time."""
        from jobledger.store import programs

        try:
            with self._locked():
                self._check_host()
                if self.pid():
                    return self._await_recovery()
                if not self.exists:
                    self._create(programs.find())
                with suppress(FileExistsError):
                    os.mkdir(self._sockets, 0o700)
                self._check_sockets()
                # After a crash or a reboot, another process may have the id that these name.
                for stale in (f"{self.data}/postmaster.pid", f"{self._sockets}/.s.PGSQL.5432.lock"):
                    if not self._has_backends():
                        with suppress(FileNotFoundError):
                            os.unlink(stale)
                options = f"-k {self._sockets}"
                self._pg_ctl("start", "-t", "600", "-l", "../server.log", "-o", options)
        except OSError as error:
            raise Unreachable(
                f"cannot keep a ledger in {self.directory}: {error.strerror}. "
                "Set JOBLEDGER_HOME to a directory of your own"
            ) from None

    def stop(self) -> bool:
        """False if it was not running."""
        if not self.exists:
            return False
        with self._locked():
            self._check_host()
            if not self.pid():
                return False
            self._pg_ctl("stop", "-t", "600", "-m", "fast")
            with suppress(OSError):
                os.rmdir(self._sockets)
            return True

    def pid(self) -> int | None:
        """The id of the server's process, if it runs."""
        try:
            with open(f"{self.data}/postmaster.pid") as file:
                pid = int(file.readline())
        except (OSError, ValueError):
            return None
        return pid if self._is_ours(pid) else None

    def programs(self) -> str:
        from jobledger.store import programs

        with open(f"{self.data}/PG_VERSION") as file:
            return programs.find(int(file.read()), prefer=self._note("programs"))

    def _is_ours(self, pid: int) -> bool:
        try:
            with open(f"/proc/{pid}/comm") as name:
                is_server = name.read().startswith("post")
            return is_server and os.path.samefile(f"/proc/{pid}/cwd", self.data)
        except OSError:
            return False

    def _has_backends(self) -> bool:
        """The pid file is what keeps a second server off the data while these live on."""
        return any(self._is_ours(int(pid)) for pid in os.listdir("/proc") if pid.isdigit())

    def _await_recovery(self) -> None:
        import time

        from psycopg import pq

        deadline = time.monotonic() + 60
        while pq.PGconn.ping(self.url().encode()) != pq.Ping.OK and time.monotonic() < deadline:
            if not self.pid():
                return
            time.sleep(0.05)

    def _create(self, programs: str) -> None:
        import shutil

        # An interrupted first start must not leave half a data directory under the real name.
        shutil.rmtree(fresh := f"{self.data}.new", ignore_errors=True)
        self._run(
            [f"{programs}/initdb", "-D", "data.new", "-U", self._user, "-E", "UTF8", "--locale=C",
             "--auth-local=trust", "--auth-host=reject"],
            self.directory,
        )  # fmt: skip
        with open(f"{fresh}/postgresql.conf", "a") as file:
            file.write(_SETTINGS)
        for name, text in {"programs": programs, "role": self._user}.items():
            with open(f"{self.directory}/{name}", "w") as file:
                file.write(text)
        os.rename(fresh, self.data)

    def _pg_ctl(self, *arguments: str) -> None:
        # pg_ctl passes paths through a shell, so it gets only relative ones.
        self._run([f"{self.programs()}/pg_ctl", "-D", ".", "-w", *arguments], self.data)

    def _run(self, command: list[str], directory: str) -> None:
        import subprocess

        from jobledger.store.programs import unprivileged

        name = os.path.basename(command[0])
        env = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}
        env |= {key: os.environ[key] for key in ("LD_LIBRARY_PATH",) if key in os.environ}
        done = subprocess.run(
            unprivileged(command), cwd=directory, env=env, stdin=subprocess.DEVNULL,
            capture_output=True, text=True, errors="replace", start_new_session=True, check=False,
        )  # fmt: skip
        if done.returncode:
            said = " ".join(done.stderr.split())
            remedy = "Run as an ordinary user" if said.startswith("unshare") else f"See {self.log}"
            raise Unreachable(f"{name} failed: {said} {remedy}, or name a server with JOBLEDGER_DB")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        os.makedirs(os.path.dirname(self.directory), 0o700, exist_ok=True)
        os.makedirs(self.directory, 0o700, exist_ok=True)
        with open(f"{self.directory}/lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Creating it exclusively settles a race between hosts, even where locks are local.
            with suppress(FileExistsError), open(f"{self.directory}/host", "x") as file:
                file.write(os.uname().nodename)
            yield

    def _note(self, name: str) -> str:
        try:
            with open(f"{self.directory}/{name}") as file:
                return file.read().strip()
        except OSError:
            return self._user if name == "role" else ""

    def _check_host(self) -> None:
        host = self._note("host")
        if host and host != os.uname().nodename:
            raise Unreachable(
                f"the ledger in {self.directory} belongs to the host {host}, and two servers on "
                "one directory would destroy it. Work on that host, or name a shared server with "
                f"JOBLEDGER_DB. If the host was only renamed, remove {self.directory}/host"
            )

    def _check_sockets(self) -> None:
        found = os.lstat(self._sockets)
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
            raise Unreachable(
                f"{self._sockets} is not a private directory of yours, so the ledger's socket "
                "cannot be there. Remove it, or set JOBLEDGER_HOME to another directory"
            )
