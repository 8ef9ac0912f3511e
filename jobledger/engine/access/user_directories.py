"""An owner's directory in storage, /VO/user/INITIAL/OWNER, is closed to other submitters."""

from jobledger.domain import sanity
from jobledger.domain.errors import Forbidden
from jobledger.domain.job.spec import Spec


def check(spec: Spec, owner: str) -> None:
    for lfn in sanity.lfns([*spec.input_data, *filter(sanity.is_lfn, spec.input_sandbox)]):
        _check_is_no_others(lfn, owner)
    for entry in sanity.lfns(spec.output_data):
        # A VO with slashes in it would move the job's own directory.
        lfn = entry if entry.startswith("/") else f"{sanity.user_directory(spec, owner)}/{entry}"
        _check_is_no_others(lfn, owner)
        # An output may be a directory, and its files are stored below its name.
        if len(parts := _parts(lfn)) < 4 and _leads_to_users(parts):
            raise Forbidden(
                f"the output {lfn} lies above users' directories: name one further down, such "
                f"as in {sanity.user_directory(spec, owner)}"
            )


def _check_is_no_others(lfn: str, owner: str) -> None:
    parts = _parts(lfn)
    if len(parts) >= 4 and _leads_to_users(parts) and parts[3] != owner:
        raise Forbidden(f"{lfn} is in {parts[3]}'s directory, and this token is {owner}'s")


def _parts(lfn: str) -> list[str]:
    """As storage reads it. Storage refuses `..` itself."""
    return [part for part in lfn.split("/") if part not in ("", ".")]


def _leads_to_users(parts: list[str]) -> bool:
    return all(p.lower() == "user" for p in parts[1:2]) and all(len(p) == 1 for p in parts[2:3])
