"""A stand-in for srun: start a step's tasks on this machine, and exit as the worst of them did."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from typing import IO

from jobledger.adapters.executors.local.dialects.file_pattern import fill_pattern
from jobledger.adapters.formats.slurm.sbatch import Sbatch
from jobledger.domain.errors import BadInput

#: Where srun differs from sbatch: each option's full name, and whether a value follows.
_OWN = {
    **{flag: (flag, False) for flag in ("-E", "-K", "-l", "-u", "-X", "-Z", "--exact")},
    **{
        flag: (flag, False)
        for flag in ("--label", "--overlap", "--unbuffered", "--wait-for-children")
    },
    **{name: (name, True) for name in ("-r", "-T", "-W", "--cpu-bind", "--cpu_bind", "--jobid")},
    **{name: (name, True) for name in ("--mpi", "--relative", "--wait", "--mem_bind")},
}
_UNSUPPORTED = ("--multi-prog", "--container", "--het-group", "--prolog", "--epilog", "--task-")


def main(steps: str, *words: str) -> int:
    options, command = _parse(list(words))
    job = dict(os.environ)
    job_nodes, job_tasks = int(job["SLURM_JOB_NUM_NODES"]), int(job.get("SLURM_NTASKS", 1))
    nodes = int(options.get("--nodes", str(job_nodes)).partition("-")[0])
    per_node = int(options.get("--ntasks-per-node", 0))
    tasks = int(options.get("--ntasks", nodes * per_node or max(job_tasks * nodes // job_nodes, 1)))
    cpus = int(job["SLURM_JOB_CPUS_PER_NODE"])
    if min(nodes, tasks) < 1 or (tasks > max(cpus, job_tasks) and "--overcommit" not in options):
        raise BadInput(
            f"{tasks} tasks do not fit the job's {cpus} CPUs: ask for more in the script"
        )
    per_node = -(-tasks // nodes)
    step = job | {
        "SLURM_NPROCS": str(tasks),
        "SLURM_NTASKS": str(tasks),
        "SLURM_STEP_NUM_TASKS": str(tasks),
        "SLURM_STEP_NODELIST": job["SLURM_JOB_NODELIST"],
        "SLURM_STEP_ID": str(_next_step(steps)),
    }
    if "--cpus-per-task" in options:
        step["SLURM_CPUS_PER_TASK"] = options["--cpus-per-task"]
    for item in options.get("--export", "").split(","):
        name, equals, value = item.partition("=")
        if equals:
            step[name] = value

    with ExitStack() as cleanup:
        files: dict[str, IO[bytes]] = {}

        def stream(option: str, env: dict[str, str]) -> IO[bytes] | None:
            if option not in options:
                return None
            path = os.devnull if options[option] == "none" else fill_pattern(options[option], env)
            if option == "--input":
                return cleanup.enter_context(open(path, "rb"))
            if path not in files:
                mode = "ab" if options.get("--open-mode", "").startswith("a") else "wb"
                files[path] = cleanup.enter_context(open(path, mode))
            return files[path]

        processes = []
        for rank in range(tasks):
            node, local = divmod(rank, per_node)
            place = {"SLURM_PROCID": rank, "SLURM_NODEID": node, "SLURM_LOCALID": local}
            env = step | {name: str(number) for name, number in place.items()}
            process = subprocess.Popen(
                command,
                cwd=options.get("--chdir"),
                env=env,
                stdin=stream("--input", env) or (subprocess.DEVNULL if rank else None),
                stdout=stream("--output", env),
                stderr=stream("--error", env) or stream("--output", env),
            )
            processes.append(process)
            cleanup.callback(process.kill)
            listed = os.path.join(steps, str(process.pid))
            open(listed, "w").close()
            cleanup.callback(os.remove, listed)

        def forward(number: int, _: object) -> None:
            for process in processes:
                process.send_signal(number)

        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, forward)
        codes = [process.wait() for process in processes]
    return max(128 - code if code < 0 else code for code in codes)


def _parse(words: list[str]) -> tuple[dict[str, str], list[str]]:
    options, sbatch = {}, Sbatch()
    while words and words[0].startswith("-") and (word := words.pop(0)) != "--":
        if word.startswith(_UNSUPPORTED):
            raise BadInput(f"{word} is not supported on the local site")
        spelling, _, value = word.partition("=") if word[1:2] == "-" else (word[:2], "", word[2:])
        name, takes_value = _OWN.get(spelling) or sbatch.resolve(spelling)
        if takes_value and spelling == word and words:
            value = words.pop(0)
        elif value and takes_value is False and len(spelling) == 2 and not value.isdigit():
            words.insert(0, f"-{value}")
        options[name] = value
    if not words:
        raise BadInput("there is no command to run")
    return options, words


def _next_step(steps: str) -> int:
    """Appending is atomic, so steps that start together get different numbers."""
    with open(f"{steps}.count", "ab", buffering=0) as counter:
        counter.write(b".")
        return counter.tell() - 1


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except (OSError, ValueError) as error:
        sys.exit(f"srun (Jobledger's stand-in): {error}")
