"""The chain of named checks that every job passes through when it is submitted."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Protocol

from msgspec import Struct

from jobledger.domain.capacity import resource_name_problem
from jobledger.domain.job import roles, volumes
from jobledger.domain.job.events import Problem, SanityPassed
from jobledger.domain.job.spec import Spec
from jobledger.domain.policy.state import Policy
from jobledger.domain.quantities import format_size

LFN_PREFIX = "LFN:"
SANDBOX_PREFIX = "SB:"

_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class World(Protocol):
    """What a check may ask about things outside the job."""

    def has_site(self, name: str) -> bool: ...
    def has_job(self, id: str) -> bool: ...
    def has_sandbox(self, owner: str, name: str) -> bool: ...
    def has_data(self, lfn: str) -> bool: ...


class Candidate(Struct, frozen=True, gc=False):
    """A job under check, with the defaults for its identity filled in."""

    spec: Spec
    owner: str
    group: str
    #: What the submitter found wrong with the local files of the input sandbox.
    file_problems: Sequence[str]
    policy: Policy
    world: World


#: Gives every problem that it finds, or None if the job has nothing that it looks at.
Check = Callable[[Candidate], Sequence[str] | None]


def run(chain: Mapping[str, Check], candidate: Candidate) -> tuple[SanityPassed, list[Problem]]:
    """The checks that ran, and every problem that they found."""
    ran: tuple[str, ...] = ()
    problems: list[Problem] = []
    for name, check in chain.items():
        found = check(candidate)
        if found is not None:
            ran += (name,)
            if found:
                problems += [Problem(name, message) for message in found]
    return _passed(ran), problems


_passed = lru_cache(maxsize=256)(SanityPassed)


def asks_the_world(spec: Spec) -> bool:
    """Whether any of `CHECKS` would look something up for this spec."""
    return bool(spec.sites or spec.after or spec.input_sandbox or spec.output_data)


def resolve_owner(owner: str, policy: Policy) -> str:
    return policy.dn_map.get(owner, owner)


def sandbox_size_problem(size: int, policy: Policy) -> str | None:
    if size <= policy.max_sandbox_size:
        return None
    return (
        f"the input files hold more than a sandbox's {format_size(policy.max_sandbox_size)}: "
        "keep large data in storage, or raise the policy's max_sandbox_size"
    )


def lfns(entries: Sequence[str]) -> list[str]:
    """Logical file names with blank entries dropped, and with no `LFN:` in front."""
    return [_bare(entry.strip()) for entry in entries if entry.strip()]


def user_directory(spec: Spec, owner: str) -> str:
    return f"/{spec.vo or 'local'}/user/{owner[0]}/{owner}"


def is_lfn(entry: str) -> bool:
    return entry[:4].upper() == LFN_PREFIX


def is_local_file(entry: str) -> bool:
    return bool(entry.strip()) and not is_lfn(entry) and not entry.startswith(SANDBOX_PREFIX)


def _bare(entry: str) -> str:
    return entry[4:] if is_lfn(entry) else entry


def description(job: Candidate) -> list[str]:
    spec = job.spec
    problems = []
    if spec.function is not None:
        if spec.command:
            problems.append("give a command or a function, not both")
        if spec.function.startswith("__main__:"):
            problems.append(
                "a worker cannot import __main__: write module:name with the script's name "
                "(fit:f for fit.py), and keep what submits under `if __name__ == '__main__'`"
            )
        elif not _is_function_name(spec.function):
            problems.append(f"write the function as module:name, not {spec.function!r}")
    elif spec.work and spec.work.type != "Job":
        pass  # The step's request says what to run.
    elif not spec.command or not spec.command[0].strip():
        if spec.command or not (spec.image or spec.roles):
            problems.append("there is nothing to run: give a command or a function")
    elif "\0" in "".join(spec.command):
        problems.append("the command holds a NUL character, which no program can be given")
    if spec.cpus < 1:
        problems.append(f"cpus must be 1 or more, not {spec.cpus}")
    if spec.gpus < 0:
        problems.append(f"gpus must be 0 or more, not {spec.gpus}")
    if spec.memory is not None and spec.memory <= 0:
        problems.append("memory must be above 0")
    if spec.walltime is not None and spec.walltime <= 0:
        problems.append("walltime must be above 0")
    if spec.retries or spec.env or spec.secrets or spec.outputs or spec.sites or spec.after:
        problems += _rarer_problems(spec, job.world)
    if spec.roles or spec.framework or spec.volumes or spec.image is not None:
        problems += _container_problems(spec)
    for name, amount in spec.resources.items() if spec.resources else ():
        problems += filter(None, [resource_name_problem(name)])
        if amount < 0:
            problems.append(f"the amount of {name} must be 0 or more, not {amount}")
    if spec.singleton and not spec.name:
        problems.append("a singleton needs a name, since it waits for others of that name")
    return problems


@lru_cache(maxsize=1024)
def _is_function_name(text: str) -> bool:
    module, _, name = text.partition(":")
    parts = (*module.split("."), *name.split("."))
    return all(part.isidentifier() for part in parts)


def _container_problems(spec: Spec) -> Iterator[str]:
    if spec.roles or spec.framework:
        yield from roles.problems(spec)
    for role in spec.roles:
        yield from _environment_problems(role.env)
    for image in (spec.image, *(role.image for role in spec.roles)):
        if image is not None and not re.fullmatch(r"[\w.:/@+\[\]-]+", image, re.ASCII):
            yield f"{image!r} does not name an image: write it as python:3.12"
    for volume in spec.volumes:
        yield from volumes.problems(volume)
    if len({volume.mount for volume in spec.volumes}) < len(spec.volumes):
        yield "two volumes have the same mount"


def _environment_problems(env: Mapping[str, str] | None) -> Iterator[str]:
    for name, value in (env or {}).items():
        if not name or "=" in name or "\0" in name + value:
            yield f"{name!r} cannot be set in an environment"


def _rarer_problems(spec: Spec, world: World) -> Iterator[str]:
    if spec.retries and spec.retries < 0:
        yield f"retries must be 0 or more, not {spec.retries}"
    elif spec.retries and spec.never_twice:
        yield "a job that must never run twice cannot have retries"
    yield from _environment_problems(spec.env)
    for name in spec.secrets:
        if not _VARIABLE.fullmatch(name):
            yield f"the secret {name!r} must be named as a variable is"
    for name in spec.outputs:
        if not name or name.startswith("/") or ".." in name.split("/"):
            yield f"the output {name!r} must be a path inside the job's directory"
    sites = [site for site in spec.sites if site not in spec.banned_sites]
    if spec.sites and not sites:
        yield "every site that the job asks for is also banned"
    elif sites and not any(map(world.has_site, sites)):
        yield f"there is no site {' or '.join(sites)}: choose one of `site list` with --site"
    for dependency in spec.after:
        if not world.has_job(dependency.job):
            yield f"{dependency} names a job that does not exist, or that is only observed"


def input_data(job: Candidate) -> list[str] | None:
    if not job.spec.input_data or not (names := lfns(job.spec.input_data)):
        return None
    vo = job.spec.vo or job.policy.vo
    problems = [] if vo else ["a job with input data needs a VO: give --vo, or `policy set vo=…`"]
    for name in names:
        if vo and not name.startswith(f"/{vo}/"):
            problems.append(f"the input {name!r} must begin with /{vo}/")
        problems += _path_problems(name)
    return problems


def _path_problems(lfn: str) -> Iterator[str]:
    if "//" in lfn:
        yield f"the LFN {lfn!r} holds //"
    if ".." in lfn.split("/"):
        yield f"the LFN {lfn!r} holds .."


def input_count(job: Candidate) -> list[str] | None:
    if not job.spec.input_data or (job.spec.type or "user").lower() != "user":
        return None
    count, limit = len(lfns(job.spec.input_data)), job.policy.max_lfns
    if count > limit:
        return [f"a user job may have {limit} input files, and this has {count}: split it"]
    return []


def identity(job: Candidate) -> list[str]:
    problems = []
    owner = job.owner
    if not owner.strip():
        problems.append("the job has no owner")
    elif "=" in owner:
        problems.append(f"no owner is known for the DN {owner!r}: add it to the policy's dn_map")
    if not job.group.strip():
        problems.append("the job has no group")
    if not (job.spec.setup or job.policy.setup):
        problems.append("the job has no setup: give one, or `policy set setup=…`")
    return problems


def input_sandbox(job: Candidate) -> list[str] | None:
    if not job.spec.input_sandbox:
        return None
    problems = list(job.file_problems)
    for entry in job.spec.input_sandbox:
        if is_lfn(entry):
            if not _bare(entry).startswith("/"):
                problems.append(f"the sandbox entry {entry!r} must continue with / after LFN:")
            problems += _path_problems(_bare(entry))
        elif entry.startswith(SANDBOX_PREFIX) and not job.world.has_sandbox(job.owner, entry):
            problems.append(f"{job.owner} has no sandbox {entry}: store it with `sandbox put`")
    return problems


def output_data(job: Candidate) -> list[str] | None:
    if not job.spec.output_data:
        return None
    problems: list[str] = []
    for name in lfns(job.spec.output_data):
        problems += (faults := list(_path_problems(name)))
        # A plain file name gets an LFN with the job's id in it, which cannot exist yet.
        if not faults and name.startswith("/") and job.world.has_data(name):
            problems.append(f"the output {name} already exists in storage")
    return problems


CHECKS: dict[str, Check] = {
    "description": description,
    "input-data": input_data,
    "input-count": input_count,
    "identity": identity,
    "input-sandbox": input_sandbox,
    "output-data": output_data,
}
