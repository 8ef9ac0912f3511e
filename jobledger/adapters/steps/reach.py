"""What the worker may read and write for a step, since it does so with rights of its own."""

import os

from jobledger.domain.errors import Forbidden
from jobledger.domain.job.work import Fence
from jobledger.domain.site import homes, locations
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order


class Reach:
    """Each method raises `Forbidden`."""

    def __init__(self, order: Order, site: Site, user: str, is_remote: bool) -> None:
        assert order.spec.work is not None
        self._owner, self._user, self._is_remote = order.owner, user, is_remote
        self._roots = [_real(root) for root in locations.storage_roots(site)]
        self._fence = None
        if fence := order.spec.work.placement.fence:
            self._fence = Fence(fence.owner, (*map(_real, fence.roots), *self._roots))

    def path(self, path: str) -> None:
        if self._fence:
            homes.check(self._fence, os.path.realpath(path), os.path.isdir(path))

    def mapped(self, path: str, is_output: bool) -> None:
        """Where jobs run elsewhere, another owner's could not open this machine's files itself."""
        self.path(path)
        if self._is_remote and self._owner != self._user:
            lfn = self._in_storage(path, f"on this site {self._user}'s worker opens mapped files")
            if is_output and homes.owner_of(lfn) != self._owner:
                raise Forbidden(
                    f"on this site {self._user}'s worker stores outputs, so map {self._owner}'s "
                    f"into their own directory in its storage, and not to {path}"
                )

    def uri(self, uri: str, is_prefix: bool) -> None:
        if self._fence:
            homes.check(self._fence, uri, is_prefix)
        if self._owner != self._user:
            self._in_storage(uri, f"S3 is read with {self._user}'s keys")

    def _in_storage(self, place: str, why: str) -> str:
        for root in self._roots:
            if (lfn := homes.lfn_of(_real(place), root)) not in (None, "/"):
                return str(lfn)
        raise Forbidden(
            f"{why}, so {self._owner}'s steps may name only what is in the site's storage, "
            f"and not {place}"
        )


def _real(place: str) -> str:
    return place if place.startswith(locations.S3) else os.path.realpath(place)
