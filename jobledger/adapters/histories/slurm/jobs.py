"""What Slurm's states and array ids mean, in either of the forms that `sacct` prints."""

import re

from jobledger.adapters.histories.report import Ending, Report, Standing, exited, tell
from jobledger.domain.errors import BadInput
from jobledger.domain.job.events import Cause
from jobledger.domain.job.records import Record

#: The most elements that one row may stand for.
LARGEST_RANGE = 100_000

_JOB_ID = re.compile(r"[0-9]{1,18}(?:[_+][0-9]{1,10})?")
_ARRAY = re.compile(r"([0-9]{1,18})_\[([^%\]]+)(?:%[0-9]+)?\]")
_RANGE = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([1-9][0-9]{0,9}))?)?")
_BITMAP = re.compile(r"0x[0-9A-Fa-f]+")
_NO_NODES = ("None assigned", "(null)")
STATES: dict[str, Standing | Ending] = {
    "PENDING": "queued",
    "EXPEDITING": "queued",
    "REQUEUE_HOLD": "held",
    "RESV_DEL_HOLD": "held",
    "SPECIAL_EXIT": "held",
    "RUNNING": "running",
    "CONFIGURING": "running",
    "COMPLETING": "running",
    "SIGNALING": "running",
    "STAGE_OUT": "running",
    "STOPPED": "running",
    "SUSPENDED": "running",
    "COMPLETED": Ending("succeeded"),
    "CANCELLED": Ending("cancelled"),
    "REVOKED": Ending("cancelled", "another cluster of the federation took it"),
    "FAILED": Ending("failed", "Slurm says that it failed, and not why"),
    "TIMEOUT": Ending("failed", "exceeded its walltime", Cause.WALLTIME),
    "DEADLINE": Ending("failed", "could not end before its deadline", Cause.WALLTIME),
    "OUT_OF_MEMORY": Ending("failed", "exceeded its memory limit", Cause.MEMORY),
    "NODE_FAIL": Ending("failed", "one of its nodes failed", Cause.NODE),
    "BOOT_FAIL": Ending("failed", "one of its nodes did not boot", Cause.NODE),
    "LAUNCH_FAILED": Ending("failed", "could not be started on its node", Cause.SUBMISSION),
    "PREEMPTED": Ending("failed", "was preempted", Cause.PREEMPTED),
    "REQUEUED": Ending("requeued", "the scheduler requeued it"),
    "REQUEUE_FED": Ending("requeued", "the federation requeued it"),
    "RESIZING": Ending("requeued", "its size changed, and it went on as a new attempt"),
}


def records(
    line: int, job_id: str, report: Report, code: int | None, signal: int | None, reason: str | None
) -> list[Record]:
    """Completes a report from its `status`, and gives a record for each job that the id names."""
    word, _, by = (report.status or "").partition(" by ")
    state = STATES.get(word := word.upper())
    if state is None:
        raise BadInput(f"{word[:40]!r} is not a job state that Slurm has")
    if state == "queued" and (reason or "").startswith("JobHeld"):
        state = "held"
    # Slurm gives a job that ends in the queue a start equal to its end, and a waiting job a guess.
    if state in ("queued", "held") or report.allocation.nodes in _NO_NODES:
        report.started = report.seen = None
    if isinstance(state, str):
        report.polled, report.ended = True, None
    elif word == "FAILED" and (code or signal):
        state = exited(code, signal)
    elif word == "CANCELLED" and _was_never_placed(report):
        report.started = None
    else:
        # A cancelled or timed-out job's `0:0` is no exit status of its own.
        code = code if word == "COMPLETED" else code or None
        state = state._replace(exit_code=code, signal=signal or None)
    report.state, report.by = state, by or None
    facts = tell(report)
    return [Record(line, native_id, list(facts)) for native_id in native_ids(job_id)]


def _was_never_placed(report: Report) -> bool:
    return report.started in (None, report.ended) and not report.allocation.nodes


def native_ids(job_id: str) -> list[str]:
    if _JOB_ID.fullmatch(job_id):
        return [job_id]
    found = _ARRAY.fullmatch(job_id)
    if not found:
        raise BadInput(
            f"{job_id[:60]!r} is not a job id: if it is cut short, set SLURM_BITSTR_LEN=0 for sacct"
        )
    return [f"{found[1]}_{index}" for index in _indices(found[2])]


def _indices(text: str) -> list[int]:
    too_many = BadInput(f"it stands for over {LARGEST_RANGE} jobs")
    if _BITMAP.fullmatch(text):
        bits = int(text, 16)
        if bits.bit_count() > LARGEST_RANGE:
            raise too_many
        return [index for index, bit in enumerate(reversed(f"{bits:b}")) if bit == "1"]
    indices: list[int] = []
    for part in text.split(","):
        found = _RANGE.fullmatch(part)
        elements = found and range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1))
        if not elements:
            raise BadInput(
                f"{part[:40]!r} is not a range of array indices: "
                "if it is cut short, set SLURM_BITSTR_LEN=0 for sacct"
            )
        if len(indices) + len(elements) > LARGEST_RANGE:
            raise too_many
        indices += elements
    return indices
