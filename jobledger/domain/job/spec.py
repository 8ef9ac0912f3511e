"""What a job is asked to do, as the log stores it."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Literal, Self, cast, get_args

from msgspec import Raw, Struct

from jobledger.domain.errors import BadInput
from jobledger.domain.job.ids import parse_id
from jobledger.domain.job.work import Work

MAX_ARRAY_SIZE = 1_000_000

DependencyKind = Literal["after", "afterok", "afternotok", "afterany"]

Framework = Literal["tensorflow", "pytorch"]
VolumeKind = Literal["nfs", "azure", "pvc"]

_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9})(?::(\d{1,9}))?)?", re.ASCII)


class Array(Struct, frozen=True, omit_defaults=True):
    """The indices of an array's elements, and how many of them may be active at once."""

    #: (first, last, step), with `last` included. No index is in two ranges.
    ranges: tuple[tuple[int, int, int], ...]
    throttle: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `1-100`, `0-20:2,50` or `1-100%4`."""
        indices, throttled, throttle = text.replace(" ", "").partition("%")
        if throttled and not (re.fullmatch(r"\d{1,9}", throttle, re.ASCII) and int(throttle)):
            raise BadInput(f"array {text!r}: the throttle after % must be a number above 0")
        ranges = []
        for part in indices.split(","):
            found = _RANGE.fullmatch(part)
            if not found:
                raise BadInput(f"{text!r} is not an array: write 1-100, 0-20:2,50 or 1-100%4")
            first, last, step = int(found[1]), int(found[2] or found[1]), int(found[3] or 1)
            if last < first or not step:
                raise BadInput(f"array {text!r}: {part} is empty; count upwards, by 1 or more")
            ranges.append((first, last, step))
        array = cls(tuple(sorted(ranges)), int(throttle) if throttled else None)
        if array.size > MAX_ARRAY_SIZE:
            raise BadInput(
                f"array {text!r} has {array.size:,} elements, and the limit is "
                f"{MAX_ARRAY_SIZE:,}: split it"
            )
        if any(before[1] >= after[0] for before, after in pairwise(array.ranges)):
            # An index that is named twice is one element, as it is under Slurm.
            return cls(tuple((i, i, 1) for i in sorted(set(array.indices()))), array.throttle)
        return array

    @property
    def size(self) -> int:
        return sum((last - first) // step + 1 for first, last, step in self.ranges)

    def indices(self) -> Iterator[int]:
        return chain.from_iterable(range(a, b + 1, step) for a, b, step in self.ranges)

    def __str__(self) -> str:
        ranges = ",".join(
            str(first) if first == last else f"{first}-{last}" + (f":{step}" if step > 1 else "")
            for first, last, step in self.ranges
        )
        return ranges + (f"%{self.throttle}" if self.throttle else "")


class Dependency(Struct, frozen=True):
    """Wait until `job` has started, succeeded, not succeeded, or ended in any way."""

    kind: DependencyKind
    job: str

    @classmethod
    def parse(cls, text: str) -> tuple[Self, ...]:
        """Read `afterok:1:2,afterany:3`. An id with no kind means `afterok`."""
        found: list[Self] = []
        for part in text.split(","):
            kind, *ids = part.strip().split(":")
            if not ids:
                kind, ids = "afterok", [kind]
            if kind not in get_args(DependencyKind):
                raise BadInput(
                    f"{kind!r} is not a kind of dependency: "
                    f"use one of {', '.join(get_args(DependencyKind))}"
                )
            found += (cls(cast(DependencyKind, kind), parse_id(id)) for id in ids)
        return tuple(found)

    def __str__(self) -> str:
        return f"{self.kind}:{self.job}"


class Script(Struct, frozen=True, omit_defaults=True):
    """A scheduler's job script, and what its scheduler would tell it about the allocation."""

    dialect: Literal["pbs", "slurm"]
    #: The script as submitted. The log keeps `digest` in its place, and the text is a blob.
    text: str = ""
    digest: str | None = None
    #: The word of the spec's `command` that stands for the script.
    name: str = ""
    #: Written for Torque, which names files and fills the node file unlike PBS Pro.
    torque: bool = False

    #: The CPUs that the directives asked for. If the spec has others, the layout is refitted.
    cpus: int = 1
    #: Nodes, or PBS chunks.
    nodes: int = 1
    #: Slurm tasks, or MPI processes.
    tasks: int = 1
    #: Slurm's `--cpus-per-task`, or the threads of the first PBS chunk.
    cpus_per_task: int | None = None

    #: The stream whose file takes both.
    join: Literal["stdout", "stderr"] | None = None
    #: The streams whose files stay in the home directory (`-k`).
    left_at_home: tuple[Literal["stdout", "stderr"], ...] = ()
    append: bool = False
    umask: int | None = None
    #: A signal's name, such as `USR1`, to send `signal_lead` seconds before the walltime ends.
    signal: str | None = None
    signal_lead: int = 0
    #: Whether that signal goes to the script itself, or to what it started with `srun`.
    signal_target: Literal["script", "steps"] = "steps"


class Origin(Struct, frozen=True, omit_defaults=True):
    """The file that a spec was read from."""

    format: str
    file: str
    #: Directives and attributes that mean something only to the file's own system, as written.
    kept: tuple[str, ...] = ()


class Role(Struct, frozen=True, omit_defaults=True):
    """Replicas that play the same part in a distributed job. Its amounts are for each of them."""

    #: In lower case: `worker`, `ps`, `master`, ...
    name: str
    replicas: int = 1
    #: Without these two, the job's are used; with no command at all, the image's own.
    command: tuple[str, ...] = ()
    image: str | None = None
    cpus: float = 1
    #: Bytes.
    memory: int | None = None
    gpus: int = 0
    env: dict[str, str] | None = None
    #: What else a manifest's pod template said, as JSON. The role's own container comes first.
    template: str | None = None


class Volume(Struct, frozen=True, omit_defaults=True):
    """Storage that a job's containers mount."""

    kind: VolumeKind
    #: `SERVER:/PATH`, `ACCOUNT/SHARE`, or a claim's name.
    source: str
    mount: str
    read_only: bool = False
    #: Where an Azure account's key is: a Kubernetes Secret's name, or `vault:VAULT/SECRET`.
    secret: str | None = None


NO_ARGS = Raw(b"[]")
NO_KWARGS = Raw(b"{}")


class Spec(Struct, frozen=True, omit_defaults=True, gc=False):
    """A job's description. `docs/job-files.md` says what each field means."""

    function: str | None = None
    #: JSON that only the function reads, so nothing on the way decodes it.
    args: Raw = NO_ARGS
    kwargs: Raw = NO_KWARGS
    command: tuple[str, ...] = ()
    script: Script | None = None
    name: str | None = None

    cpus: int = 1
    #: Bytes.
    memory: int | None = None
    gpus: int = 0
    #: Seconds.
    walltime: float | None = None
    sites: tuple[str, ...] = ()
    banned_sites: tuple[str, ...] = ()
    arch: str | None = None
    os: str | None = None
    tags: tuple[str, ...] = ()
    #: Amounts of a site's own resources, such as licences.
    resources: dict[str, int] | None = None

    array: Array | None = None
    after: tuple[Dependency, ...] = ()
    singleton: bool = False
    priority: int = 0
    #: Microseconds since the epoch.
    start_after: int | None = None
    hold: bool = False
    retries: int | None = None
    never_twice: bool = False

    input_sandbox: tuple[str, ...] = ()
    input_data: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    output_data: tuple[str, ...] = ()

    chdir: str | None = None
    #: Start in an empty directory, even with no input files.
    fresh_directory: bool = False
    env: dict[str, str] | None = None
    #: Variables whose values come from the submitter and stay out of the log; `*` is all.
    inherit_env: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    stdin: str | None = None
    stdout: str | None = None
    stderr: str | None = None

    owner: str | None = None
    group: str | None = None
    setup: str | None = None
    vo: str | None = None
    type: str | None = None
    account: str | None = None
    project: str | None = None
    queue: str | None = None
    labels: dict[str, str] | None = None
    origin: Origin | None = None

    image: str | None = None
    framework: Framework | None = None
    #: `roles.with_roles` sets these, and makes `cpus`, `memory` and `gpus` their totals.
    roles: tuple[Role, ...] = ()
    volumes: tuple[Volume, ...] = ()
    #: What else a manifest told its operator, such as an `elasticPolicy`, as JSON.
    operator_settings: str | None = None
    #: Set on the job of a pipeline's step that is more than a plain job.
    work: Work | None = None
