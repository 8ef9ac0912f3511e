"""Where a site keeps logical files, and where its jobs start."""

import re
from typing import Literal
from urllib.parse import quote, unquote

from jobledger.domain.site.description import Directory, DirectoryType, FileServer
from jobledger.domain.site.state import Site

S3 = "s3://"
#: Catalogs write `file://` before a path as it is, so `?` and `#` belong to the path.
_FILE_URL = re.compile(r"file:(?://(?:localhost)?/+|/(?!/))(.*)", re.IGNORECASE | re.DOTALL)


def file_servers(site: Site, operation: Literal["get", "put"]) -> list[str]:
    """The URLs to try, in order. `Site.storage` is read last, and written if nothing else is."""
    urls = [
        _url(directory, server)
        for directory in _directories(site, "sharedStorage", "localStorage")
        for server in directory.file_servers or [FileServer(f"file://{directory.path}")]
        if server.operation in ("all", operation)
    ]
    if site.storage and (operation == "get" or not urls):
        urls.append(file_url(site.storage))
    return list(dict.fromkeys(urls))


def storage_roots(site: Site) -> list[str]:
    """The paths and S3 URIs at which its logical files can be reached without an LFN."""
    directories = _directories(site, "sharedStorage", "localStorage")
    roots = [each.path for each in directories if each.path.startswith("/")]
    for url in (*file_servers(site, "get"), *file_servers(site, "put")):
        if path := local_path(url):
            roots.append(path)
        elif url.lower().startswith(S3):
            first, _, rest = url[len(S3) :].partition("/")
            roots.append(S3 + unquote(rest if "@" in first else f"{first}/{rest}"))
    return list(dict.fromkeys(root.rstrip("/") or "/" for root in roots))


def scratch(site: Site) -> str | None:
    """A path that is not absolute names a place in a bucket, where no job can start."""
    paths = (each.path for each in _directories(site, "localScratch", "sharedScratch"))
    return next((path for path in paths if path.startswith("/")), None)


def file_url(path: str) -> str:
    return f"file://{quote(path)}"


def local_path(url: str) -> str | None:
    """The directory of a file server that is no server: a `file:` URL with no host, or a path."""
    if url.startswith("/"):
        return url
    found = _FILE_URL.fullmatch(url)
    return f"/{unquote(found[1])}" if found else None


def _url(directory: Directory, server: FileServer) -> str:
    """In a URL that only repeats the directory's path, `%` is no escape."""
    return file_url(directory.path) if server.url == f"file://{directory.path}" else server.url


def _directories(site: Site, *types: DirectoryType) -> list[Directory]:
    return [each for kind in types for each in site.description.directories if each.type == kind]
