"""How one attempt's process is started: its arguments, directory, variables and streams."""

from msgspec import Struct

from jobledger.domain.job.spec import Spec

#: In the names of files, these stand for ids that a real Slurm has yet to give.
NATIVE_ID, NATIVE_ARRAY_ID = "\x01", "\x02"


class Setting(Struct, frozen=True):
    """What is known of an attempt when it is about to start."""

    spec: Spec
    number: int
    #: The array index, or `WHOLE`.
    element: int
    attempt: int
    owner: str
    #: Where the job was submitted from.
    submit_host: str
    submit_directory: str
    #: The submitter's variables that the log keeps or `spec.inherit_env` names, and the site's.
    submit_env: dict[str, str]
    #: A private directory that lasts as long as the attempt. It holds the file `script`, if any.
    scratch: str
    #: The indices of the GPUs that the attempt was given.
    gpus: tuple[str, ...]
    site: str = "local"
    #: The dialect of the scheduler that will run it, on a machine that is not this one. Only the
    #: scratch directory can be looked at or written from here.
    scheduler: str | None = None


class Invocation(Struct, frozen=True):
    argv: tuple[str, ...]
    directory: str
    #: Variables to add to the job's environment.
    env: dict[str, str]
    #: Absolute paths. With None there is no input, and output goes only to the ledger.
    #: Where `stdout` and `stderr` are the same path, the streams are joined.
    stdin: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    #: Add to the output files instead of emptying them first.
    append: bool = False
