"""How an attempt ended, from what the job, the scheduler and the executor each say."""

from jobledger.adapters.executors.batch.attempt import Attempt
from jobledger.adapters.executors.batch.spool import Exit
from jobledger.adapters.executors.local.runner.command import ending
from jobledger.adapters.histories.report import Ending
from jobledger.domain.job.events import Cause

REQUEUED = Ending("requeued", "the scheduler requeued it", Cause.PREEMPTED)
_OVERDUE = Ending("failed", "exceeded its walltime", Cause.WALLTIME)
_IMPOSED = (Cause.WALLTIME, Cause.MEMORY, Cause.NODE, Cause.PREEMPTED, Cause.SUBMISSION)


def is_success(exit: Exit | None) -> bool:
    """A job that was told to stop did not finish its work, whatever status it then chose."""
    return exit is not None and not (exit.code or exit.was_told or exit.was_overdue)


def is_imposed(said: Ending) -> bool:
    return said.kind in ("cancelled", "requeued") or said.cause in _IMPOSED


def verdict(attempt: Attempt, last_words: Ending | None, log: str, unprepared: str) -> Ending:
    """`last_words` are what the scheduler's `log` says, and `unprepared` why it could not start."""
    marks, exit = attempt.marks, attempt.marks.exit
    said = attempt.seen.state if attempt.seen and isinstance(attempt.seen.state, Ending) else None
    imposed = said if said and is_imposed(said) else last_words
    if exit and exit.was_overdue:
        return _OVERDUE
    if exit and not exit.was_told:
        if exit.was_unprepared:
            return Ending("failed", f"cannot start the job: {unprepared}", Cause.STAGING)
        # The kernel gives no warning when it kills for memory.
        if not (exit.code and imposed and (imposed.cause is Cause.MEMORY or exit.code < 0)):
            return _own(exit)
    if attempt.stop is REQUEUED and last_words and last_words.cause in _IMPOSED:
        return last_words
    if found := attempt.stop or imposed:
        return found._replace(cause=Cause.PREEMPTED) if found.kind == "requeued" else found
    if exit:
        walltime, seconds = attempt.order.spec.walltime, (exit.at - (marks.began_at or 0)) / 1e6
        if walltime and seconds >= walltime:
            return _OVERDUE
        if exit.code or (said and said.kind == "succeeded"):
            return _own(exit)
        return Ending("failed", "the scheduler stopped it, and no longer says why", Cause.PREEMPTED)
    if said is None and attempt.has_left_its_array and not marks.began_at:
        # Slurm keeps no record at all of a waiting element that is cancelled alone.
        return Ending("cancelled", "it was taken out of its array before it started")
    if said is None:
        message = (
            f"the scheduler no longer knows {attempt.native_id or 'it'}, and it left no outcome"
        )
        return Ending("failed", message, Cause.LOST)
    if marks.began_at:
        return said
    message = (
        f"{attempt.native_id} ended without reaching its spool directory"
        + (f" ({log.strip()[-300:]})" if log.strip() else "")
        + ": give the site a scratch directory that the nodes share with the login node"
    )
    return Ending("failed", message, Cause.SUBMISSION)


def _own(exit: Exit) -> Ending:
    _, cause, message = ending(exit.code)
    return Ending("failed", message or "", cause) if cause else Ending("succeeded")
