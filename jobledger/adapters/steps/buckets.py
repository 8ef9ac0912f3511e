"""The directories that stand for S3. Nothing is read or written outside them."""

import os
import re
import shutil
import tarfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress

from jobledger.adapters.executors.local import products
from jobledger.adapters.storage.server import Unwanted, partial_name
from jobledger.domain.errors import BadInput
from jobledger.domain.pipeline import uris

#: What a worker that was killed as it stored outputs may have left.
_PARTIAL = re.compile(r"(^|/)\.jobledger-\w+\.partial(\.old)?$")


def path_of(uri: str, maps: Mapping[str, str]) -> str:
    if (found := uris.mapped(uri, maps)) is None:
        raise BadInput(f"{uri} is not mapped: give --map PREFIX=DIR")
    if products.leads_outside(*found):
        raise BadInput(f"a symbolic link leads {uri} out of {found[0]}")
    return os.path.normpath(os.path.join(*found))


def files(path: str) -> dict[str, str]:
    """Paths by name: of a file, or of all that a directory holds."""
    if os.path.isfile(path):
        return {os.path.basename(path): path}
    for top, _, entries in os.walk(path, onerror=_unless_absent):
        for entry in (os.path.join(top, each) for each in entries):
            if os.path.islink(entry) and not os.path.exists(entry):
                name = os.path.relpath(entry, path)
                raise BadInput(f"the link {name} leads to no file here: copy the file instead")
    names = [name for name in products.named(path, ".") if not _PARTIAL.search(name)]
    for name in names:
        if products.leads_outside(path, name):
            raise BadInput(f"the link {name} leads out of its directory: copy the file instead")
    return {name: os.path.join(path, name) for name in names}


def _unless_absent(error: OSError) -> None:
    """A directory that cannot be listed must not pass for an empty one."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


def pack(paths: Mapping[str, str], archive: str) -> None:
    with tarfile.open(archive, "w:gz", compresslevel=1, dereference=True) as tar:
        for name, path in paths.items():
            tar.add(path, name)


def publish(sources: Mapping[str, str], is_wanted: Callable[[], bool]) -> None:
    """Copy to each target its source: all or none. As in S3, other files there stay."""
    moves, olds = [], []
    with ExitStack() as undo:
        for target, source in sources.items():
            _make_directory(directory := os.path.dirname(target), undo)
            moves.append((new := f"{directory}/{partial_name()}", target))
            undo.callback(_remove, new)
            shutil.copyfile(source, new)
            if not is_wanted():
                raise Unwanted("it was stopped before its outputs were stored")
        for new, target in moves:
            if os.path.isdir(target):
                raise BadInput(f"a directory is in the way of the output {target}")
            if os.path.lexists(target):
                os.rename(target, old := f"{new}.old")
                undo.callback(os.rename, old, target)
                olds.append(old)
            os.rename(new, target)
            undo.callback(_remove, target)
        undo.pop_all()
    for old in olds:
        _remove(old)


def _make_directory(path: str, undo: ExitStack) -> None:
    if os.path.isdir(path):
        return
    if os.path.lexists(path):
        raise BadInput(f"a file is in the way of the output directory {path}")
    _make_directory(os.path.dirname(path), undo)
    os.makedirs(path, exist_ok=True)
    undo.callback(_remove_if_empty, path)


def _remove_if_empty(directory: str) -> None:
    with suppress(OSError):
        os.rmdir(directory)


def _remove(path: str) -> None:
    if os.path.lexists(path):
        os.unlink(path)
