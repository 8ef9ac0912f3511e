"""A connection to a host's SFTP subsystem, made by OpenSSH.

Only `ssh` itself honours all of a user's configuration and known hosts: includes, jump hosts,
certificates and revoked keys. fsspec's own SFTP reads neither, and by default trusts any key.
"""

import math
import os
import select
import shlex
import socket
import subprocess
import tempfile
import time
from contextlib import suppress

from jobledger.adapters.storage.server import Progress, silence
from jobledger.domain.errors import Refused

#: Nobody is there to answer a question, and a transfer needs nothing but the subsystem.
_OPTIONS = (
    *("BatchMode=yes", "StrictHostKeyChecking=yes", "ControlMaster=no", "RemoteCommand=none"),
    *("ClearAllForwardings=yes", "ForwardAgent=no", "ForwardX11=no", "PermitLocalCommand=no"),
)


class Connection:
    """What paramiko's SFTP client needs of a channel."""

    def __init__(self, host: str, user: str | None, port: int | None, progress: Progress) -> None:
        self._progress = progress
        program, *own = shlex.split(os.environ.get("JOBLEDGER_SSH_COMMAND") or "ssh")
        options = (*_OPTIONS, f"ConnectTimeout={math.ceil(progress.timeout) + 1}")
        command = [program, *own, "-T", *(f"-o{option}" for option in options)]
        command += [*(("-l", user) if user else ()), *(("-p", str(port)) if port else ())]
        self._said = tempfile.TemporaryFile()  # noqa: SIM115
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(progress.timeout)
        try:
            self._process = subprocess.Popen(
                [*command, "-s", "--", host, "sftp"],
                stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=self._said,
                env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"}, start_new_session=True,
            )  # fmt: skip
        except OSError as error:
            self._socket.close()
            self._said.close()
            raise Refused(f"cannot run {program}: {error.strerror}; install OpenSSH") from None
        finally:
            theirs.close()

    def send(self, data: bytes) -> int:
        try:
            return self._socket.send(data)
        except TimeoutError:
            raise self._abandon(silence(self._progress.timeout)) from None
        except OSError:
            raise self._lost() from None

    def recv(self, size: int) -> bytes:
        began, progress = time.monotonic(), self._progress
        while not self.recv_ready(100):
            silent = time.monotonic() - began
            if silent > progress.timeout or (silent > 2 and not progress.is_wanted()):
                raise self._abandon(silence(round(silent)))
        with suppress(OSError):
            if data := self._socket.recv(size):
                return data
        raise self._lost()

    def recv_ready(self, milliseconds: int = 0) -> bool:
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(milliseconds))

    def get_name(self) -> str:
        return "ssh"

    def close(self) -> None:
        self._socket.close()
        try:
            self._process.wait(1)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._said.close()

    def _abandon(self, error: TimeoutError) -> TimeoutError:
        """Otherwise every request that cleans up would wait as long again."""
        self._socket.shutdown(socket.SHUT_RDWR)
        self._process.terminate()
        return error

    def _lost(self) -> ConnectionError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self._said.seek(0)
        text = self._said.read().decode(errors="replace")
        said = " ".join(line.strip() for line in text.strip().splitlines()[-2:])[-500:]
        if "Host key verification failed" in said:
            said += " Check its key, and put it in known_hosts of the worker's user"
        return ConnectionError(f"ssh: {said or 'the connection was closed'}")
