"""A site as people describe it: in a file, in options or in Python."""

import json
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    model_validator,
)

from jobledger.adapters.client.jobspec import faults
from jobledger.adapters.formats.sites import pegasus
from jobledger.domain.quantities import parse_duration, parse_size
from jobledger.domain.site.credentials import Place
from jobledger.domain.site.description import (
    Directory,
    DirectoryType,
    Extensions,
    FileServer,
    Grid,
    Operation,
    Profiles,
    with_directory,
)


def _text(value: object) -> str:
    if isinstance(value, dict | list) or value is None:
        raise ValueError("write one value here")
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _choice(*choices: str) -> PlainValidator:
    def choose(value: object) -> str:
        for choice in choices:
            if _text(value).strip().lower() == choice.lower():
                return choice
        raise ValueError(f"{value!r} is not one of {', '.join(choices)}")

    return PlainValidator(choose)


def _tags(value: object) -> tuple[str, ...]:
    texts = map(_text, value if isinstance(value, list | tuple | set) else [value])
    return tuple(dict.fromkeys(filter(None, (t.strip() for it in texts for t in it.split(",")))))


def _key(key: str) -> str:
    if not re.fullmatch(r"(?!x-)[\w.+-]+", key, re.ASCII):
        raise ValueError("a profile's key is made of letters, digits and . _ + -")
    return key


def _profile_value(value: object) -> str | int | float:
    return value if type(value) is int or type(value) is float else _text(value)


Text = Annotated[str, BeforeValidator(_text)]
Word = Annotated[Text, AfterValidator(str.strip), Field(min_length=1)]
Count = Annotated[int, BeforeValidator(_text), Field(ge=0, le=10**9)]
Values = dict[Annotated[str, AfterValidator(_key)], Annotated[Any, PlainValidator(_profile_value)]]
Namespaces = dict[Annotated[str, _choice(*pegasus.NAMESPACES)], Values]


class _Entry(BaseModel):
    """A mapping of a site file. Keys that are only kept go into `extensions`."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    KEPT: ClassVar[tuple[str, ...]] = ()

    extensions: Extensions = Field(default={}, alias="\0")

    @model_validator(mode="before")
    @classmethod
    def _sort(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError("write a mapping of names and values here")
        kept = {key: _text(given[key]) for key in cls.KEPT if given.get(key) is not None}
        own = _without_extensions({k: v for k, v in given.items() if k not in kept}, "", kept)
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in (key for key in own if key not in known):
            raise _Unknown(key, [name for name in known if name != "\0"])
        return own | {"\0": {key: json.dumps(value) for key, value in kept.items()}}


class _Unknown(ValueError):
    def __init__(self, key: str, known: Sequence[str]) -> None:
        near = get_close_matches(key.lower(), known, 1)
        remedy = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(known)}"
        super().__init__(f"there is no such field here: {remedy}")
        self.key = key


def _without_extensions(given: dict[str, Any], path: str, kept: dict[str, Any]) -> dict[str, Any]:
    """`x-` keys may also stand among profiles, and are then kept under their path."""
    own = {}
    for key, value in given.items():
        if key.startswith("x-"):
            kept[path + key] = value
        elif isinstance(value, dict) and (path + key == "profiles" or path == "profiles/"):
            own[key] = _without_extensions(value, f"{path}{key}/", kept)
        elif value is not None or path.count("/") == 2:
            own[key] = value
    return own


class _FileServer(_Entry):
    url: Word
    operation: Annotated[Operation, _choice(*get_args(Operation))] = "all"
    profiles: Namespaces = {}

    def stored(self) -> FileServer:
        return FileServer(self.url, self.operation, self.profiles, self.extensions)


class _Directory(_Entry):
    KEPT = ("freeSize", "totalSize")

    type: Annotated[DirectoryType, _choice(*get_args(DirectoryType))]
    path: Text = ""
    shared: bool | None = Field(default=None, alias="sharedFileSystem")
    servers: list[_FileServer] = Field(alias="fileServers", min_length=1)

    def stored(self) -> Directory:
        path = self.path or re.sub(r"^[\w+.-]+://[^/]*", "", self.servers[0].url) or "/"
        servers = tuple(server.stored() for server in self.servers)
        return Directory(self.type, path, self.shared, servers, self.extensions)


class _Grid(_Entry):
    type: Annotated[str, _choice(*pegasus.GRID_TYPES, *pegasus.OLD_GRID_TYPES)]
    contact: Word
    scheduler: Annotated[str, _choice(*pegasus.SCHEDULERS, *pegasus.OLD_SCHEDULERS)]
    jobtype: Annotated[str | None, _choice(*pegasus.JOB_TYPES)] = None
    freeMem: Text | None = None
    totalMem: Text | None = None
    maxCount: Text | None = None
    maxCPUTime: Text | None = None
    runningJobs: Count | None = None
    jobsInQueue: Count | None = None
    idleNodes: Count | None = None
    totalNodes: Count | None = None

    def stored(self) -> Grid:
        names = {*pegasus.GRID_TEXTS, *pegasus.GRID_COUNTS}
        rest = self.model_dump(include=names, exclude_none=True)
        return Grid(self.type, self.contact, self.scheduler, self.jobtype, rest, self.extensions)


class _Grid5(_Grid):
    type: Annotated[str, _choice(*pegasus.GRID_TYPES)]
    scheduler: Annotated[str, _choice(*pegasus.SCHEDULERS)]


class Fields(_Entry):
    """What every kind of site file can say."""

    directories: list[_Directory] = []
    grids: Sequence[_Grid] = []
    profiles: Namespaces = {}

    def stored(self) -> dict[str, Any]:
        """The fields that were given, as a description has them."""
        found = {name: getattr(self, name) for name in self.model_fields_set}
        for name in found.keys() & {"directories", "grids"}:
            found[name] = tuple(each.stored() for each in found[name])
        return {name: value for name, value in found.items() if name != "extensions" or value}


class Pegasus4(Fields):
    arch: Annotated[str | None, _choice(*pegasus.ARCHES)] = None
    os: Annotated[str | None, _choice(*pegasus.SYSTEMS)] = Field(default=None, alias="os.type")
    os_release: Text | None = Field(default=None, alias="os.release")
    os_version: Text | None = Field(default=None, alias="os.version")


class Pegasus5(Pegasus4):
    grids: Sequence[_Grid5] = []


class Native(Fields):
    executor: Annotated[Word, AfterValidator(str.lower)] | None = None
    options: dict[Word, Text] = {}
    arch: Word | None = None
    os: Word | None = None
    os_release: Text | None = None
    os_version: Text | None = None
    tags: Annotated[tuple[str, ...], PlainValidator(_tags)] = ()
    cpus: Count | None = None
    memory: Annotated[int | None, PlainValidator(lambda it: parse_size(_text(it)))] = None
    gpus: Count | None = None
    resources: dict[str, Count] = {}
    walltime: Annotated[float | None, PlainValidator(lambda it: parse_duration(_text(it)))] = None
    #: Short for a directory with a `file` server, and for profiles.
    scratch: Word | None = None
    storage: Word | None = None
    env: Values = {}

    def stored(self) -> dict[str, Any]:
        found = super().stored()
        for use in ("scratch", "storage"):
            if path := found.pop(use, None):
                found["directories"] = with_directory(found.get("directories", ()), use, path)
        if env := found.pop("env", None):
            profiles: Profiles = found.get("profiles", {})
            found["profiles"] = profiles | {"env": profiles.get("env", {}) | env}
        return found


def problem(invalid: ValidationError) -> tuple[Place, str]:
    """Where the first fault is, and what it is."""
    error = faults(invalid)[0]
    place = tuple(step for step in error["loc"] if step != "[key]")
    if isinstance(cause := error.get("ctx", {}).get("error"), _Unknown):
        place += (cause.key,)
    if error["type"] == "missing":
        return place, "this is missing: add it"
    if error["type"] == "too_short":
        return place, "this is empty: fill it in"
    message = error["msg"].removeprefix("Value error, ").replace("dictionary", "mapping")
    return place, message[0].lower() + message[1:]


def dotted(place: Iterable[str | int]) -> str:
    return "".join(f"[{it}]" if isinstance(it, int) else f".{it}" for it in place).lstrip(".")
