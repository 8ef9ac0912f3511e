"""Run an `#SBATCH` script with Slurm's variables and output files."""

import os
import shlex

from jobledger.adapters.executors.local.dialects.file_pattern import fill_pattern
from jobledger.adapters.executors.local.dialects.places import (
    host_name,
    output_path,
    start_directory,
    variables,
)
from jobledger.adapters.executors.local.dialects.script import (
    layout,
    program,
    script_argv,
    steps_directory,
)
from jobledger.adapters.executors.local.invocation import (
    NATIVE_ARRAY_ID,
    NATIVE_ID,
    Invocation,
    Setting,
)
from jobledger.domain.job.ids import WHOLE
from jobledger.domain.job.spec import Script

#: Scripts name scratch directories after SLURM_JOB_ID and do sums with it, so each element of an
#: array needs a number of its own.
_ELEMENT_DIGITS = 7


def slurm_invocation(setting: Setting, script: Script) -> Invocation:
    spec = setting.spec
    directory = start_directory(setting, setting.submit_directory, spec.chdir)
    env = _variables(setting, script) | ({} if setting.scheduler else _stand_ins(setting))
    if setting.scheduler == "slurm":
        env |= {"SLURM_JOB_ID": NATIVE_ID, "SLURM_ARRAY_JOB_ID": NATIVE_ARRAY_ID}
    # A sandbox's directory is gone when the job is, and the output must outlast it.
    base = directory if spec.chdir else setting.submit_directory
    default = "slurm-%j.out" if setting.element == WHOLE else "slurm-%A_%a.out"

    def path(pattern: str) -> str:
        return os.devnull if pattern.lower() == "none" else fill_pattern(pattern, env)

    stdout = output_path(setting, base, path(spec.stdout or default))
    return Invocation(
        argv=script_argv(setting, script),
        directory=directory,
        env=env,
        stdin=spec.stdin and os.path.join(directory, path(spec.stdin)),
        stdout=stdout,
        stderr=output_path(setting, base, path(spec.stderr)) if spec.stderr else stdout,
        append=script.append,
    )


def _variables(setting: Setting, script: Script) -> dict[str, str]:
    spec, host = setting.spec, host_name(setting)
    nodes, tasks, cpus_per_task = layout(script, spec.cpus)
    id = str(setting.number)
    if setting.element != WHOLE:
        id += str(setting.element).zfill(_ELEMENT_DIGITS)
    env: dict[str, object] = {
        "SLURMD_NODENAME": host,
        "SLURM_CLUSTER_NAME": "local",
        "SLURM_CPUS_ON_NODE": max(spec.cpus // nodes, 1),
        "SLURM_CPUS_PER_TASK": cpus_per_task,
        "SLURM_GTIDS": 0,
        "SLURM_JOBID": id,
        "SLURM_JOB_ACCOUNT": spec.account,
        "SLURM_JOB_ID": id,
        "SLURM_JOB_NAME": spec.name or script.name,
        "SLURM_JOB_NUM_NODES": nodes,
        "SLURM_JOB_PARTITION": spec.queue or "local",
        "SLURM_JOB_UID": os.getuid(),
        "SLURM_JOB_USER": setting.owner,
        "SLURM_LOCALID": 0,
        "SLURM_NNODES": nodes,
        "SLURM_NODEID": 0,
        "SLURM_NPROCS": tasks,
        "SLURM_NTASKS": tasks,
        "SLURM_NTASKS_PER_NODE": -(-tasks // nodes),
        "SLURM_PROCID": 0,
        "SLURM_RESTART_COUNT": setting.attempt - 1 if setting.attempt > 1 else None,
        "SLURM_SUBMIT_DIR": setting.submit_directory,
        "SLURM_SUBMIT_HOST": setting.submit_host,
        # mpirun reads these together, and must find one host that has room for every task.
        "SLURM_JOB_CPUS_PER_NODE": spec.cpus,
        "SLURM_JOB_NODELIST": host,
        "SLURM_NODELIST": host,
        "SLURM_TASKS_PER_NODE": tasks,
    }
    if spec.memory:
        env["SLURM_MEM_PER_NODE"] = spec.memory // nodes >> 20
        env["SLURM_MEM_PER_CPU"] = spec.memory // spec.cpus >> 20
    if setting.gpus:
        env["SLURM_GPUS"] = len(setting.gpus)
        env["SLURM_GPUS_ON_NODE"] = env["SLURM_GPUS_PER_NODE"] = -(-len(setting.gpus) // nodes)
        env["SLURM_JOB_GPUS"] = ",".join(setting.gpus)
    if setting.element != WHOLE:
        env["SLURM_ARRAY_JOB_ID"] = setting.number
        env["SLURM_ARRAY_TASK_ID"] = setting.element
        if array := spec.array:
            env["SLURM_ARRAY_TASK_COUNT"] = array.size
            env["SLURM_ARRAY_TASK_MIN"] = array.ranges[0][0]
            first, last, step = array.ranges[-1]
            env["SLURM_ARRAY_TASK_MAX"] = last - (last - first) % step
            env["SLURM_ARRAY_TASK_STEP"] = array.ranges[0][2]
    return {name: str(value) for name, value in env.items() if value is not None}


def _stand_ins(setting: Setting) -> dict[str, str]:
    """Hide any real srun and scontrol: to them, this job's number is another job's."""
    programs, steps = os.path.join(setting.scratch, "bin"), steps_directory(setting)
    for directory in (programs, steps):
        os.makedirs(directory, exist_ok=True)
    bodies = {
        "srun": f'exec {shlex.join([*program("srun"), steps])} "$@"',
        "scontrol": (
            f'case "$1 $2" in "show hostname"*) echo {shlex.quote(host_name(setting))};;\n'
            '*) echo "scontrol: the local site has only: show hostnames" >&2; exit 1;; esac'
        ),
    }
    env = {"PATH": programs + os.pathsep + variables(setting)["PATH"]}
    for name, body in bodies.items():
        path = os.path.join(programs, name)
        with open(path, "w") as file:
            file.write(f"#!/bin/sh\n{body}\n")
        os.chmod(path, 0o700)
        # `bash -l` sets PATH afresh, but keeps the functions that it was given.
        env[f"BASH_FUNC_{name}%%"] = f'() {{ {shlex.quote(path)} "$@"; }}'
    return env
