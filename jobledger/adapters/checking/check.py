"""The steps that apply to a site, in order."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial

from jobledger.adapters.checking import standing, storage, tiny_job
from jobledger.adapters.checking.cluster import Cluster
from jobledger.adapters.checking.finding import Fault, Finding
from jobledger.adapters.client.running import Running
from jobledger.adapters.worker.access import Access
from jobledger.domain.errors import BadInput
from jobledger.domain.site import pilots
from jobledger.domain.site.state import Site

#: What it does, and the steps that it cannot be tried without. It gives its words if all is well.
Step = tuple[Callable[[], str | Finding], tuple[str, ...]]


def check(
    ledger: Running, site: Site, access: Callable[[], Access], timeout: float
) -> Iterator[Finding]:
    if not timeout > 0:
        raise BadInput("the time-out must be above 0")
    deadline = time.monotonic() + timeout
    steps: dict[str, Step] = {
        "executor": (partial(standing.executor, site), ()),
        "state": (partial(standing.state, site), ("executor",)),
        "owners": (partial(standing.owners, site, ledger.port), ("executor",)),
    }
    with ExitStack() as stack:
        if site.executor in pilots.SCHEDULERS:
            cluster = stack.enter_context(closing(Cluster(site, deadline)))
            steps |= {
                "ssh": (cluster.login, ("executor",)),
                "programs": (cluster.programs, ("ssh",)),
                "scheduler": (cluster.answers, ("programs",)),
                "spool": (cluster.spool, ("ssh",)),
                "queue": (cluster.queue, ("scheduler", "spool")),
                "node": (cluster.node, ("queue",)),
            }
        steps["job"] = partial(tiny_job.run, ledger, site, deadline), tuple(steps)
        steps["storage"] = partial(storage.try_servers, site), ("executor",)
        if pilots.of(site.executor, site.description.options).most:
            steps["pilots"] = partial(cluster.pilot, ledger.port, access), ("node",)
        steps["workers"] = partial(standing.workers, site, ledger.port), ("executor",)
        yield from _take(steps)


def _take(steps: dict[str, Step]) -> Iterator[Finding]:
    #: For each step that did not pass: the one whose fault that is.
    culprits: dict[str, str] = {}
    for name, (step, needs) in steps.items():
        if culprit := next((culprits[each] for each in needs if each in culprits), None):
            culprits[name] = culprit
            yield Finding(name, "skipped", f"it needs the step `{culprit}`")
            continue
        try:
            said = step()
        except Fault as fault:
            culprits[name] = name
            yield Finding(name, "fault", fault.message, fault.remedy)
        else:
            yield said if isinstance(said, Finding) else Finding(name, "ok", said)
