"""Who is submitting, and from where."""

import grp
import os
import posix
import pwd
import sys
from functools import cache, lru_cache

from jobledger.domain.errors import BadInput
from jobledger.domain.ledger import RECORDED_VARIABLES, Context

_NAMES = [name.encode() for name in RECORDED_VARIABLES]


@cache
def identity() -> tuple[str, str]:
    """The OS user and group, from the process's ids and not from variables that can be set."""
    uid, gid = os.geteuid(), os.getegid()
    try:
        user = pwd.getpwuid(uid).pw_name
    except KeyError:
        user = f"uid{uid}"
    try:
        return user, grp.getgrgid(gid).gr_name
    except KeyError:
        return user, f"gid{gid}"


def capture(with_import_path: bool) -> Context:
    try:
        directory = os.getcwd()
    except FileNotFoundError:
        raise BadInput("the current directory no longer exists: change to another") from None
    # `os.environ` keeps its values in this dict, and asking it directly is ten times as fast.
    values = tuple(map(posix.environ.get, _NAMES))
    return _context(directory, sys.path[0] if with_import_path else "", values)


@lru_cache(maxsize=1)
def _context(directory: str, import_path: str, values: tuple[bytes | None, ...]) -> Context:
    named = zip(RECORDED_VARIABLES, values, strict=True)
    env = {name: os.fsdecode(value) for name, value in named if value is not None}
    imports = os.path.join(directory, import_path) if import_path else None
    return Context(*identity(), os.uname().nodename, directory, env, imports)


def environment() -> dict[str, str]:
    """The process's variables, less any that are not valid Unicode and so cannot travel."""
    return {
        name: value
        for name, value in os.environ.items()
        if name and (name + value).encode(errors="replace").decode() == name + value
    }
