"""What a pipeline's step asks of a worker beyond a plain job, and what the worker answers."""

from typing import Literal

from msgspec import Raw, Struct

_NOTHING = Raw(b"{}")


class PropertyFile(Struct, frozen=True, omit_defaults=True):
    """A JSON file that a step writes, for later steps to read with `Std:JsonGet`."""

    name: str
    path: str
    #: The Processing output that it is in. A plain job's is in its own directory.
    output: str | None = None

    @property
    def file_name(self) -> str:
        """Its name among the job's output files."""
        return f"{self.output}/{self.path}" if self.output else self.path


class Size(Struct, frozen=True, omit_defaults=True):
    """Memory is in bytes, and walltime in seconds. None is no bound."""

    cpus: int | None = None
    memory: int | None = None
    gpus: int | None = None
    walltime: float | None = None


class Fence(Struct, frozen=True):
    """Keeps a run out of the directories that other owners have in the sites' storage."""

    owner: str
    #: Paths and S3 URIs.
    roots: tuple[str, ...]


class Placement(Struct, frozen=True, omit_defaults=True):
    """How a run redirects its definition."""

    site: str | None = None
    #: Directories by S3 prefix, and new images by old.
    maps: dict[str, str] = {}
    images: dict[str, str] = {}
    #: Use the host's programs in place of every image.
    on_host: bool = False
    #: New instance types by old, or by `*`. One such instance replaces all that a step asks for.
    instances: dict[str, str] = {}
    #: The most that a step gets, whatever its instances have.
    most: Size | None = None
    #: Set by the server, if a submitter's token started the run.
    fence: Fence | None = None

    def image(self, old: str) -> str:
        return self.images.get(old) or self.images.get("*") or old


class Candidate(Struct, frozen=True, omit_defaults=True):
    """An earlier step with the same arguments. It is a hit if these contents still stand."""

    step: str
    #: SHA-256 by path or URI.
    inputs: dict[str, str] = {}
    outputs: dict[str, str] = {}


class Work(Struct, frozen=True, omit_defaults=True):
    type: Literal["Job", "Processing", "Training", "Transform", "Model", "RegisterModel"]
    #: SageMaker's request for it, with every reference resolved.
    request: Raw = _NOTHING
    placement: Placement = Placement()
    property_files: tuple[PropertyFile, ...] = ()
    #: For a Transform: the request that made its model.
    model: Raw = _NOTHING
    #: For a plain job: the paths that it reads and writes.
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    #: What SageMaker would call the job.
    name: str = ""
    #: For a RegisterModel that may not have the approval it asks for: the one that it gets.
    approval: str | None = None


class Done(Struct, frozen=True, omit_defaults=True):
    """The result of a job that has `Work`."""

    #: What `Steps.NAME.…` refers to: SageMaker's Describe response, or a function's `Result`.
    properties: Raw = _NOTHING
    #: SHA-256 by path or URI: of what it read, before it ran, and of what it wrote.
    inputs: dict[str, str] = {}
    outputs: dict[str, str] = {}
    #: The candidate that made running it needless.
    cached: str | None = None
    #: The job's output file that holds a function's `Result`, if that was too large to be here.
    result_file: str | None = None
