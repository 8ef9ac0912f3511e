"""What running a `#PBS` script and an `#SBATCH` script have in common."""

import os
import shutil
import sys
from typing import NamedTuple

from jobledger.adapters.executors.local.dialects.places import variables
from jobledger.adapters.executors.local.invocation import Setting
from jobledger.domain.errors import BadInput
from jobledger.domain.job.spec import Script


class Layout(NamedTuple):
    nodes: int
    tasks: int
    cpus_per_task: int | None


def layout(script: Script, cpus: int) -> Layout:
    """The script's own layout, refitted if the command line gave the job other CPUs."""
    if cpus == script.cpus:
        return Layout(script.nodes, script.tasks, script.cpus_per_task)
    one_each = script.tasks > 1 and script.tasks == script.cpus
    tasks = cpus if one_each else min(script.tasks, cpus)
    return Layout(min(script.nodes, tasks), tasks, cpus // tasks)


def signal_delay(script: Script, walltime: float) -> float:
    """A signal at the very start would come before the script could set its trap."""
    return max(walltime - script.signal_lead, min(1, walltime / 2))


def steps_directory(setting: Setting) -> str:
    """Where `srun` lists its tasks, for the signal that warns of the walltime."""
    return os.path.join(setting.scratch, "steps")


def program(module: str) -> tuple[str, ...]:
    """How to start one of this package's programs, whatever Python the job has set up."""
    return sys.executable, "-E", "-P", "-m", f"{__package__}.{module}"


def script_argv(setting: Setting, script: Script) -> tuple[str, ...]:
    argv = list(setting.spec.command)
    argv[argv.index(script.name) if script.name in argv else -1] = os.path.join(
        setting.scratch, "script"
    )
    if setting.scheduler:
        return tuple(argv)
    path = variables(setting)["PATH"]
    # The cluster's /usr/local/bin/bash is this machine's /bin/bash.
    found = shutil.which(argv[0], path=path)
    if not found and argv[0].endswith("sh"):
        found = shutil.which(os.path.basename(argv[0]), path=path)
    if not found:
        raise BadInput(f"the interpreter {argv[0]} is not here: install it, or change the #! line")
    argv[0] = found

    settings = []
    if script.umask is not None:
        settings += ["--umask", str(script.umask)]
    if script.signal and (walltime := setting.spec.walltime):
        delay = signal_delay(script, walltime)
        settings += ["--signal", script.signal, "--after", str(delay)]
        if script.signal_target == "steps":
            settings += ["--steps", steps_directory(setting)]
    return (*program("launch"), *settings, "--", *argv) if settings else tuple(argv)
