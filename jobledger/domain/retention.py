"""How long stored files are kept, and on whose word they go."""

from collections.abc import Iterable

from msgspec import Struct

from jobledger.domain.errors import Refused
from jobledger.domain.event import Fact, Recorded
from jobledger.domain.policy.events import PolicyChanged
from jobledger.domain.quantities import format_duration, format_time

#: The policy's settings: for output, for the sandboxes of jobs that succeeded, and for those that
#: a rerun, a resume or a retry would need.
OUTPUT, SANDBOXES, RERUNS = SETTINGS = "keep_output", "keep_sandboxes", "keep_rerun_sandboxes"


class Term(Struct, frozen=True, omit_defaults=True):
    """A setting in force."""

    setting: str
    #: Seconds.
    keep: float
    set_by: str
    set_at: int
    reason: str | None = None


def terms(policy: Iterable[Recorded]) -> dict[str, Term]:
    """From the policy's stream. Without a term, files are kept for ever."""
    found: dict[str, Term] = {}
    for event in policy:
        if isinstance(changed := event.fact.data, PolicyChanged):
            for name in changed.settings.keys() & SETTINGS:
                found.pop(name, None)
                if (keep := changed.settings[name]) is not None:
                    at = event.fact.occurred_at
                    found[name] = Term(name, keep, event.actor, at, changed.reason)
    return {name: found[name] for name in SETTINGS if name in found}


def wording(removal: Fact) -> str:
    """What an event that records a removal tells whoever misses the files."""
    term: Term = removal.data.term  # type: ignore[attr-defined]
    return (
        f"removed on {format_time(removal.occurred_at)} under the policy that {term.set_by} set "
        f"({term.setting}={format_duration(term.keep)})"
    )


def require_sandboxes(removal: Fact | None, of: str, remedy: str) -> None:
    if removal is not None:
        raise Refused(f"the input files of {of} were {wording(removal)}: {remedy}")
