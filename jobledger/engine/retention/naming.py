"""Keeping the files that specs are about to name from a cleaning that is under way."""

import io
from collections.abc import Iterable

from jobledger.domain.errors import Refused
from jobledger.domain.job.spec import Spec
from jobledger.domain.sanity import SANDBOX_PREFIX
from jobledger.engine.messages import LocalFiles
from jobledger.store import unused_files
from jobledger.store.database import Database


def stored_sandboxes(spec: Spec | None) -> list[str]:
    return [name for name in spec.input_sandbox if name.startswith(SANDBOX_PREFIX)] if spec else []


def announce(database: Database, specs: Iterable[Spec | None]) -> None:
    """This comes before the sanity checks, so a sandbox that they find is there to stay."""
    naming = [spec for spec in specs if spec and (spec.script or spec.input_sandbox)]
    for text in {spec.script.text for spec in naming if spec.script and not spec.script.digest}:
        unused_files.put(database, io.BytesIO(text.encode()))
    for name in {name for spec in naming for name in stored_sandboxes(spec)}:
        unused_files.want_sandbox(database, name)


def require_packed(database: Database, files: Iterable[LocalFiles]) -> None:
    """A long submit packs its files once, and its first jobs may be over before its last come."""
    for name in {each.sandbox for each in files if each.sandbox}:
        if not unused_files.want(database, name):
            raise Refused(
                "the input files that this submit stored have since been removed under the "
                "retention policy: submit the rest of its jobs again"
            )
