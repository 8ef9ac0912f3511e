"""The variables that a job gets on top of those that its scheduler gives it."""

from collections.abc import Callable

from msgspec.structs import replace

from jobledger.adapters.executors.local import environment
from jobledger.domain.ledger import RECORDED_VARIABLES
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order

#: These tell of the machine or the session that they were set in, and would be wrong on a node.
_OF_A_SESSION = {
    *("HOSTNAME", "HOST", "TMPDIR", "PWD", "OLDPWD", "SHLVL", "_", "DISPLAY", "ENVIRONMENT"),
    *("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "XDG_RUNTIME_DIR", "SSH_AUTH_SOCK"),
}
#: These name places and programs that a cluster behind ssh does not share.
_OF_A_SYSTEM = {*RECORDED_VARIABLES, *environment.HARMLESS, "PYTHONHOME", "LD_PRELOAD"}
#: What a script is told by Jobledger even under its own scheduler, which knows the job by another
#: name and index, and was not asked from where the user was.
_OURS = (
    *("SLURM_JOB_NAME", "SLURM_SUBMIT_DIR", "SLURM_SUBMIT_HOST", "SLURM_ARRAY_"),
    *("SLURM_RESTART_COUNT", "PBS_JOBNAME", "PBS_O_WORKDIR", "PBS_O_HOST"),
    *("PBS_ARRAY_INDEX", "PBS_ARRAYID"),
)


def portable(order: Order, is_remote: bool) -> Order:
    """Without the submitter's variables that do not travel, unless the job names them."""
    dropped = (_OF_A_SESSION | (_OF_A_SYSTEM if is_remote else set())) - {*order.spec.inherit_env}

    def kept(env: dict[str, str] | None) -> dict[str, str]:
        return {name: value for name, value in (env or {}).items() if name not in dropped}

    context = replace(order.context, env=kept(order.context.env))
    return replace(order, context=context, environment=kept(order.environment))


def of_job(
    order: Order, site: Site, user: str, secret: Callable[[str], str], is_remote: bool
) -> dict[str, str]:
    """As on the local site, but the worker's own count only where it is on the cluster."""
    spec = order.spec
    own = {*environment.given(order, site), *(spec.env or ()), *spec.secrets}
    return {
        name: value
        for name, value in environment.of_job(order, site, user, secret).items()
        if name in own or not (is_remote or name in _OF_A_SESSION)
    }


def of_dialect(env: dict[str, str], is_native: bool) -> dict[str, str]:
    """Of the variables that imitate a scheduler, those that the real one does not set better."""
    return {name: value for name, value in env.items() if not is_native or name.startswith(_OURS)}
