"""From a file server's URL to the code that speaks its scheme, which is imported on demand."""

import re
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple
from urllib.parse import quote

from jobledger.adapters.storage.server import Progress, Server
from jobledger.domain.errors import Refused
from jobledger.domain.site import locations


class _Scheme(NamedTuple):
    #: The module here that has its `connect`, and the extra that installs `library`.
    name: str
    library: str | None = None


_HTTP, _SFTP = _Scheme("http", "aiohttp"), _Scheme("sftp", "paramiko")
_SCHEMES = {
    "file": _Scheme("directory"),
    "http": _HTTP,
    "https": _HTTP,
    "s3": _Scheme("s3", "s3fs"),
    "scp": _SFTP,
    "sftp": _SFTP,
}


def connect(url: str, progress: Progress) -> Server:
    server: Server = import_module(f"{__package__}.{check(url)}").connect(url, progress)
    return server


def check(url: str) -> str:
    """Refuses a URL that this installation cannot use, and asks no server."""
    name = "file" if url.startswith("/") else url.partition(":")[0].lower()
    if name not in _SCHEMES:
        raise Refused(
            f"Jobledger lacks the scheme {name}: give the site a file server that has one of "
            + ", ".join(_SCHEMES)
        )
    scheme = _SCHEMES[name]
    if scheme.library and find_spec(scheme.library) is None:
        raise Refused(
            f"{name} needs an extra on the worker: pip install '.[{scheme.name}]' in a clone"
        )
    return scheme.name


def public(url: str, lfn: str = "") -> str:
    """A file's URL for the log: with no password, nor a query, which could hold a token."""
    if (path := locations.local_path(url)) is not None:
        url = locations.file_url(path)
    elif url.lower().startswith("http"):
        url = re.split("[?#]", url)[0]
    url = re.sub(r"(//[^/:]*):[^/]*@", r"\1@", url, count=1)
    return url.removesuffix("/") + quote(lfn) if lfn else url
