"""A site's pilots: workers that run as jobs of its scheduler, and the jobs that are theirs."""

import re
from collections.abc import Callable, Mapping
from hashlib import blake2b
from typing import Any

from msgspec import Struct

from jobledger.domain.capacity import Resources
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import Job
from jobledger.domain.quantities import format_duration, parse_duration, parse_size

#: The executors whose sites can keep pilots, and whose clusters can be watched.
SCHEDULERS = ("slurm", "pbs")
_SHORTEST = 60


class Pilots(Struct, frozen=True):
    """Each field but `most` is the site's option `pilot_FIELD`. Durations are seconds."""

    most: int = 0
    cpus: int = 1
    memory: int | None = None
    gpus: int = 0
    walltime: float = 3600
    idle: float = 60
    #: How long a job that gives no walltime is taken to last.
    assume: float | None = None
    queue: str | None = None
    account: str | None = None
    url: str | None = None
    token_file: str | None = None
    #: On the nodes: the certificate of the server's private authority.
    ca_file: str | None = None

    @property
    def capacity(self) -> Resources:
        """Memory that was not asked of the scheduler cannot be promised to a job."""
        return Resources(self.cpus, self.memory or 0, self.gpus)

    @property
    def longest(self) -> float:
        """The longest job that a new pilot is sure to have time for."""
        return self.walltime - 2 * margin(self.walltime)

    def ends_within(self, job: Job, seconds: float) -> bool:
        length = job.needs.walltime or self.assume
        return length is not None and length <= seconds

    def suits(self, job: Job) -> bool:
        return self.misfit(job) is None

    def misfit(self, job: Job) -> str | None:
        """Why no pilot could run the job, if none could."""
        if job.queue not in (None, self.queue):
            return f"it asks for the queue {job.queue}"
        if job.account not in (None, self.account):
            return f"it asks for the account {job.account}"
        if job.needs.scheduler:
            return (
                "its script asks for several nodes, or has directives that only a scheduler obeys"
            )
        if not (job.needs.walltime or self.assume):
            return "it gives no walltime"
        if not self.ends_within(job, self.longest):
            return f"it may run for over {format_duration(self.longest)}"
        return self.capacity.shortfall(job.needs)


def needs_scheduler(spec: Spec) -> bool:
    """Whether a pilot, which runs a job as `local` does, would ignore some of what it asks."""
    if spec.script is not None and spec.script.nodes > 1:
        return True
    return spec.origin is not None and spec.origin.format in SCHEDULERS and bool(spec.origin.kept)


def margin(walltime: float) -> float:
    """How long a pilot is allowed for starting, and again for leaving."""
    return min(max(walltime / 20, 10), 120)


def name_prefix(ledger: str, site: str) -> str:
    """Of the site's pilots at its scheduler. Six digits follow, and Torque allows 15 in all."""
    return "jl-p" + blake2b(f"{ledger}/{site}".encode()).hexdigest()[:5]


def is_option(name: str) -> bool:
    return name.lower().startswith("pilot")


def read(options: Mapping[str, str]) -> Pilots:
    """The site's own queue and account are its pilots' too, unless they have theirs."""
    found: dict[str, Any] = {name: options.get(name) for name in ("queue", "account")}
    for name in filter(is_option, options):
        if name not in _READERS:
            raise BadInput(f"there is no option {name}: pilots have {', '.join(_READERS)}")
        try:
            value = _READERS[name](options[name])
        except BadInput as error:
            raise BadInput(f"option {name}: {error}") from None
        found["most" if name == "pilots" else name.removeprefix("pilot_")] = value
    pilots = Pilots(**found)
    if pilots.cpus < 1:
        raise BadInput("option pilot_cpus: a pilot needs at least one CPU")
    if pilots.walltime < _SHORTEST:
        raise BadInput("option pilot_walltime: give a minute or more")
    if pilots.assume is not None and not 0 < pilots.assume <= pilots.longest:
        longest = format_duration(pilots.longest)
        raise BadInput(f"option pilot_assume: a pilot has time for jobs of up to {longest}")
    return pilots


def of(executor: str | None, options: Mapping[str, str]) -> Pilots:
    """For matching, which options from an older or a restored log must not stop."""
    try:
        pilots = read(options)
    except BadInput:
        return Pilots()
    return pilots if executor in SCHEDULERS else Pilots(assume=pilots.assume)


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", text.strip()):
        raise BadInput(f"{text!r} is not a whole number below a million")
    return int(text)


def _on_nodes(path: str) -> str:
    if not path.startswith("/"):
        raise BadInput("give an absolute path, as the nodes see it")
    return path


_READERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("pilots", "pilot_cpus", "pilot_gpus"), _count),
    "pilot_memory": parse_size,
    **dict.fromkeys(("pilot_walltime", "pilot_idle", "pilot_assume"), parse_duration),
    **{f"pilot_{name}": str for name in ("queue", "account", "url", "token_file")},
    "pilot_ca_file": _on_nodes,
}
