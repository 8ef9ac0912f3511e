"""Owners' directories in storage, /VO/user/INITIAL/OWNER, by LFN, by path and by S3 URI."""

import posixpath

from jobledger.domain.errors import Forbidden
from jobledger.domain.job.work import Fence
from jobledger.domain.site.locations import S3


def owner_of(lfn: str) -> str | None:
    parts = _parts(lfn)
    return parts[3] if len(parts) >= 4 and _leads_to_users(parts) else None


def is_above(lfn: str) -> bool:
    """Whether, as a directory, it could hold an owner's."""
    return len(parts := _parts(lfn)) < 4 and _leads_to_users(parts)


def lfn_of(place: str, root: str) -> str | None:
    """What a path or an S3 URI is called in the storage at `root`, if it lies there."""
    inner, outer = _plain(place), _plain(root)
    return inner[len(outer) - 1 :] if inner.startswith(outer) else None


def check(fence: Fence, place: str, is_directory: bool) -> None:
    """Raises `Forbidden`. `place` is an absolute path, or an S3 URI."""
    for root in fence.roots:
        lfn = lfn_of(place, root)
        if lfn is not None and (other := owner_of(lfn)) not in (None, fence.owner):
            raise Forbidden(f"{place} is in {other}'s directory, and this run is {fence.owner}'s")
        holds = lfn_of(root, place) is not None or (lfn is not None and is_above(lfn))
        if is_directory and (holds or _could_go_on(place, root, lfn)):
            remedy = "name one further down" + ", or end it with /" * place.startswith(S3)
            raise Forbidden(f"{place} could hold other users' directories: {remedy}")


def _could_go_on(place: str, root: str, lfn: str | None) -> bool:
    """A prefix in S3 need not end with a whole name: `user/b/bo` takes `user/b/bob` too."""
    if not place.startswith(S3) or place.endswith("/") or len(_parts(place)) < 3:
        return False
    if lfn is None:
        return _plain(root).startswith(_plain(place)[:-1])
    if len(parts := _parts(lfn)) == 2:
        return "user".startswith(parts[1].lower())
    return len(parts) == 4 and _leads_to_users(parts)


def _plain(place: str) -> str:
    return "".join(f"{part}/" for part in ["", *_parts(posixpath.normpath(place))])


def _parts(lfn: str) -> list[str]:
    """As storage reads it. Storage refuses `..` itself."""
    return [part for part in lfn.split("/") if part not in ("", ".")]


def _leads_to_users(parts: list[str]) -> bool:
    return all(p.lower() == "user" for p in parts[1:2]) and all(len(p) == 1 for p in parts[2:3])
