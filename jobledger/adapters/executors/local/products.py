"""Finding the files that a job declared, without leaving its directory."""

import glob
import os
from collections.abc import Iterator


def matching(root: str, pattern: str) -> list[str]:
    """What a name or a glob stands for. A file that has the very name wins."""
    if os.path.lexists(os.path.join(root, pattern)) or "\0" in pattern:
        return named(root, pattern)
    names = sorted(glob.glob(pattern, root_dir=root, recursive=True))
    return list(dict.fromkeys(file for name in names for file in named(root, name)))


def named(root: str, name: str) -> list[str]:
    """Regular files, with a directory standing for all in it, and any names that lead outside."""
    return list(_walk(root, os.path.normpath(name), ()))


def leads_outside(root: str, name: str) -> bool:
    root = os.path.realpath(root)
    path = os.path.realpath(os.path.join(root, name))
    is_plain = not os.path.isabs(name) and ".." not in name.split("/")
    return not is_plain or os.path.commonpath([root, path]) != root


def _walk(root: str, name: str, above: tuple[str, ...]) -> Iterator[str]:
    if not os.path.exists(path := os.path.join(root, name)):
        return
    if os.path.isfile(path) or leads_outside(root, name):
        yield name
    elif os.path.isdir(path) and (real := os.path.realpath(path)) not in above:
        for child in sorted(glob.glob("*", root_dir=path, include_hidden=True)):
            yield from _walk(root, os.path.normpath(os.path.join(name, child)), (*above, real))
