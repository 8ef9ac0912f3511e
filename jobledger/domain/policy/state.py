"""The ledger's settings. Sizes are bytes, and durations are seconds."""

from typing import Annotated

from msgspec import Meta, Struct, convert, to_builtins

from jobledger.domain.event import Fact
from jobledger.domain.policy.events import PolicyChanged

Count = Annotated[int, Meta(ge=0, le=10**15)]
Seconds = Annotated[float, Meta(ge=0, le=10**9)]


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


def evolve(policy: Policy, fact: Fact) -> Policy:
    assert isinstance(fact.data, PolicyChanged)
    return convert(to_builtins(policy) | fact.data.settings, Policy)
