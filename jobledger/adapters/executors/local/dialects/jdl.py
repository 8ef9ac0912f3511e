"""Run a JDL job as DIRAC's job wrapper does: in its sandbox, with its output in files there."""

import os
import re
import shlex
import shutil
import stat

from jobledger.adapters.executors.local.dialects.places import (
    expand,
    output_path,
    sandbox_directory,
    start_directory,
    variables,
)
from jobledger.adapters.executors.local.invocation import Invocation, Setting
from jobledger.domain.errors import BadInput
from jobledger.domain.job.ids import job_id

_SHELL = ("/bin/sh", "-c")
_FIRST_WORD = re.compile(r'"([^"]*)"|[^\s;|&<>]*')


def jdl_invocation(setting: Setting) -> Invocation:
    spec, id = setting.spec, job_id(setting.number, setting.element)
    directory = start_directory(setting, sandbox_directory(setting), spec.chdir)
    env = {"JOBID": id, "DIRACJOBID": id, "DIRACSITE": setting.site}
    env["DIRAC_PROCESSORS"] = str(spec.cpus)
    known = variables(setting) | env
    first, *rest = (word.replace("%j", id) for word in spec.command)
    if spec.command[:2] == _SHELL and len(rest) == 2 and (word := _FIRST_WORD.match(rest[1])):
        # Outside the sandbox the shell finds the program, which may be one of its own commands.
        if sandboxed := _in_sandbox(setting, expand(word[1] or word[0], known)):
            rest[1] = shlex.quote(sandboxed) + rest[1][word.end() :]
        argv = (first, *rest)
    else:
        argv = (*_program(setting, expand(first, known), directory, known["PATH"]), *rest)
    return Invocation(
        argv=argv,
        directory=directory,
        env=env,
        stdin=spec.stdin
        and (_sandbox_copy(setting, spec.stdin) or os.path.join(directory, spec.stdin)),
        stdout=output_path(setting, directory, (spec.stdout or "std.out").replace("%j", id)),
        stderr=output_path(setting, directory, (spec.stderr or "std.err").replace("%j", id)),
    )


def _program(setting: Setting, name: str, directory: str, path: str) -> tuple[str, ...]:
    found = _in_sandbox(setting, name)
    if setting.scheduler:
        return (found or name,)
    found = found or shutil.which(os.path.join(directory, name) if "/" in name else name, path=path)
    if not found:
        raise BadInput(f"the executable {name} is not here: install it, or add it to InputSandbox")
    # DIRAC starts it from a shell, which takes a text with no #! line for a script.
    if os.access(found, os.R_OK):
        with open(found, "rb") as file:
            if not file.read(4).startswith((b"#!", b"\x7fELF")):
                return _SHELL[0], found
    return (found,)


def _in_sandbox(setting: Setting, name: str) -> str | None:
    """The sandbox's copy of the executable, made executable."""
    if os.path.isabs(name) and name not in setting.spec.input_sandbox and shutil.which(name):
        return None
    if copy := _sandbox_copy(setting, name):
        os.chmod(copy, os.stat(copy).st_mode | stat.S_IXUSR)
    return copy


def _sandbox_copy(setting: Setting, name: str) -> str | None:
    """Files land under their base names; those of a directory or an archive keep their paths."""
    sandbox = sandbox_directory(setting)
    for candidate in (name, os.path.basename(name)):
        path = os.path.normpath(os.path.join(sandbox, candidate))
        if path.startswith(sandbox + os.sep) and os.path.isfile(path):
            return path
    return None
