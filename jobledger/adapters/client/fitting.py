"""Whether a worker that is started here and now could ever run a job."""

from jobledger.adapters.worker.worker import offer
from jobledger.domain.errors import NotFound, Refused
from jobledger.domain.event import Fact
from jobledger.domain.job.events import Submitted
from jobledger.domain.job.ids import WHOLE
from jobledger.domain.job.spec import Spec
from jobledger.domain.job.state import begin
from jobledger.domain.matching import requirements
from jobledger.domain.site.decisions import admit_worker
from jobledger.domain.site.state import LOCAL, Site
from jobledger.engine.port import Port


def site_for(port: Port, spec: Spec, what: str, site: str | None, slots: int | None) -> str:
    """`site`, or else the first of the job's sites at which it fits. Refused if none does."""
    names = [site] if site else spec.sites or [port.policy().default_site or LOCAL]
    # A ledger that has not been written to has no site yet, and will begin with this machine.
    known: dict[str, Site | None] = {each.name: each for each in port.sites()} or {LOCAL: None}
    refusals, user = [], port.access.identity().name
    for name in names:
        try:
            if name not in known:
                raise NotFound(f"there is no site {name!r}: see `jobledger site list`")
            _check(spec, what, name, known[name], slots, user)
        except Refused as refusal:
            refusals.append(refusal)
        else:
            return name
    raise refusals[0]


def _check(
    spec: Spec, what: str, name: str, site: Site | None, slots: int | None, user: str
) -> None:
    owner = spec.owner if spec.owner and "=" not in spec.owner else user
    job = begin(0, WHOLE, Fact(0, Submitted(spec, owner)))
    if site is not None:
        for each in dict.fromkeys((user, owner)):
            admit_worker(site, each)
        if reason := requirements.exclusion(job, site):
            raise Refused(f"{what} cannot run at site {name}: {reason}")
    if lack := offer(slots, None, None, site).shortfall(job.needs):
        where = "on this machine" if name == LOCAL else f"at site {name} from here"
        raise Refused(f"{what} can never run {where}: {lack}. Ask for less, or choose another site")
