"""Run a `#PBS` script with the variables, node file and output files of PBS Pro or Torque."""

import os
import re

from jobledger.adapters.executors.local.dialects.places import (
    expand,
    host_name,
    output_path,
    start_directory,
    variables,
)
from jobledger.adapters.executors.local.dialects.script import layout, script_argv
from jobledger.adapters.executors.local.invocation import Invocation, Setting
from jobledger.domain.job.ids import WHOLE, job_id
from jobledger.domain.job.spec import Script

_FROM_SUBMITTER = ("HOME", "LANG", "LOGNAME", "MAIL", "PATH", "SHELL", "TZ")
_NAMES_THE_ELEMENT = re.compile(r"\$\{?PBS_(ARRAYID|ARRAY_INDEX|JOBID)|\^array_index\^")


def pbs_invocation(setting: Setting, script: Script) -> Invocation:
    spec, given = setting.spec, variables(setting)
    directory = start_directory(setting, given["HOME"], spec.chdir and expand(spec.chdir, given))
    env = _variables(setting, script, given, directory)
    streams = {script.join} if script.join else {"stdout", "stderr"}
    paths = {stream: _output(setting, script, stream, given | env) for stream in streams}
    return Invocation(
        argv=script_argv(setting, script),
        directory=directory,
        env=env,
        stdin=spec.stdin and os.path.join(setting.submit_directory, spec.stdin),
        stdout=paths[script.join or "stdout"],
        stderr=paths[script.join or "stderr"],
    )


def _variables(
    setting: Setting, script: Script, given: dict[str, str], directory: str
) -> dict[str, str]:
    spec = setting.spec
    nodes, tasks, threads = layout(script, spec.cpus)
    per_node = max(spec.cpus // nodes, 1)
    temporary = os.path.join(setting.scratch, "tmp")
    os.makedirs(temporary, exist_ok=True)
    submitter = {"LOGNAME": setting.owner} | given
    env: dict[str, object] = {
        **{f"PBS_O_{name}": submitter[name] for name in _FROM_SUBMITTER if name in submitter},
        "ENVIRONMENT": "BATCH",
        "NCPUS": threads or per_node,
        "PBS_ENVIRONMENT": "PBS_BATCH",
        "PBS_JOBDIR": directory,
        "PBS_JOBID": job_id(setting.number, setting.element),
        "PBS_JOBNAME": spec.name or script.name,
        "PBS_NCPUS": spec.cpus,
        "PBS_NODEFILE": _list(
            setting, "nodes", [host_name(setting)] * (spec.cpus if script.torque else tasks)
        ),
        "PBS_NODENUM": 0,
        "PBS_NP": spec.cpus,
        "PBS_NUM_NODES": nodes,
        "PBS_NUM_PPN": per_node,
        "PBS_O_HOST": setting.submit_host,
        "PBS_O_QUEUE": spec.queue or "local",
        "PBS_O_SYSTEM": os.uname().sysname,
        "PBS_O_WORKDIR": setting.submit_directory,
        "PBS_QUEUE": spec.queue or "local",
        "PBS_TASKNUM": 1,
        "PBS_VNODENUM": 0,
        "TMPDIR": temporary,
    }
    if not script.torque:
        env["OMP_NUM_THREADS"] = env["NCPUS"]
    if spec.walltime:
        env["PBS_WALLTIME"] = int(spec.walltime)
    if setting.gpus:
        env["PBS_NGPUS"] = len(setting.gpus)
        env["PBS_GPUFILE"] = _list(
            setting, "gpus", [f"{host_name(setting)}-gpu{n}" for n in setting.gpus]
        )
    if setting.element != WHOLE:
        env["PBS_ARRAY_ID"] = f"{setting.number}[]"
        env["PBS_ARRAY_INDEX"] = env["PBS_ARRAYID"] = setting.element
    # What the script asks for by name outranks these defaults.
    own = {*(spec.env or ()), *(name for name in spec.inherit_env if name in given)}
    return {name: str(value) for name, value in env.items() if name not in own}


def _list(setting: Setting, name: str, lines: list[str]) -> str:
    path = os.path.join(setting.scratch, name)
    with open(path, "w") as file:
        file.writelines(f"{line}\n" for line in lines)
    return path


def _output(setting: Setting, script: Script, stream: str, env: dict[str, str]) -> str:
    element = "" if setting.element == WHOLE else str(setting.element)
    suffix = element and ("-" if script.torque else ".") + element
    letter, ending = ("o", "OU") if stream == "stdout" else ("e", "ER")
    default = f"{env['PBS_JOBNAME'].replace('/', '_')}.{letter}{setting.number}{suffix}"
    if stream in script.left_at_home:
        return output_path(setting, env["HOME"], default)
    written: str | None = getattr(setting.spec, stream)
    if not written:
        return output_path(setting, setting.submit_directory, default)

    # Every host is this one. After a host's name, a relative path starts from the home directory.
    path, on_host = re.subn(r"^[\w.$@{}-]*:", "", written)
    path = expand(path, env).replace("^array_index^", element)
    path = os.path.join(env["HOME"] if on_host else setting.submit_directory, path)
    if path.endswith("/") or os.path.isdir(path):
        return output_path(
            setting, path, default if script.torque else f"{env['PBS_JOBID']}.{ending}"
        )
    if script.torque and path != os.devnull and not _NAMES_THE_ELEMENT.search(written):
        path += suffix
    return output_path(setting, setting.submit_directory, path)
