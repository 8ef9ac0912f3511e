"""What the local executor knows of one attempt that it holds."""

from msgspec import Struct

from jobledger.adapters.executors.local import wire
from jobledger.adapters.executors.local.runner_process import Profile
from jobledger.adapters.executors.local.scratch import Scratch
from jobledger.adapters.executors.local.trials import Trial
from jobledger.domain.job.events import Cause, File
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order, Stream


class Attempt(Struct, eq=False):
    order: Order
    claimed_at: int
    #: As it stood when the attempt was claimed.
    site: Site
    #: These two are set once it is ready to run.
    task: wire.Task | None = None
    profile: Profile | None = None
    is_staging: bool = False
    #: Tells the thread that stages it to give up.
    is_abandoned: bool = False
    scratch: Scratch | None = None
    #: The LFNs that were staged in.
    inputs: tuple[File, ...] = ()
    trial: Trial | None = None

    began: wire.Began | None = None
    runner_prefix: str = ""
    is_start_reported: bool = False
    peak_memory: int = 0
    sampled_at: int = 0
    #: How many bytes of each stream have been sent while it ran.
    streamed: dict[Stream, int] | None = None
    #: Why the executor is stopping it, and when it was first sent a signal.
    verdict: tuple[Cause, str] | None = None
    told_at: int | None = None
    #: False once it has ended and left the runner's files empty: the next job writes to them.
    owns_runner_files: bool = True

    @property
    def id(self) -> tuple[str, int]:
        return self.order.job, self.order.attempt

    def taps(self) -> dict[Stream, wire.Tap]:
        began = self.began
        if began is None:
            return {}
        stdout, stderr = (
            wire.Tap(wire.output_path(self.runner_prefix, began.generation, name))
            for name in ("stdout", "stderr")
        )
        if not self.owns_runner_files:
            own: dict[Stream, wire.Tap | None] = {"stdout": began.stdout, "stderr": began.stderr}
            return {stream: tap for stream, tap in own.items() if tap}
        return {"stdout": began.stdout or stdout, "stderr": began.stderr or stderr}
