"""Whether a site suits a job at all."""

from jobledger.domain.job.state import Job
from jobledger.domain.quantities import format_duration
from jobledger.domain.site.description import plain_arch
from jobledger.domain.site.state import Site


def refusal(job: Job, site: Site) -> str | None:
    """What keeps every job of this one's line from the site, if anything does."""
    needs = job.needs
    if needs.sites and site.name not in needs.sites:
        return f"it asks for {' or '.join(needs.sites)}"
    if site.name in needs.banned_sites:
        return "it bans that site"
    if site.executor is None:
        return "the site only holds imported history"
    if not site.allows(str(job.owner)):
        return (
            f"the site does not run {job.owner}'s jobs "
            f"(jobledger site set {site.name} --allow-owner {job.owner})"
        )
    return None


def exclusion(job: Job, site: Site) -> str | None:
    """Why the job may not run at the site, if it may not."""
    if reason := refusal(job, site):
        return reason
    needs, has = job.needs, site.description
    if needs.arch and plain_arch(needs.arch) != plain_arch(has.arch or ""):
        return (
            f"it needs the architecture {needs.arch}, and the site's is {has.arch or 'not given'}"
        )
    systems = [name for name in (has.os, has.os_release) if name]
    if needs.os and needs.os.lower() not in map(str.lower, systems):
        return (
            f"it needs the system {needs.os}, and the site's is {' '.join(systems) or 'not given'}"
        )
    tags = {tag.lower() for tag in has.tags}
    if missing := [tag for tag in needs.tags if tag.lower() not in tags]:
        return f"the site lacks the tag {', '.join(missing)}"
    if missing := [name for name, _ in needs.resources if name not in has.resources]:
        return f"the site has no {', '.join(missing)}"
    if has.walltime is not None and (needs.walltime or 0) > has.walltime:
        asked, most = format_duration(needs.walltime or 0), format_duration(has.walltime)
        return f"it asks for a walltime of {asked}, and the site allows {most}"
    return None
