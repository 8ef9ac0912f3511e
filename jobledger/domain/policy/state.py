"""The ledger's settings. Sizes are bytes, and durations are seconds."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, convert, to_builtins

from jobledger.domain.event import Fact
from jobledger.domain.policy.events import PolicyChanged, Rule
from jobledger.domain.site.state import Mark

Count = Annotated[int, Meta(ge=0, le=10**15)]
Seconds = Annotated[float, Meta(ge=0, le=10**9)]
Share = Annotated[float, Meta(ge=1e-6, le=10**9)]

#: The settings that people write in a unit, or by name.
DURATIONS = (
    "backoff",
    "backoff_max",
    "stall_after",
    "lost_after",
    "ageing",
    "half_life",
    "quick_failure",
    "probe_after",
)
SHARES = ("owner_shares", "group_shares")
SIZES = ("max_sandbox_size",)


class Policy(Struct, frozen=True):
    #: The names of sanity checks that are switched off.
    checks_off: tuple[str, ...] = ()
    #: The most input files that a job of type `user` may name.
    max_lfns: Count = 100
    max_sandbox_size: Count = 256 << 20
    vo: str | None = None
    setup: str | None = None
    #: Owners' names, by certificate DN.
    dn_map: dict[str, str] = {}
    default_site: str | None = None

    retries: Count = 0
    infrastructure_retries: Count = 3
    backoff: Seconds = 2.0
    backoff_factor: Annotated[float, Meta(ge=1, le=100)] = 3.0
    backoff_max: Seconds = 300.0
    #: How long a worker may be silent before its jobs are stalled,
    stall_after: Annotated[float, Meta(ge=2, le=10**9)] = 15.0
    #: and how much longer before they are lost.
    lost_after: Seconds = 30.0

    #: `fcfs` ignores priorities and shares.
    order: Literal["fair-share", "fcfs"] = "fair-share"
    #: Whether jobs may pass one that waits for room, if that does not delay it.
    backfill: bool = True
    #: The wait that is worth one point of priority; 0 for none.
    ageing: Seconds = 600.0
    #: The time after which use counts half, for fair share.
    half_life: Annotated[float, Meta(ge=3600, le=90 * 86400)] = 86400.0
    #: The highest priority that a submitter's token may give.
    max_priority: Count = 1023
    owner_shares: dict[str, Share] = {}
    group_shares: dict[str, Share] = {}

    #: A node is quarantined when this many jobs in a row (0 for never),
    quarantine_jobs: Count = 5
    #: of this many owners,
    quarantine_owners: Annotated[int, Meta(ge=2, le=10**9)] = 3
    #: have failed within this long of starting.
    quick_failure: Seconds = 10.0
    probe_after: Seconds = 120.0

    #: How long after its end a job keeps its output. None is for ever.
    keep_output: Seconds | None = None
    #: The same for the sandboxes of a job that succeeded,
    keep_sandboxes: Seconds | None = None
    #: and for those of a job, experiment or pipeline that could be run again.
    keep_rerun_sandboxes: Seconds | None = None


class InForce(Struct, frozen=True):
    """A rule of a limit, and who set it."""

    rule: Rule
    mark: Mark | None


def evolve(policy: Policy, fact: Fact) -> Policy:
    if not isinstance(fact.data, PolicyChanged):
        return policy
    return convert(to_builtins(policy) | fact.data.settings, Policy)
