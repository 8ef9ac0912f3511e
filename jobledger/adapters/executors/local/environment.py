"""The variables that a job gets. It never gets the ledger's credentials."""

import os
from collections.abc import Callable

from jobledger.adapters.client.context import environment
from jobledger.domain.ledger import RECORDED_VARIABLES, Context, is_ledger_credential
from jobledger.engine.messages import Order

#: All that another owner's job gets of the worker's variables, since any other could be secret.
_HARMLESS = ("HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "PATH", "LANG")
#: These describe the worker's own allocation, which is not the job's.
_SCHEDULERS = ("SLURM_", "PBS_")


def of_worker(is_own_job: bool) -> dict[str, str]:
    if not is_own_job:
        return {name: os.environ[name] for name in _HARMLESS if name in os.environ}
    return {
        name: value
        for name, value in environment().items()
        if not is_ledger_credential(name) and not name.startswith(_SCHEDULERS)
    }


def of_job(
    order: Order, context: Context, user: str, secret: Callable[[str], str]
) -> dict[str, str]:
    """Later sources win: the worker, the submitter, the spec, and the spec's secrets."""
    env = {
        name: value
        for name, value in of_worker(order.owner == user).items()
        if name == "PATH" or name not in RECORDED_VARIABLES
    }
    env |= of_submitter(order, context) | (order.spec.env or {})
    return env | {name: secret(name) for name in order.spec.secrets}


def of_submitter(order: Order, context: Context) -> dict[str, str]:
    inherited = (order.environment or {}).items()
    return context.env | {k: v for k, v in inherited if not k.startswith(_SCHEDULERS)}
