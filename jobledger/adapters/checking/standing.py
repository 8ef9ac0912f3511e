"""The steps that only the ledger is asked for."""

from jobledger.adapters.checking.finding import Fault, Finding
from jobledger.adapters.executors.batch import settings
from jobledger.adapters.executors.installed import is_installed
from jobledger.domain.errors import BadInput
from jobledger.domain.matching import wording
from jobledger.domain.site import pilots
from jobledger.domain.site.state import Site
from jobledger.engine.port import Port


def executor(site: Site) -> str | Finding:
    if site.executor is None:
        raise Fault(
            "the site only holds imported history, and runs nothing",
            "add a site of another name, with --executor",
        )
    if not is_installed(site.executor):
        message = f"{site.executor} is not installed, so jobs run on the worker's own machine"
        remedy = f"jobledger site set {site.name} --executor NAME, or start the workers there"
        if site.executor in pilots.SCHEDULERS:
            raise Fault(message, "install Jobledger again")
        return Finding("executor", "warning", message, remedy)
    if site.executor in pilots.SCHEDULERS:
        try:
            settings.read(site.description)
        except BadInput as error:
            remedy = f"jobledger site set {site.name} --option KEY=VALUE, or --unset option.KEY"
            raise Fault(str(error), remedy) from None
    return site.executor


def state(site: Site) -> str | Finding:
    remedy = f"jobledger site open {site.name}"
    if site.state != "open":
        by = f", as set {wording.by(site.mark)}" if site.mark else ""
        raise Fault(f"it is {site.state}{by}", remedy)
    if site.quarantines:
        said = "; ".join(map(wording.is_quarantined, site.quarantines))
        return Finding("state", "warning", said, f"repair the node, and then: {remedy}")
    return "open"


def owners(site: Site, port: Port) -> str:
    user, allowed = port.access.identity().name, ", ".join(site.owners) or "nobody"
    if not site.allows(user):
        raise Fault(
            f"it runs the jobs of {allowed}, and not {user}'s",
            f"jobledger site set {site.name} --allow-owner {user}",
        )
    return f"it runs the jobs of {'everyone' if '*' in site.owners else allowed}"


def workers(site: Site, port: Port) -> str | Finding:
    alive = [
        each.worker
        for each in port.workers()
        if each.alive and each.joined.site == site.name
        if each.joined.only is None and not each.joined.pilot
    ]
    if not alive:
        remedy = f"jobledger worker --site {site.name} --detach"
        return Finding("workers", "warning", "none is alive, so submitted jobs would wait", remedy)
    return f"{len(alive)} alive"
