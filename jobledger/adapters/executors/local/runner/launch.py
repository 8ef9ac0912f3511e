"""What commands and functions have in common when they start."""

import os

from jobledger.adapters.executors.local import wire
from jobledger.adapters.executors.local.invocation import Invocation
from jobledger.domain.job.ids import WHOLE, split_id


def variables(task: wire.Task) -> dict[str, str]:
    element = split_id(task.job)[1] if task.job[-1] == "]" else WHOLE
    found = {"JOBLEDGER_JOB_ID": task.job, "JOBLEDGER_ATTEMPT": str(task.attempt)}
    return found if element == WHOLE else found | {"JOBLEDGER_ARRAY_INDEX": str(element)}


def plain_invocation(task: wire.Task) -> Invocation:
    """In the names of a job's own stream files, `{id}` and `{attempt}` are filled in."""
    spec = task.spec
    stdin, stdout, stderr = (
        name and os.path.join(
            task.directory, name.replace("{id}", task.job).replace("{attempt}", str(task.attempt))
        )
        for name in (spec.stdin, spec.stdout, spec.stderr)
    )  # fmt: skip
    return Invocation(spec.command, task.directory, {}, stdin, stdout, stderr)
