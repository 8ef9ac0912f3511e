"""What the worker and a runner say to each other. Times are `time.monotonic_ns()`."""

import struct

from msgspec import Struct

from jobledger.domain.job.events import Cause, Outcome, TrialOf
from jobledger.domain.job.spec import Spec

#: A task's offset and length in the inbox file. Whoever reads a ticket from the pipe has the
#: task, so the worker can take back what has not begun without asking the runner.
TICKET = struct.Struct("qq")


class Surroundings(Struct, frozen=True):
    """What a command needs beside its spec. A function's runner was started in its own."""

    env: dict[str, str]
    owner: str
    submit_host: str
    submit_directory: str
    submit_env: dict[str, str]
    scratch: str | None
    gpus: tuple[str, ...]
    site: str


class Trial(Struct, frozen=True, array_like=True, gc=False):
    of: TrialOf
    #: For the runner to make. A function has none.
    directory: str | None
    #: The file for its metrics. With None they go to its stdout.
    metrics: str | None


class Task(Struct, frozen=True, array_like=True, gc=False):
    job: str
    attempt: int
    spec: Spec
    directory: str
    surroundings: Surroundings | None
    trial: Trial | None = None


class Tap(Struct, frozen=True, array_like=True):
    """Where one of a job's streams is being written."""

    path: str
    offset: int = 0


class Began(Struct, frozen=True, array_like=True, tag=0, gc=False):
    at: int
    #: Names the runner's own pair of output files, which it reuses while they stay empty.
    generation: int
    #: The memory that a function's runner held before the job.
    baseline: int = 0
    #: Set where the job has files of its own for its stdout or stderr.
    stdout: Tap | None = None
    stderr: Tap | None = None
    directory: str | None = None


class Ended(Struct, frozen=True, array_like=True, tag=1, gc=False):
    at: int
    outcome: Outcome
    cause: Cause | None = None
    message: str | None = None
    #: The runner's files are not empty, and now belong to the worker.
    has_output: bool = False
    #: The runner takes no more tasks.
    is_last: bool = False
    #: The streams, 1 and 2, whose own files have been copied to the runner's.
    copied: tuple[int, ...] = ()


def output_path(runner_prefix: str, generation: int, name: str) -> str:
    """`name` is `stdout`, `stderr` or `result`."""
    return f"{runner_prefix}.{generation}.{name}"
