"""Staging logical files in and out, through the first of a site's file servers that works."""

import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Literal

from jobledger.adapters.storage import schemes
from jobledger.adapters.storage.server import Progress, Server, Unwanted
from jobledger.domain.errors import Refused
from jobledger.domain.job.events import File
from jobledger.domain.site import locations
from jobledger.domain.site.state import Site


def stage_in(
    site: Site, targets: Mapping[str, str], is_wanted: Callable[[], bool] = lambda: True
) -> tuple[File, ...]:
    """Copy each LFN to its path. Raises `Refused` with what every server said."""
    names = {lfn: _plain(lfn) for lfn in targets}
    progress = Progress(is_wanted)
    found: dict[str, File] = {}
    said: dict[str, list[str]] = {lfn: [] for lfn in targets}
    for url in _servers(site, "get") if targets else ():
        if not (missing := [lfn for lfn in targets if lfn not in found]):
            break
        with _Visit(url, progress) as visit:
            for lfn in missing:
                if visit.attempt("fetch", names[lfn], targets[lfn]):
                    found[lfn] = _record("input", lfn, targets[lfn], url)
                else:
                    said[lfn].append(visit.complaint)
                    with suppress(FileNotFoundError):
                        os.unlink(targets[lfn])
    if missing := [lfn for lfn in targets if lfn not in found]:
        others = f" (nor {len(missing) - 1} more)" if missing[1:] else ""
        raise Refused(f"cannot get the input {missing[0]}{others}: {'; '.join(said[missing[0]])}")
    return tuple(found[lfn] for lfn in targets)


def stage_out(
    site: Site, sources: Mapping[str, str], is_wanted: Callable[[], bool] = lambda: True
) -> tuple[File, ...]:
    """Store each path as its LFN: all on one server, or none. Nothing is ever replaced."""
    names = {lfn: _plain(lfn) for lfn in sources}
    if not sources:
        return ()
    progress, said = Progress(is_wanted), []
    for url in _servers(site, "put"):
        with _Visit(url, progress) as visit:
            stored: list[File] = []
            for lfn, source in sources.items():
                file = _record("data", lfn, source, url)
                if not visit.attempt("create", names[lfn], source):
                    break
                stored.append(file)
            else:
                return tuple(stored)
            error = visit.error
            said.append(
                f"the output {lfn} already exists at {schemes.public(url)}"
                if isinstance(error, FileExistsError)
                else f"{lfn}: {visit.complaint}"
            )
            progress.is_wanted = lambda: True
            left = [file.name for file in stored if not visit.attempt("remove", names[file.name])]
            progress.is_wanted = is_wanted
            if left:
                said.append(f"{', '.join(left)} could not be removed again: {visit.complaint}")
            if left or isinstance(error, FileExistsError | Unwanted):
                break
    raise Refused("; ".join(said))


def check_can_store(site: Site) -> None:
    """Refuses before a job runs what would be refused after it. It asks no server."""
    said = []
    for url in _servers(site, "put"):
        try:
            schemes.check(url)
        except Refused as error:
            said.append(f"{schemes.public(url)}: {error}")
        else:
            return
    raise Refused(f"its output could not be stored, so it was not run: {'; '.join(said)}")


class _Visit:
    """One server's turn. Once it has proved dead, it is not waited for again."""

    def __init__(self, url: str, progress: Progress) -> None:
        self._url, self._progress = url, progress
        self._server: Server | None = None
        self._is_dead = False
        #: The last that it raised.
        self.error: Exception | None = None

    def __enter__(self) -> "_Visit":
        return self

    def __exit__(self, *_: object) -> None:
        if self._server is not None:
            with suppress(Exception):
                self._server.close()

    def attempt(self, action: Literal["fetch", "create", "remove"], *arguments: str) -> bool:
        if self._is_dead:
            return False
        try:
            self._progress.made()
            self._server = self._server or schemes.connect(self._url, self._progress)
            getattr(self._server, action)(*arguments)
        except Exception as error:  # Each library has errors of its own, and none may end a worker.
            self.error = error
            self._is_dead = not self._server or isinstance(error, ConnectionError | TimeoutError)
            return False
        return True

    @property
    def complaint(self) -> str:
        error = self.error
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if isinstance(error, FileNotFoundError):
            reason = "no such file"
        return f"{schemes.public(self._url)}: {reason.encode(errors='replace').decode()}"


def _servers(site: Site, operation: Literal["get", "put"]) -> list[str]:
    if urls := locations.file_servers(site, operation):
        return urls
    raise Refused(
        f"site {site.name} has no storage with a file server for {operation}: describe one, "
        f"or name a directory with `site set {site.name} --storage`"
    )


def _plain(lfn: str) -> str:
    """Checked here too, since the sanity checks can be switched off."""
    first, *parts = lfn.split("/")
    if first or not parts or parts[-1] == "." or {"", ".."} & set(parts) or "\0" in lfn:
        raise Refused(f"{lfn!r} is not the path of a file inside the site's storage")
    return "".join(f"/{part}" for part in parts if part != ".")


def _record(role: Literal["input", "data"], lfn: str, path: str, url: str) -> File:
    with open(path, "rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
        return File(role, lfn, file.tell(), sha256=checksum, url=schemes.public(url, _plain(lfn)))
