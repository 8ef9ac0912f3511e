"""Bringing an attempt's input to a directory of its own."""

import os
import shutil
import tarfile
import tempfile

from jobledger.domain import sanity
from jobledger.domain.errors import Refused
from jobledger.domain.job.spec import Spec
from jobledger.engine.messages import Order
from jobledger.engine.port import Port


def starts_afresh(spec: Spec) -> bool:
    return bool(spec.fresh_directory or spec.input_sandbox or spec.input_data)


def is_needed(spec: Spec) -> bool:
    return spec.script is not None or starts_afresh(spec)


def stage(port: Port, order: Order, scratch: str, storage: str | None) -> None:
    """Fill `scratch` with the file `script`, and the input files in the directory `work`."""
    spec, work = order.spec, f"{scratch}/work"
    shutil.rmtree(scratch, ignore_errors=True)
    os.makedirs(work, 0o700)
    if spec.script and spec.script.digest:
        with open(f"{scratch}/script", "wb") as script:
            script.writelines(port.read_file(spec.script.digest))
        os.chmod(script.name, 0o700)
    for sandbox in order.sandboxes or ():
        with tempfile.TemporaryFile(dir=scratch) as archive:
            # Reading to the end verifies the digest, before anything is unpacked.
            archive.writelines(port.read_file(sandbox))
            archive.seek(0)
            with tarfile.open(fileobj=archive) as tar:
                _unpack(tar, work)
    for lfn in sanity.lfns([*spec.input_data, *filter(sanity.is_lfn, spec.input_sandbox)]):
        source = in_storage(storage, lfn)
        if not os.path.isfile(source):
            raise Refused(f"the input {lfn} is not in the site's storage, {storage}")
        if os.path.lexists(target := f"{work}/{os.path.basename(lfn)}"):
            raise Refused(f"two inputs have the name {os.path.basename(lfn)}")
        shutil.copy(source, target)


def _unpack(tar: tarfile.TarFile, work: str) -> None:
    """Debian 12's Python has no extraction filters, and a sandbox needs no links or owners."""
    for member in tar:
        target = os.path.normpath(os.path.join(work, member.name))
        if not f"{target}/".startswith(f"{work}/") or not (member.isfile() or member.isdir()):
            raise Refused(f"the sandbox's {member.name!r} is not a file or directory inside it")
        os.makedirs(target if member.isdir() else os.path.dirname(target), exist_ok=True)
        if content := tar.extractfile(member):
            with open(target, "wb") as file:
                shutil.copyfileobj(content, file)
            os.chmod(target, 0o755 if member.mode & 0o100 else 0o644)


def in_storage(storage: str | None, lfn: str) -> str:
    """Checked here too, since the sanity checks can be switched off."""
    if storage is None:
        raise Refused(f"the site has no storage for {lfn}: set one with `site set --storage`")
    if not lfn.startswith("/") or ".." in lfn.split("/"):
        raise Refused(f"{lfn} is not a path inside the site's storage")
    return storage + lfn
