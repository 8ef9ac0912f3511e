"""An owner's directory in storage, /VO/user/INITIAL/OWNER, is closed to other submitters."""

from collections.abc import Iterable

from jobledger.domain import sanity
from jobledger.domain.errors import Forbidden
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.work import Fence
from jobledger.domain.site import homes, locations
from jobledger.domain.site.state import Site


def check(spec: Spec, owner: str) -> None:
    for lfn in sanity.lfns([*spec.input_data, *filter(sanity.is_lfn, spec.input_sandbox)]):
        _check_is_no_others(lfn, owner)
    for entry in sanity.lfns(spec.output_data):
        # A VO with slashes in it would move the job's own directory.
        lfn = entry if entry.startswith("/") else f"{sanity.user_directory(spec, owner)}/{entry}"
        _check_is_no_others(lfn, owner)
        # An output may be a directory, and its files are stored below its name.
        if homes.is_above(lfn):
            raise Forbidden(
                f"the output {lfn} lies above users' directories: name one further down, such "
                f"as in {sanity.user_directory(spec, owner)}"
            )


def fence(sites: Iterable[Site], owner: str) -> Fence:
    """A step's paths and URIs may be known only when it begins, so its run carries the rule."""
    roots = {root for site in sites for root in locations.storage_roots(site)}
    return Fence(owner, tuple(sorted(roots)))


def _check_is_no_others(lfn: str, owner: str) -> None:
    if (other := homes.owner_of(lfn)) not in (None, owner):
        raise Forbidden(f"{lfn} is in {other}'s directory, and this token is {owner}'s")
