"""What is said of a site: its machines, its directories, and how to reach it."""

from typing import Literal

from msgspec import Struct

DirectoryType = Literal["sharedScratch", "sharedStorage", "localScratch", "localStorage"]
Operation = Literal["all", "get", "put"]
#: Values by key, by namespace (`env`, `pegasus`, `condor`, ...).
Profiles = dict[str, dict[str, str | int | float | bool]]
#: What a catalog says that has no effect here, such as its `x-*` keys; each value as JSON text.
Extensions = dict[str, str]

_ARCH_SYNONYMS = {"amd64": "x86_64", "arm64": "aarch64"}


class FileServer(Struct, frozen=True, omit_defaults=True):
    url: str
    operation: Operation = "all"
    profiles: Profiles = {}
    extensions: Extensions = {}


class Directory(Struct, frozen=True, omit_defaults=True):
    type: DirectoryType
    #: Absolute, unless only remote file servers reach it, as with a bucket.
    path: str
    #: Pegasus's `sharedFileSystem`.
    shared: bool | None = None
    file_servers: tuple[FileServer, ...] = ()
    extensions: Extensions = {}


class Grid(Struct, frozen=True, omit_defaults=True):
    type: str
    contact: str
    scheduler: str
    job_type: str | None = None
    #: Its other attributes, by the names that a Pegasus catalog gives them.
    attributes: dict[str, str | int] = {}
    extensions: Extensions = {}


class Description(Struct, frozen=True, omit_defaults=True):
    """Whatever is None or empty was not said, and for an amount that means no bound."""

    #: One that is not installed, such as `condor`, leaves the site to workers started there.
    executor: str | None = None
    #: What the executor needs to know, such as a Kubernetes namespace.
    options: dict[str, str] = {}

    arch: str | None = None
    os: str | None = None
    os_release: str | None = None
    os_version: str | None = None
    tags: tuple[str, ...] = ()

    #: The most that its jobs may hold at once, whatever its workers offer. Memory is in bytes.
    cpus: int | None = None
    memory: int | None = None
    gpus: int | None = None
    #: Countable things that jobs ask for by name, such as licences.
    resources: dict[str, int] = {}
    #: The longest walltime that a job may ask for, in seconds.
    walltime: float | None = None

    directories: tuple[Directory, ...] = ()
    grids: tuple[Grid, ...] = ()
    profiles: Profiles = {}
    extensions: Extensions = {}


UNDESCRIBED = Description()


def plain_arch(arch: str) -> str:
    return _ARCH_SYNONYMS.get(arch.lower(), arch.lower())


def with_directory(
    directories: tuple[Directory, ...], use: str, path: str | None
) -> tuple[Directory, ...]:
    """With one plain directory, or none, in place of those for `scratch` or for `storage`."""
    others = tuple(each for each in directories if not each.type.lower().endswith(use))
    if path is None:
        return others
    type: DirectoryType = "sharedScratch" if use == "scratch" else "sharedStorage"
    return (*others, Directory(type, path, None, (FileServer(f"file://{path}"),)))
