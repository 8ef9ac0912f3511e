"""Packing local files into a sandbox. The same files always make the same archive."""

import glob
import os
import stat
import tarfile
from collections.abc import Iterable, Iterator
from typing import IO

from jobledger.domain import sanity, unpacking
from jobledger.domain.policy.state import Policy


def pack(entries: Iterable[str], archive: IO[bytes], policy: Policy) -> list[str]:
    """Write the archive, or give every problem that prevents it.

    Each entry lands under its own last name. Links are followed, so the archive holds none.
    """
    members: dict[str, str] = {}
    problems: list[str] = []
    size = 0
    for entry in entries:
        paths = [entry] if os.path.exists(entry) else sorted(glob.glob(entry))
        if not paths:
            problems.append(f"the input file {entry} does not exist")
        for top in paths:
            for name, path in _walk(os.path.basename(os.path.abspath(top)), top, (), problems):
                if not os.path.samefile(members.setdefault(name, path), path):
                    problems.append(f"the inputs {members[name]} and {path} have the same name")
                size += 0 if os.path.isdir(path) else os.path.getsize(path)
                if problem := sanity.sandbox_size_problem(size, policy):
                    return [*problems, problem]
                if len(members) > unpacking.MOST_SANDBOX_FILES:
                    return [*problems, unpacking.SANDBOX_TOO_MANY]
    if not problems:
        try:
            _write(members, archive)
        except OSError as error:
            problems.append(f"an input file cannot be read: {error}")
    return problems


def _walk(
    name: str, path: str, above: tuple[str, ...], problems: list[str]
) -> Iterator[tuple[str, str]]:
    try:
        mode = os.stat(path).st_mode
        children = sorted(os.listdir(path)) if stat.S_ISDIR(mode) else []
    except OSError as error:
        problems.append(f"the input file {path} cannot be read: {error.strerror}")
        return
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        problems.append(f"the input {path} is neither a file nor a directory")
    elif children and os.path.realpath(path) in above:
        problems.append(f"the input {path} is a link to a directory that holds it")
    else:
        yield name, path
        for child in children:
            inside = (*above, os.path.realpath(path))
            yield from _walk(f"{name}/{child}", os.path.join(path, child), inside, problems)


def _write(members: dict[str, str], archive: IO[bytes]) -> None:
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.PAX_FORMAT) as tar:
        for name, path in sorted(members.items()):
            found, info = os.stat(path), tarfile.TarInfo(name)
            info.mode = 0o755 if found.st_mode & 0o100 else 0o644
            if stat.S_ISDIR(found.st_mode):
                info.type = tarfile.DIRTYPE
                tar.addfile(info)
            else:
                info.size = found.st_size
                with open(path, "rb") as file:
                    tar.addfile(info, file)
