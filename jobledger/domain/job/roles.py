"""The rules of distributed jobs, which are those of Kubeflow's operators wherever they run."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from jobledger.domain.job.spec import Framework, Role, Spec

#: Each framework's roles. The first replica of the first that a job has is its chief.
ROLES: dict[Framework, tuple[str, ...]] = {
    "tensorflow": ("chief", "master", "worker", "ps", "evaluator"),
    "pytorch": ("master", "worker"),
}
MOST_REPLICAS = 10_000


class Totals(NamedTuple):
    cpus: int
    memory: int | None
    gpus: int


def totals(roles: Sequence[Role]) -> Totals:
    """What all replicas need together. A part of a CPU is rounded up."""
    return Totals(
        max(math.ceil(round(sum(role.cpus * role.replicas for role in roles), 6)), 1),
        sum((role.memory or 0) * role.replicas for role in roles) or None,
        sum(role.gpus * role.replicas for role in roles),
    )


def with_roles(spec: Spec, framework: Framework | None, roles: Sequence[Role]) -> Spec:
    return replace(spec, framework=framework, roles=tuple(roles), **totals(roles)._asdict())


def chief(spec: Spec) -> Role:
    """The role whose first replica speaks for the job: its output is the job's."""
    order = ROLES[spec.framework] if spec.framework else ()
    return next((r for name in order for r in spec.roles if r.name == name), spec.roles[0])


def problems(spec: Spec) -> Iterator[str]:
    if spec.framework is None:
        yield "a job with roles needs a framework: tensorflow or pytorch"
        return
    names, known = [role.name for role in spec.roles], ROLES[spec.framework]
    if spec.function is not None or spec.script is not None:
        yield "roles run commands, not a function or a scheduler's script"
    if spec.framework == "tensorflow":
        if not {"chief", "master", "worker"} & set(names):
            yield "a tensorflow job needs a role named worker, chief or master"
        if {"chief", "master"} <= set(names):
            yield "a tensorflow job may have a chief or a master, not both"
    elif "master" not in names and not (names and _is_elastic(spec)):
        yield "a pytorch job needs a role named master"
    for role in spec.roles:
        if role.name not in known:
            yield f"{spec.framework} has no role {role.name!r}: use {', '.join(known)}"
        yield from (f"role {role.name}: {problem}" for problem in _of_role(role, spec))
    if len(set(names)) < len(names):
        yield "two roles have the same name"
    if names and totals(spec.roles) != (spec.cpus, spec.memory, spec.gpus):
        yield "a job's cpus, memory and gpus are the totals of its roles: set them on each role"


def _is_elastic(spec: Spec) -> bool:
    """Its workers elect a leader among themselves."""
    return '"elasticPolicy"' in (spec.operator_settings or "")


def _of_role(role: Role, spec: Spec) -> Iterator[str]:
    if not 1 <= role.replicas <= MOST_REPLICAS:
        yield f"replicas must be from 1 to {MOST_REPLICAS:,}, not {role.replicas}"
    elif role.replicas > 1 and role.name in ("chief", "master"):
        yield f"it may have one replica, not {role.replicas}"
    if not (role.command or spec.command or role.image or spec.image):
        yield "there is nothing to run: give a command or an image"
    if "\0" in "".join(role.command):
        yield "the command holds a NUL character, which no program can be given"
    if role.cpus <= 0:
        yield f"cpus must be above 0, not {role.cpus:g}"
    if role.gpus < 0:
        yield f"gpus must be 0 or more, not {role.gpus}"
    if role.memory is not None and role.memory <= 0:
        yield "memory must be above 0"
