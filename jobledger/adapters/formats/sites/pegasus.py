"""The words that Pegasus's catalogs allow, and which executor they point to."""

import re
from collections.abc import Iterator

from jobledger.domain.site.description import Description

#: The key under which a catalog holds what Pegasus has no word for.
OURS = "x-jobledger"

ARCHES = (
    *("x86", "x86_64", "amd64", "aarch64", "ppc", "ppc_64", "ppc64le"),
    *("ia64", "sparcv7", "sparcv9"),
)
SYSTEMS = ("linux", "sunos", "macosx", "aix", "windows")
VERSION = re.compile(r"[0-9]+(\.[0-9]+){0,2}")
NAMESPACES = ("env", "pegasus", "condor", "globus", "dagman", "hints", "selector")
JOB_TYPES = ("compute", "auxillary", "transfer", "register", "cleanup")
GRID_TYPES = (
    *("gt5", "condor", "cream", "batch", "nordugrid"),
    *("unicore", "ec2", "deltacloud", "sfapi"),
)
SCHEDULERS = ("fork", "pbs", "lsf", "condor", "sge", "slurm", "flux", "unknown")
#: Version 5 dropped these.
OLD_GRID_TYPES = ("gt2", "gt4", "pbs", "lsf", "sge")
OLD_SCHEDULERS = ("moab", "cobalt")
#: As version 5 names them; the counts are numbers, and the rest text.
GRID_TEXTS = ("freeMem", "totalMem", "maxCount", "maxCPUTime")
GRID_COUNTS = ("runningJobs", "jobsInQueue", "idleNodes", "totalNodes")


def executor(site: Description) -> str | None:
    """None if the catalog does not say how jobs start there."""
    named = next((name for name in _schedulers(site) if name and name != "unknown"), None)
    return "local" if named == "fork" else named


def _schedulers(site: Description) -> Iterator[str]:
    """The surest first."""
    computing = [grid for grid in site.grids if grid.job_type in ("compute", None)]
    yield from (grid.scheduler for grid in computing)
    resource = str(site.profiles.get("condor", {}).get("grid_resource", "")).lower().split()
    yield from resource[1:2] if resource[:1] == ["batch"] else resource[:1]
    for grid in computing:
        yield from re.findall(r"/jobmanager-([a-z]+)", grid.contact.lower())
    style = str(site.profiles.get("pegasus", {}).get("style", "")).lower()
    yield "condor" if style in ("condor", "condorc", "condorg", "glidein") else style
    # Whatever is behind a gateway, it is not this machine.
    yield from (grid.type for grid in computing)
