"""Start a job that was written for another system as that system would."""

from jobledger.adapters.executors.local.dialects.jdl import jdl_invocation
from jobledger.adapters.executors.local.dialects.pbs import pbs_invocation
from jobledger.adapters.executors.local.dialects.slurm import slurm_invocation
from jobledger.adapters.executors.local.invocation import Invocation, Setting


def invocation(setting: Setting) -> Invocation:
    """For a job with a script, or from JDL. Raises `BadInput` or `OSError` if it cannot start."""
    script = setting.spec.script
    if script is None:
        return jdl_invocation(setting)
    dialect = pbs_invocation if script.dialect == "pbs" else slurm_invocation
    return dialect(setting, script)
