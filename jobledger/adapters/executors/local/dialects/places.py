"""Where a job starts, finds its programs and writes its output."""

import os
import re
from collections.abc import Mapping

from jobledger.adapters.executors.local.invocation import Setting
from jobledger.domain.errors import BadInput


def variables(setting: Setting) -> dict[str, str]:
    """What the job has before its scheduler adds anything."""
    defaults = {
        "HOME": os.path.expanduser("~"),
        "USER": setting.owner,
        "PATH": os.environ.get("PATH", os.defpath),
    }
    return defaults | setting.submit_env | (setting.spec.env or {})


def expand(text: str, env: Mapping[str, str]) -> str:
    """Fill in `$NAME`, `${NAME}` and a leading `~/`. An unknown name stays as it is."""
    text = re.sub(r"^~(?=/|$)", "${HOME}", text)
    return re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda v: env.get(v[1] or v[2], v[0]), text)


def sandbox_directory(setting: Setting) -> str:
    return os.path.join(setting.scratch, "work")


def start_directory(setting: Setting, default: str, chdir: str | None) -> str:
    if chdir:
        directory = os.path.normpath(os.path.join(setting.submit_directory, chdir))
    elif setting.spec.fresh_directory or setting.spec.input_sandbox or setting.spec.input_data:
        directory = sandbox_directory(setting)
    else:
        directory = default
    if not (setting.scheduler or os.path.isdir(directory)):
        raise BadInput(f"the job starts in {directory}, which is not here: make it, or use --chdir")
    return directory


def output_path(setting: Setting, directory: str, path: str) -> str:
    """The absolute path, with its directories made, so that no job fails for want of `logs/`."""
    path = os.path.normpath(os.path.join(directory, path))
    if not setting.scheduler:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    return path


def host_name(setting: Setting) -> str:
    return "localhost" if setting.scheduler else os.uname().nodename.partition(".")[0]
