"""The dependencies of `-W depend=` and `--dependency`."""

from typing import cast, get_args

from jobledger.domain.errors import BadInput
from jobledger.domain.job.ids import WHOLE, job_id
from jobledger.domain.job.spec import Dependency, DependencyKind
from jobledger.domain.resources.job_id import JobId

KINDS = get_args(DependencyKind)


def dependencies(kind: str, ids: list[str]) -> tuple[Dependency, ...]:
    """The ids are this ledger's, so a server's name after one is passed over."""
    if kind not in KINDS:
        raise BadInput(
            f"a dependency of the kind {kind!r} is not supported: use {', '.join(KINDS)}, "
            "on the job that has to wait"
        )
    if not ids:
        raise BadInput(f"{kind} names no job: write {kind}:ID")
    return tuple(
        Dependency(
            cast(DependencyKind, kind), job_id(id.number, WHOLE if id.index is None else id.index)
        )
        for id in map(JobId.parse, ids)
    )
