"""What a what-if takes for granted, in words."""

from collections.abc import Iterator, Sequence

from jobledger.domain.policy.limits import text_of
from jobledger.domain.resources.limit import GENERIC
from jobledger.domain.simulation.scenario import Setup
from jobledger.domain.simulation.workload import Caveat, Workload

_MOST_NAMED = 5
_ALWAYS = (
    "Each site is one open pool that starts empty, with no nodes, failures or delay in starting.",
    "Each attempt runs as long as it did, wherever it runs. A retry follows the attempt before it.",
    "A job arrives when it really became eligible, after any hold, dependency or start time. "
    "Waits count from then.",
    "Only the chosen jobs compete, and fair share starts from no use.",
    "The unchanged run has the ledger's present policy, sites and limits, also for imported jobs.",
)
_CAVEATS: dict[Caveat, str] = {
    "never-ran": "Left out, for never having run",
    "no-run-time": "Left out, for an unknown run time",
    "no-end": "Run until they were last seen, for having no known end",
    "no-cpus": "Given 1 CPU, for having no known number",
    "no-arrival": "Taken to arrive when they started, for having no submit time before that",
    "overran": "Left to run past their walltime, as they did",
}


def some_jobs(ids: Sequence[str]) -> str:
    more = ", …" * (len(ids) > _MOST_NAMED)
    return f"{len(ids):,} job{'s' * (len(ids) != 1)} ({', '.join(ids[:_MOST_NAMED])}{more})"


def state(workload: Workload, present: Setup, changed: Setup, idle: Sequence[str]) -> list[str]:
    found = list(_ALWAYS)
    for name in idle:
        where = "is only in the changed run" if name in changed.sites else "is left out"
        found.append(f"Site {name} had no worker in that time, and {where}.")
    if any(each.rule.kind == "max_queued" for each in changed.limits):
        found.append("max_queued limits are ignored: every recorded job is accepted again.")
    found += [
        f"{text}: {some_jobs(workload.caveats[caveat])}."
        for caveat, text in _CAVEATS.items()
        if caveat in workload.caveats
    ]
    return [*found, *_idle_changes(workload, present, changed)]


def _idle_changes(workload: Workload, present: Setup, changed: Setup) -> Iterator[str]:
    """A misspelt name would otherwise look like a change that makes no difference."""
    names = {
        scope: {getattr(kind, field) for kind in workload.kinds} | {GENERIC}
        for scope, field in (("u", "owner"), ("g", "group"), ("p", "project"))
    }
    for scope, setting in (("u", "owner_shares"), ("g", "group_shares")):
        had, has = getattr(present.policy, setting), getattr(changed.policy, setting)
        for name in (name for name in has if has[name] != had.get(name)):
            if name not in names[scope]:
                yield f"{setting} names {name}, which none of these jobs has."
            elif changed.policy.order == "fcfs":
                yield f"The share of {name} does nothing, since the order is fcfs."
    for rule in (each.rule for each in changed.limits if each not in present.limits):
        if rule.scope in names and rule.entity not in names[rule.scope]:
            yield f"The limit {text_of(rule)} names {rule.entity}, which none of these jobs has."
