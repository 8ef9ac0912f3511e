"""The directories that stand for S3. Nothing is read or written outside them."""

import os
import shutil
import tarfile
from collections.abc import Mapping
from contextlib import ExitStack

from jobledger.adapters.executors.local import products
from jobledger.adapters.storage.server import partial_name
from jobledger.domain.errors import BadInput
from jobledger.domain.pipeline import uris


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
    names = products.named(path, ".")
    for name in names:
        if products.leads_outside(path, name):
            raise BadInput(f"the link {name} leads out of its directory: copy the file instead")
    return {name: os.path.join(path, name) for name in names}


def pack(directory: str, archive: str) -> None:
    with tarfile.open(archive, "w:gz", compresslevel=1, dereference=True) as tar:
        for name, path in files(directory).items():
            tar.add(path, name)


def publish(sources: Mapping[str, str]) -> None:
    """Copy to each target its source: all or none. As in S3, other files there stay."""
    moves, olds = [], []
    with ExitStack() as undo:
        for target, source in sources.items():
            if os.path.isdir(target):
                raise BadInput(f"a directory is in the way of the output {target}")
            os.makedirs(directory := os.path.dirname(target), exist_ok=True)
            moves.append((new := f"{directory}/{partial_name()}", target))
            undo.callback(_remove, new)
            shutil.copyfile(source, new)
        for new, target in moves:
            if os.path.lexists(target):
                os.rename(target, old := f"{new}.old")
                undo.callback(os.rename, old, target)
                olds.append(old)
            os.rename(new, target)
            undo.callback(_remove, target)
        undo.pop_all()
    for old in olds:
        _remove(old)


def _remove(path: str) -> None:
    if os.path.lexists(path):
        os.unlink(path)
