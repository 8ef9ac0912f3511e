"""The matcher's findings, in words and numbers."""

from jobledger.domain.matching.backfill import Reservation
from jobledger.domain.matching.meters import NO_PROJECT, Meter
from jobledger.domain.policy.limits import text_of
from jobledger.domain.quantities import format_duration, format_size, format_time
from jobledger.domain.site.state import Mark, Quarantine

_UNITS = {
    None: "jobs",
    "ncpus": "CPUs",
    "ngpus": "GPUs",
    "mem": "of memory",
    "walltime": "of walltime",
}


def by(mark: Mark) -> str:
    reason = f": {mark.reason}" if mark.reason else ""
    return f"by {mark.by} at {format_time(mark.at)}{reason}"


def _amount(meter: Meter, amount: int) -> str:
    resource = meter.limit.rule.resource
    if resource == "walltime":
        return format_duration(amount)
    return format_size(amount) if resource == "mem" else f"{amount:,}"


def _unit(meter: Meter) -> str:
    resource = meter.limit.rule.resource
    return _UNITS.get(resource, str(resource))


def _subject(meter: Meter) -> str:
    rule = meter.limit.rule
    if meter.source == "throttle":
        return "its array"
    if rule.scope == "o":
        return f"site {rule.site}" if rule.site else "the ledger"
    if meter.entity == NO_PROJECT:
        return "the default project"
    return {"u": "", "g": "group ", "p": "project "}[rule.scope] + meter.entity


def _source(meter: Meter) -> str:
    rule, mark = meter.limit.rule, meter.limit.mark
    if mark is None:
        return "its throttle" if meter.source == "throttle" else "the site's capacity"
    where = f" for site {rule.site}" if rule.site else ""
    reason = f" ({mark.reason})" if mark.reason else ""
    return f"the limit {text_of(rule)} that {mark.by} set{where} on {format_time(mark.at)}{reason}"


def is_full(meter: Meter, used: int) -> str:
    share = f"{_amount(meter, used)} of {_amount(meter, meter.amount)} {_unit(meter)}"
    if meter.limit.rule.resource is None:
        said = f"{_subject(meter)} runs {share}, by {_source(meter)}"
    else:
        needs = _amount(meter, meter.weight)
        said = f"it needs {needs}, and {_subject(meter)} holds {share}, by {_source(meter)}"
    return said + ("; that may be passed only while nobody else waits" if meter.is_soft else "")


def is_too_small(meter: Meter) -> str:
    most = f"{_amount(meter, meter.amount)} {_unit(meter)}"
    needs = f"it needs {_amount(meter, meter.weight)}, and " if meter.limit.rule.resource else ""
    return f"{needs}{_subject(meter)} may hold {most}, by {_source(meter)}"


def queue_is_full(meter: Meter, used: int, count: int) -> str:
    total, most = _amount(meter, used + meter.weight * count), _amount(meter, meter.amount)
    soft = " while others wait" if meter.is_soft else ""
    return (
        f"{_subject(meter)} would have {total} {_unit(meter)} queued or running, and may have "
        f"{most}{soft}, by {_source(meter)}. Wait for some to end, or cancel them"
    )


def is_kept(kept: Reservation, what: str) -> str:
    said = f"{what} is kept for job {kept.job.id}, which is ahead of it"
    if not kept.is_sure:
        return said
    return f"{said} and fits by {format_time(kept.at)}; a job whose walltime ends by then may pass"


def is_quarantined(under: Quarantine) -> str:
    what = f"node {under.node}" if under.node else "the site"
    return (
        f"{what} has been quarantined since {format_time(under.since)}, when {under.jobs} "
        f"attempts of {under.owners} owners had failed there quickly; one job at a time tries it "
        f"from {format_time(under.probe_at)}"
    )
