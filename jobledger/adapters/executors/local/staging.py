"""Bringing an attempt's input to a directory of its own."""

import os
import tempfile
from collections.abc import Callable

from jobledger.adapters.executors.local import unpacking
from jobledger.adapters.executors.local.attempt import Attempt
from jobledger.adapters.executors.local.scratch import Scratch
from jobledger.adapters.storage import moves
from jobledger.domain import sanity
from jobledger.domain.errors import Refused
from jobledger.domain.job.events import File
from jobledger.domain.job.spec import Spec
from jobledger.domain.site import locations
from jobledger.domain.site.state import Site
from jobledger.engine.messages import Order
from jobledger.engine.port import Port


def starts_afresh(spec: Spec) -> bool:
    return bool(spec.fresh_directory or spec.input_sandbox or spec.input_data)


def is_needed(spec: Spec) -> bool:
    return spec.script is not None or starts_afresh(spec)


def input_lfns(spec: Spec) -> list[str]:
    entries = [*spec.input_data, *filter(sanity.is_lfn, spec.input_sandbox)]
    return list(dict.fromkeys(sanity.lfns(entries)))


def choose_scratch(attempt: Attempt, worker_directory: str) -> Scratch:
    under = locations.scratch(attempt.site) if starts_afresh(attempt.order.spec) else None
    return Scratch.choose(worker_directory, *attempt.id, under)


def stage(port: Port, attempt: Attempt, is_open: Callable[[], bool]) -> None:
    """Fill its scratch with the file `script`, and the input files in the directory `work`."""
    order, spec, scratch = attempt.order, attempt.order.spec, _make_scratch(attempt)
    os.mkdir(work := f"{scratch}/work", 0o700)
    if spec.script and spec.script.digest:
        with open(f"{scratch}/script", "wb") as script:
            script.writelines(port.read_file(spec.script.digest, 0, order.job))
        os.chmod(script.name, 0o700)
    attempt.inputs = fill(
        port, order, attempt.site, work, lambda: is_open() and not attempt.is_abandoned
    )


def fill(
    port: Port, order: Order, site: Site, work: str, is_wanted: Callable[[], bool]
) -> tuple[File, ...]:
    """Put its input files in an empty directory, and give the logical files among them."""
    for sandbox in order.sandboxes or ():
        with tempfile.TemporaryFile(dir=work) as archive:
            # Reading to the end verifies the digest, before anything is unpacked.
            archive.writelines(port.read_file(sandbox, 0, order.job))
            archive.seek(0)
            unpacking.unpack(archive, work, "the sandbox")
    targets: dict[str, str] = {}
    taken = set(os.listdir(work))
    for lfn in input_lfns(order.spec):
        if (name := os.path.basename(lfn)) in taken:
            raise Refused(f"two inputs have the name {name}")
        taken.add(name)
        targets[lfn] = f"{work}/{name}"
    return moves.stage_in(site, targets, is_wanted) if targets else ()


def _make_scratch(attempt: Attempt) -> str:
    scratch, site = attempt.scratch, attempt.site
    assert scratch is not None
    try:
        scratch.make()
    except (OSError, ValueError) as error:
        if scratch.link is None:
            raise
        raise Refused(
            f"cannot use {locations.scratch(site)}, the scratch directory of site {site.name}, on "
            f"{os.uname().nodename}: {getattr(error, 'strerror', error)}. Let the worker's user "
            "write there, or give the site another"
        ) from None
    return scratch.path
