"""Who is submitting, and from where."""

import grp
import os
import pwd
import sys
from functools import cache

from jobledger.domain.errors import BadInput
from jobledger.domain.ledger import RECORDED_VARIABLES, Context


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
    get = os.environ.get
    env = {name: value for name in RECORDED_VARIABLES if (value := get(name)) is not None}
    import_path = os.path.join(directory, sys.path[0]) if with_import_path and sys.path[0] else None
    return Context(*identity(), os.uname().nodename, directory, env, import_path)


def environment() -> dict[str, str]:
    """The process's variables, less any that are not valid Unicode and so cannot travel."""
    return {
        name: value
        for name, value in os.environ.items()
        if name and (name + value).encode(errors="replace").decode() == name + value
    }
