"""Storing a file on each of a site's file servers, reading it back, and removing it."""

import os
import tempfile
from contextlib import closing
from pathlib import Path

from jobledger.adapters.checking.finding import Fault
from jobledger.adapters.storage import schemes
from jobledger.adapters.storage.server import Progress
from jobledger.domain.site import locations
from jobledger.domain.site.state import Site


def try_servers(site: Site) -> str:
    writable, readable = (locations.file_servers(site, way) for way in ("put", "get"))
    urls, said = list(dict.fromkeys(writable + readable)), []
    for url in urls:
        try:
            _try(url, url in writable, url in readable)
        except Exception as error:  # Each library has errors of its own.
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            said.append(f"{schemes.public(url)}: {reason}")
    if said:
        raise Fault(
            "; ".join(said),
            f"give this user access to it, or name another: jobledger site set {site.name} "
            "--storage DIR",
        )
    if not urls:
        return "it has none, so its jobs cannot use logical files"
    return f"tried {', '.join(map(schemes.public, urls))}"


def _try(url: str, may_put: bool, may_get: bool) -> None:
    lfn = f"/jobledger-check-{os.urandom(6).hex()}"
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(schemes.connect(url, Progress(lambda: True))) as server,
    ):
        sent, back = Path(directory, "sent"), Path(directory, "back")
        if not may_put:
            try:
                return server.fetch(lfn, str(back))
            except FileNotFoundError:
                return None  # It has answered.
        sent.write_text(lfn)
        server.create(lfn, str(sent))
        try:
            if may_get:
                server.fetch(lfn, str(back))
                if back.read_bytes() != sent.read_bytes():
                    raise OSError("a file came back changed")
        finally:
            server.remove(lfn)
