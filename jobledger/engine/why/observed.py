"""Why an imported job stands as it does, from what its scheduler recorded."""

from collections.abc import Iterator

from jobledger.domain.event import Recorded
from jobledger.domain.imports import standing
from jobledger.domain.job import events, observed
from jobledger.domain.job.attempts import Attempt
from jobledger.domain.job.state import CANCELLED, FAILED, FINAL, Job
from jobledger.domain.quantities import SECOND, format_duration, format_size, format_time
from jobledger.engine.messages import Reason
from jobledger.projections import jobs


def reasons(stream: list[Recorded], job: Job, is_past: bool) -> Iterator[Reason]:
    if job.source == "retracted":
        yield Reason("retracted", "every record of it was imported and then retracted")
        return
    facts = sorted(standing(event.fact for event in stream), key=observed.identity)
    attempts = jobs.attempts_of(stream)
    if job.state is CANCELLED:
        cancels = [fact for fact in facts if isinstance(fact.data, events.Cancelled)]
        fact = next((each for each in cancels if observed.sighting(each).by), cancels[-1])
        when = "" if observed.sighting(fact).is_undated else f" at {format_time(fact.occurred_at)}"
        yield Reason(
            "cancelled",
            f"{job.message or 'cancelled'}{when}{'' if attempts else ', before it started'}",
        )
    elif job.state is FAILED:
        yield Reason(job.cause or "unknown", job.message or "its scheduler gave no reason")
    elif job.state in FINAL:
        yield Reason("succeeded", f"it succeeded at site {job.site}")
    else:
        last = observed.sighting(facts[-1])
        words = f" ({last.status})" if last.status else ""
        seen = f"it was {job.state}{words} when last heard of, at {format_time(job.changed_at)}"
        more = "" if is_past else "; no later record of it has been imported"
        yield Reason("last-seen", seen + more)
    if len(attempts) > 1:
        yield Reason("attempts", f"it was started {len(attempts)} times")
    if attempts and (use := "; ".join(_use(job, attempts[-1]))):
        yield Reason("used", use)


def _use(job: Job, attempt: Attempt) -> Iterator[str]:
    """What it asked for, against what its last attempt used."""
    needs, outcome = job.needs, attempt.outcome
    until = attempt.ended_at or attempt.last_seen_at
    ran = (until - attempt.started_at) / SECOND if until and attempt.started_at else None
    if ran or attempt.ended_at:
        asked = (
            f" of the {format_duration(needs.walltime)} that it asked for" if needs.walltime else ""
        )
        yield f"it ran for {format_duration(ran or 0)}{asked}"
    if outcome.peak_memory is not None:
        asked = f" of {format_size(needs.memory)}" if needs.memory else ""
        yield f"its memory peaked at {format_size(outcome.peak_memory)}{asked}"
    if outcome.cpu_seconds is not None:
        cpus = attempt.cpus or needs.cpus
        held = "its CPU" if cpus == 1 else f"its {cpus} CPUs"
        share = f", {outcome.cpu_seconds / ran / cpus:.0%} of {held}" if ran and cpus else ""
        yield f"it used {format_duration(outcome.cpu_seconds)} of CPU time{share}"
