"""Storage on a host that is reached by SSH. Like today's `scp`, it speaks SFTP for both schemes."""

import os
import posixpath
import stat
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from paramiko import SFTPClient

from jobledger.adapters.storage.server import Progress, check_inside, partial_name
from jobledger.adapters.storage.ssh import Connection
from jobledger.domain.errors import Refused

#: The largest read that every server answers, and how much is asked for ahead.
_PIECE, _WINDOW = 32 << 10, 16 << 20


def connect(url: str, progress: Progress) -> "Host":
    authority, _, path = url.partition("://")[2].partition("/")
    parts = urlsplit(f"//{authority}")
    if not parts.hostname or parts.password is not None:
        raise Refused("write sftp://USER@HOST:PORT/PATH, and log in by key and not by password")
    # `hostname` is in lower case, and the aliases in an ssh config need not be.
    host = parts.hostname if "[" in authority else authority.rpartition("@")[2].partition(":")[0]
    user = parts.username and unquote(parts.username)
    connection: Any = Connection(host, user, parts.port, progress)
    try:
        client = SFTPClient(connection)
        home, _, below = (path := unquote(path)).partition("/")
        root = f"{client.normalize('.')}/{below}" if home == "~" else f"/{path}"
    except BaseException:
        connection.close()
        raise
    return Host(client, posixpath.normpath(f"/{root.lstrip('/')}"), progress)


class Host:
    def __init__(self, client: SFTPClient, root: str, progress: Progress) -> None:
        self._client, self._root, self._progress = client, root, progress

    def fetch(self, lfn: str, target: str) -> None:
        path = self._resolve(posixpath.join(self._root, lfn[1:]))
        found = self._client.stat(path)
        mode, size = found.st_mode or 0, found.st_size or 0
        if not stat.S_ISREG(mode):
            raise Refused("it is not a regular file")
        with open(target, "wb") as writer:
            # paramiko keeps what it reads ahead until the file is closed, so each window opens it.
            for start in range(0, size, _WINDOW):
                offsets = range(start, min(start + _WINDOW, size), _PIECE)
                with self._client.open(path, "rb") as file:
                    for piece in file.readv([(at, min(_PIECE, size - at)) for at in offsets]):
                        writer.write(piece)
                        self._progress.made()
            now = self._client.stat(path)
            if (writer.tell(), now.st_size, now.st_mtime) != (size, size, found.st_mtime):
                raise Refused("it changed while it was being read")
        os.chmod(target, mode & 0o777 | 0o400)

    def create(self, lfn: str, source: str) -> None:
        directory, name = posixpath.split(posixpath.join(self._root, lfn[1:]))
        self._make(directory)
        if self._has(target := posixpath.join(directory, name)):
            raise FileExistsError
        partial = posixpath.join(directory, partial_name())
        try:
            self._client.put(source, partial, self._progress.made)
            with suppress(PermissionError):
                self._client.chmod(partial, os.stat(source).st_mode & 0o777)
            self._rename(partial, target)
        except BaseException:
            with suppress(Exception):
                self._client.remove(partial)
            raise

    def remove(self, lfn: str) -> None:
        self._client.remove(posixpath.join(self._root, lfn[1:]))

    def close(self) -> None:
        self._client.close()

    def _rename(self, partial: str, target: str) -> None:
        """SFTP's own rename never replaces a file, but does not say why it failed."""
        try:
            self._client.rename(partial, target)
        except (ConnectionError, TimeoutError):
            raise
        except OSError:
            if self._has(target):
                raise FileExistsError from None
            raise

    def _make(self, directory: str) -> None:
        """Each directory is checked before another is made in it."""
        if not self._has(directory):
            self._make(posixpath.dirname(directory))
            try:
                self._client.mkdir(directory)
            except OSError:
                if not self._has(directory):  # Another job may have made it.
                    raise
        if len(directory) > len(self._root):
            self._resolve(directory)

    def _has(self, path: str) -> bool:
        try:
            self._client.lstat(path)
        except FileNotFoundError:
            return path == "/"
        return True

    def _resolve(self, path: str) -> str:
        real = self._client.normalize(path)
        check_inside(real, self._client.normalize(self._root))
        return real
