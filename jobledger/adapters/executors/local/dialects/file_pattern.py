"""Slurm's patterns for file names, such as `%x-%A_%3a.out`."""

import re
from collections.abc import Mapping

#: What Slurm writes for `%a` in a job that is no array.
_NO_INDEX = "4294967294"
_WIDEST = 10


def fill_pattern(pattern: str, env: Mapping[str, str]) -> str:
    """`env` holds the SLURM_ variables of the job, or of one of its tasks."""
    if "\\" in pattern:
        return pattern.replace("\\", "")
    job, step = env["SLURM_JOB_ID"], env.get("SLURM_STEP_ID")
    index = env.get("SLURM_ARRAY_TASK_ID", _NO_INDEX)
    numbers = {
        "A": env.get("SLURM_ARRAY_JOB_ID", job),
        "a": index,
        "b": index[-1],
        "J": f"{job}.{step}" if step else job,
        "j": job,
        "n": env["SLURM_NODEID"],
        "r": env.get("SLURM_RESTART_COUNT", "0"),
        "t": env["SLURM_PROCID"],
    }
    texts = {
        "%": "%",
        "N": env["SLURMD_NODENAME"],
        # Slurm's unique id for one run of a job.
        "S": f"{job}-{env.get('SLURM_RESTART_COUNT', '0')}",
        "s": step or "batch",
        "u": env["SLURM_JOB_USER"],
        "x": env["SLURM_JOB_NAME"],
    }

    def meaning(found: re.Match[str]) -> str:
        if found[2] in numbers:
            number = numbers[found[2]]
            return number.zfill(min(int(found[1] or 0), _WIDEST)) if number[0].isdigit() else number
        return texts.get(found[2], found[0])

    return re.sub(r"%([0-9]{0,9})(.)", meaning, pattern)
