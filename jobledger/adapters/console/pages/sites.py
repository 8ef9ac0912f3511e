"""Sites, with their load and their limits."""

from collections import Counter
from typing import Any

from jobledger.adapters.console.visit import Page, Visit
from jobledger.domain.job.filter import JobFilter
from jobledger.domain.job.state import ACTIVE, Job
from jobledger.domain.matching import wording
from jobledger.domain.matching.meters import Meters
from jobledger.domain.policy.limits import amount_text, text_of
from jobledger.domain.policy.state import InForce
from jobledger.domain.site.state import Site
from jobledger.domain.worker import WorkerJoined
from jobledger.engine.messages import CHUNK


def sites(visit: Visit) -> Page:
    ledger, port = visit.ledger, visit.port
    found = ledger.sites(**visit.past)
    pages = ledger.pages(JobFilter(state=tuple(sorted(ACTIVE))), visit.cut)
    active = [job for page in pages for job in page]
    # A site is added at its first import, which may be long after the jobs that ran there.
    if earlier := {job.site for job in active} - {site.name for site in found}:
        found += [site for site in ledger.sites() if site.name in earlier]
    workers = (
        port.past.workers(visit.cut)
        if visit.is_past
        else {each.worker: each.joined for each in port.workers() if each.alive}
    )
    given = _allocations(visit, active)
    cards = [
        _card(site, [j for j in active if j.site == site.name], given, workers) for site in found
    ]
    limits = _limits(port.limits(visit.cut), [job for job in active if job.source is None])
    return Page("sites", {"cards": cards, "limits": limits})


def _allocations(visit: Visit, active: list[Job]) -> dict[str, int]:
    """Some logs say only what a job was given."""
    ids, given = [job.id for job in active if not job.needs.cpus], dict[str, int]()
    for start in range(0, len(ids), CHUNK):
        given |= visit.port.past.allocations(ids[start : start + CHUNK], visit.cut)
    return given


def _card(
    site: Site, active: list[Job], given: dict[str, int], workers: dict[str, WorkerJoined]
) -> dict[str, Any]:
    own = {name: each for name, each in workers.items() if each.site == site.name}
    offered = sum(each.capacity.cpus for each in own.values())
    by_owner: Counter[str] = Counter()
    for job in active:
        by_owner[job.owner or "unknown"] += job.needs.cpus or given.get(job.id, 0)
    return {
        "site": site,
        "workers": own,
        "jobs": len(active),
        "cpus": by_owner.total(),
        "capacity": site.description.cpus or offered or site.capacity.cpus,
        "owners": by_owner.most_common(5),
        "quarantines": [wording.is_quarantined(each) for each in site.quarantines],
    }


def _limits(limits: list[InForce], active: list[Job]) -> list[dict[str, Any]]:
    """Each rule, with whoever comes nearest to it."""
    meters = Meters("max_run", limits)
    used = meters.used((job, job.site, 1) for job in active)
    fullest: dict[InForce, tuple[int, str]] = {}
    for meter in (meter for job in active for meter in meters.of(job, job.site)):
        fullest[meter.limit] = max(
            fullest.get(meter.limit, (0, "")), (used[meter.key], meter.entity)
        )
    return [
        {
            "text": text_of(each.rule),
            "limit": each,
            "used": (amount := fullest.get(each, (0, ""))[0]),
            "said": amount_text(amount, each.rule.resource) if amount else "0",
            "entity": fullest.get(each, (0, ""))[1].replace("PBS_ALL", "all"),
        }
        for each in limits
    ]
