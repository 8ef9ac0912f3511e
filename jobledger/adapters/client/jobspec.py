"""A job as people describe it, in Python or in a native file."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from json import JSONDecoder
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
)

from jobledger.adapters.client.times import parse_time
from jobledger.domain import strict_json
from jobledger.domain.job import volumes
from jobledger.domain.job.roles import totals
from jobledger.domain.job.spec import Array, Dependency, Framework, Role, Spec, Volume, VolumeKind
from jobledger.domain.quantities import parse_duration, parse_size

#: The validation context of a file, where a bare number is no size or duration.
FROM_FILE = "file"

_TEXT = {"type": "string"}
_SCALAR = {"type": ["string", "number", "boolean"]}
_TEXTS = {"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR}]}


def _size(value: object, info: ValidationInfo) -> int | None:
    if value is None or (type(value) is int and info.context != FROM_FILE):
        return value
    return parse_size(str(value))


def duration(value: object, info: ValidationInfo) -> float | None:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, int | float) and info.context != FROM_FILE and abs(value) < 1e15:
        return value
    return None if value is None else parse_duration(str(value))


def _words(value: object) -> object:
    if isinstance(value, str | int | os.PathLike):
        value = [value]
    if isinstance(value, list | tuple):
        return [os.fspath(word) if isinstance(word, os.PathLike) else word for word in value]
    return value


def _command(value: object) -> object:
    return ["/bin/sh", "-c", value] if isinstance(value, str) and value.strip() else _words(value)


def _path(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _array(value: object) -> object:
    if isinstance(value, range) and value:
        return f"{value[0]}-{value[-1]}:{value.step}"
    if type(value) is int or (isinstance(value, str) and value.strip().isdigit()):
        raise ValueError(f"write {value}-{value} for one element, or 1-{value} for that many")
    if isinstance(value, list):
        return ",".join(map(str, value))
    return value


def _start(value: object) -> datetime | str | None:
    if value is None:
        return None
    moment = value if isinstance(value, datetime) else str(value)
    _microseconds(moment)
    return moment


def _microseconds(value: datetime | str) -> int:
    return parse_time(value, lambda: time.time_ns() // 1000)


def _dependencies(texts: Sequence[str]) -> tuple[Dependency, ...]:
    return tuple(dependency for text in texts for dependency in Dependency.parse(text))


def _checked(parse: Callable[[Any], object]) -> AfterValidator:
    return AfterValidator(lambda value: value if value is None else (parse(value), value)[1])


Words = Annotated[
    Sequence[str], BeforeValidator(_words), AfterValidator(tuple), WithJsonSchema(_TEXTS)
]
Path = Annotated[str | None, BeforeValidator(_path)]
Pairs = Annotated[
    dict[str, str] | None, WithJsonSchema({"type": "object", "additionalProperties": _SCALAR})
]
Count = Annotated[int, Field(ge=-(10**9), le=10**9)]
Command = Annotated[
    Sequence[str] | str, BeforeValidator(_command), AfterValidator(tuple), WithJsonSchema(_TEXTS)
]
Size = Annotated[str | int | None, PlainValidator(_size), WithJsonSchema(_TEXT)]


class RoleSpec(BaseModel):
    """Replicas that play the same part in a distributed job. Amounts are for each replica."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    replicas: Count = Field(default=1, description="How many.")
    command: Command = Field(default=(), description="Default: the job's, or else the image's.")
    image: str | None = Field(default=None, description="Default: the job's.")
    cpus: float = Field(default=1, ge=-(10**9), le=10**9, description="CPUs, such as 2 or 0.5.")
    memory: Size = Field(default=None, description="Memory, such as 4gb.")
    gpus: Count = Field(default=0, description="GPUs.")
    env: Pairs = Field(default=None, description="Variables to set, beside the job's.")


class VolumeSpec(BaseModel):
    """Storage that a job's containers mount."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    kind: VolumeKind
    source: str = Field(description="SERVER:/PATH, ACCOUNT/SHARE, or a claim's name.")
    mount: str = Field(description="Where it appears in each container.")
    read_only: bool = False
    secret: str | None = Field(
        default=None,
        description="Where an Azure account's key is: a Secret's name, or vault:VAULT/SECRET.",
    )


def _roles(given: Mapping[str, RoleSpec]) -> tuple[Role, ...]:
    return tuple(Role(name.lower(), **dict(role)) for name, role in given.items())


def _volumes(given: Sequence[VolumeSpec]) -> tuple[Volume, ...]:
    """Checked before the log has them, since a key may stand where its name should."""
    found = tuple(Volume(**dict(volume)) for volume in given)
    for volume in found:
        for problem in volumes.problems(volume):
            raise ValueError(problem)
    return found


class JobSpec(BaseModel):
    """A job: a command or a Python function, and what it needs."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    command: Command = Field(
        default=(), description="A program and its arguments, or one line for /bin/sh."
    )
    function: str | None = Field(
        default=None, description="An importable function, as module:name."
    )
    args: list[Any] | tuple[Any, ...] = Field(
        default=(), description="The function's arguments: JSON."
    )
    kwargs: dict[str, Any] | None = Field(default=None, description="Its keyword arguments: JSON.")
    name: str | None = Field(default=None, description="A name, which need not be unique.")

    cpus: Count = Field(default=1, description="CPUs to set aside.")
    memory: Size = Field(default=None, description="Memory to set aside and enforce, such as 4gb.")
    gpus: Count = Field(default=0, description="GPUs to set aside.")
    walltime: Annotated[
        str | float | timedelta | None, PlainValidator(duration), WithJsonSchema(_TEXT)
    ] = Field(
        default=None, description="The longest that an attempt may run, such as 90m or 1:30:00."
    )
    site: Words = Field(
        default=(), description="The site, or sites, where it may run. Default: any."
    )
    banned_sites: Words = Field(default=(), description="Sites where it may not.")
    arch: str | None = Field(default=None, description="The site's architecture, such as x86_64.")
    os: str | None = Field(default=None, description="The site's system, such as linux or rhel.")
    tags: Words = Field(default=(), description="Tags that the site must have, all of them.")
    resources: dict[str, Count] | None = Field(
        default=None, description="Amounts of a site's own resources, such as licences."
    )

    image: str | None = Field(default=None, description="The container image, on Kubernetes.")
    framework: Framework | None = Field(default=None, description="What its roles run.")
    roles: dict[str, RoleSpec] | None = Field(
        default=None, description="A distributed job's replicas, by role, such as worker or ps."
    )
    volumes: Annotated[Sequence[VolumeSpec], _checked(_volumes)] = Field(
        default=(), description="NFS, Azure or PVC storage for its containers."
    )

    array: Annotated[
        str | None,
        BeforeValidator(_array),
        _checked(Array.parse),
        WithJsonSchema({"type": ["string", "array"]}),
    ] = Field(
        default=None, description="Indices, such as 1-100, 0-20:2,50, or 1-100%4 for four at once."
    )
    after: Annotated[Words, _checked(_dependencies)] = Field(
        default=(), description="Dependencies, such as afterok:41. An id alone means afterok."
    )
    singleton: bool = Field(
        default=False, description="Wait for the owner's earlier jobs of this name."
    )
    priority: Count = Field(default=0, description="Higher goes first.")
    start_after: Annotated[datetime | str | None, PlainValidator(_start), WithJsonSchema(_TEXT)] = (
        Field(default=None, description="Do not start before this time, such as 'in 2h'.")
    )
    hold: bool = Field(default=False, description="Submit it held.")
    retries: Count | None = Field(default=None, description="Retries after its own failures.")
    never_twice: bool = Field(
        default=False, description="Never start it again once it may have run."
    )

    inputs: Words = Field(
        default=(),
        description="Files, directories, globs, SB: names or LFN: names for its sandbox.",
    )
    input_data: Words = Field(default=(), description="Logical file names that it reads.")
    outputs: Words = Field(default=(), description="Files or globs to keep from each attempt.")
    output_data: Words = Field(
        default=(), description="Files to copy to the site's storage on success."
    )

    chdir: Path = Field(default=None, description="The directory to start in.")
    env: Pairs = Field(default=None, description="Variables to set. They are stored in the log.")
    inherit_env: Words = Field(
        default=(),
        description="Variables to take from the submitter, kept out of the log; * is all.",
    )
    secrets: Words = Field(default=(), description="Variables whose values the worker supplies.")
    stdin: Path = Field(default=None, description="A file to read as standard input.")
    stdout: Path = Field(
        default=None, description="A file for stdout too; {id} and {attempt} are filled in."
    )
    stderr: Path = Field(default=None, description="The same, for stderr.")

    owner: str | None = Field(
        default=None, description="A name or a certificate DN. Default: the OS user."
    )
    group: str | None = Field(default=None, description="Default: the OS user's group.")
    setup: str | None = Field(
        default=None, description="The deployment's name. Default: the policy's."
    )
    vo: str | None = Field(
        default=None, description="The virtual organisation of its logical file names."
    )
    type: str | None = Field(
        default=None, description="Only type user, the default, has a limit on LFNs."
    )
    account: str | None = Field(default=None, description="The account to charge.")
    project: str | None = Field(default=None, description="The project that it belongs to.")
    queue: str | None = Field(default=None, description="A scheduler's queue or partition.")
    labels: Pairs = Field(default=None, description="Names and values to find it by.")

    def stored_fields(self) -> dict[str, Any]:
        """The fields that were given, under the names and in the forms that the log stores."""
        given = self.__dict__
        found: dict[str, Any] = {}
        for name in self.__pydantic_fields_set__:
            if (value := given[name]) is not None:
                stored_name, convert = _STORED_AS.get(name) or (name, None)
                found[stored_name] = value if convert is None else convert(value)
        if "roles" in found:
            return totals(found["roles"])._asdict() | found
        return found

    def to_spec(self) -> Spec:
        return Spec(**self.stored_fields())


_STORED_AS: dict[str, tuple[str, Callable[[Any], object] | None]] = {
    "args": ("args", strict_json.encode),
    "kwargs": ("kwargs", strict_json.encode),
    "site": ("sites", None),
    "inputs": ("input_sandbox", None),
    "array": ("array", Array.parse),
    "after": ("after", _dependencies),
    "roles": ("roles", _roles),
    "volumes": ("volumes", _volumes),
    "start_after": ("start_after", _microseconds),
}


_PARTS: dict[str, tuple[str, type[BaseModel]]] = {
    "roles": ("role", RoleSpec),
    "volumes": ("volume", VolumeSpec),
}


def faults(invalid: ValidationError) -> list[Any]:
    """Its errors. Of very many, only the first, since each would take over a kilobyte."""
    if invalid.error_count() <= 10_000:
        return invalid.errors()
    first, _ = JSONDecoder().raw_decode(invalid.json(include_url=False, include_input=False), 1)
    return [first | {"loc": tuple(first["loc"])}]


def describe(error: Any) -> str:
    """One of a `ValidationError`'s errors, in words."""
    if error["type"] == "extra_forbidden":
        from difflib import get_close_matches

        name = str(error["loc"][-1])
        what, model = _PARTS.get(error["loc"][0], ("job", JobSpec))
        near = get_close_matches(name.lower().replace("-", "_"), model.model_fields, 1)
        remedy = f"did you mean {near[0]!r}?" if near else "`jobledger schema` lists them"
        return f"a {what} has no field {name!r}: {remedy}"
    message = error["msg"].removeprefix("Value error, ")
    place = ".".join(map(str, error["loc"][: 3 if _PARTS.keys() & error["loc"][:1] else 1]))
    return f"{place}: {message[0].lower()}{message[1:]}" if error["loc"] else message
