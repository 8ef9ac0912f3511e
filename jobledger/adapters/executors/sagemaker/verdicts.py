"""How a job ended, from its Describe response."""

import re

from jobledger.adapters.executors.local.runner.command import ending
from jobledger.adapters.executors.sagemaker.aws import Json
from jobledger.adapters.executors.sagemaker.kinds import Kind
from jobledger.adapters.histories.report import Ending
from jobledger.domain.job.events import Cause
from jobledger.domain.quantities import format_duration

SUCCESS = Ending("succeeded", exit_code=0)
_OVER = ("Completed", "Failed", "Stopped")
#: By its FailureReason, of which the first match counts. A script's own words may follow
#: `AlgorithmError`, so nothing after it is taken for SageMaker's.
_REASONS = (
    ("AlgorithmError", Cause.EXIT_CODE),
    ("CapacityError|ResourceLimit", Cause.SUBMISSION),
    ("InternalServerError|Internal ?(error|failure)", Cause.NODE),
    (".*(more memory|out of memory)", Cause.MEMORY),
    (r".*(download|upload|\bS3\b|\bECR\b|\bpull)", Cause.STAGING),
)
_CODE = re.compile(r"exit code: (\d{1,3})\W*$", re.IGNORECASE | re.ASCII)


def is_over(kind: Kind, said: Json) -> bool:
    """A model has no status: it is there, or it is not."""
    return said.get(kind.status, "Completed") in _OVER


def overdue(walltime: float) -> Ending:
    return Ending("failed", f"ran past its walltime of {format_duration(walltime)}", Cause.WALLTIME)


def delay(said: Json) -> str | None:
    """Only Training jobs say what they wait for."""
    last = (said.get("SecondaryStatusTransitions") or [{}])[-1]
    words = said.get("SecondaryStatus"), last.get("StatusMessage")
    return ": ".join(filter(None, words)) or None


def judge(kind: Kind, said: Json, stop: Ending | None, code: int | None) -> Ending:
    """`stop` is why the executor stopped it, and `code` how a plain job's command ended."""
    status = said.get(kind.status, "Completed")
    if status == "Completed":
        return SUCCESS
    if stop:
        return stop
    if status == "Stopped":
        return _stopped(kind, said)
    reason = said.get("FailureReason") or _of_package(said) or "SageMaker gives no reason"
    causes = (cause for start, cause in _REASONS if re.match(start, reason, re.I | re.DOTALL))
    if (cause := next(causes, Cause.UNKNOWN)) is not Cause.EXIT_CODE:
        return Ending("failed", reason, cause)
    if code:
        outcome, own, message = ending(code)
        return Ending("failed", str(message), own or cause, outcome.exit_code, outcome.signal)
    found = _CODE.search(reason)
    return Ending("failed", reason, cause, int(found[1]) if found else None)


def _stopped(kind: Kind, said: Json) -> Ending:
    why = said.get("SecondaryStatus")
    limit = said.get("StoppingCondition", {}).get("MaxRuntimeInSeconds")
    began, ended = (said.get(kind.time(which)) for which in ("Start", "End"))
    # A Processing job does not say why it stopped, but its times do.
    is_long = why is None and limit and began and ended and (ended - began).total_seconds() >= limit
    if why == "MaxRuntimeExceeded" or is_long:
        return overdue(limit or 0)
    if why in ("MaxWaitTimeExceeded", "Interrupted"):
        message = f"{why}: its spot instances were taken back, or never came"
        return Ending("failed", message, Cause.PREEMPTED)
    return Ending("cancelled", "it was stopped in SageMaker, and not by Jobledger", Cause.PREEMPTED)


def _of_package(said: Json) -> str:
    checks = (each for some in said.get("ModelPackageStatusDetails", {}).values() for each in some)
    return "; ".join(each["FailureReason"] for each in checks if "FailureReason" in each)
