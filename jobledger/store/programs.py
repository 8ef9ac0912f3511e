"""Finding PostgreSQL's programs on this machine."""

import glob
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator

from jobledger.domain.errors import Unreachable

_OLDEST = 14


def find(major: int | None = None, prefer: str | None = None) -> str:
    """The directory of a server's programs: of exactly `major`, or else the first new enough."""
    for directory in _candidates(prefer):
        if all(os.access(f"{directory}/{name}", os.X_OK) for name in ("initdb", "pg_ctl")):
            found = _major(directory)
            if found == major or (major is None and found >= _OLDEST):
                return directory
    wanted = f"PostgreSQL {major}, which made this ledger," if major else "PostgreSQL 14 or later"
    raise Unreachable(
        f"{wanted} is not installed. Install it with "
        f"`sudo apt-get install postgresql{f'-{major}' if major else ''}` or "
        f"`conda install -c conda-forge postgresql{f'={major}' if major else ''}`, "
        "or name a server with JOBLEDGER_DB"
    )


def unprivileged(command: list[str]) -> list[str]:
    """PostgreSQL refuses root. In a user namespace it sees another id, and files keep their
    owner and mode."""
    if os.geteuid():
        return command
    return ["unshare", "--user", "--map-user=65534", "--map-group=65534", *command]


def _candidates(prefer: str | None) -> Iterator[str]:
    if prefer:
        yield prefer
    for directory in os.get_exec_path():
        if os.path.exists(program := f"{directory}/initdb"):
            yield os.path.dirname(os.path.realpath(program))
    if pg_config := shutil.which("pg_config"):
        yield _output(pg_config, "--bindir")
    packaged = glob.glob("/usr/lib/postgresql/*/bin") + glob.glob("/usr/pgsql-*/bin")
    yield from sorted(packaged, key=lambda path: (len(path), path), reverse=True)
    if conda := os.environ.get("CONDA_PREFIX"):
        yield f"{conda}/bin"
    yield f"{sys.prefix}/postgresql/bin"


def _major(directory: str) -> int:
    found = re.search(r"\) (\d+)", _output(f"{directory}/pg_ctl", "--version"))
    return int(found[1]) if found else 0


def _output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
