"""The part of the Python API that proves, exports and restores a ledger."""

import os
from collections.abc import Iterable
from contextlib import closing
from typing import TYPE_CHECKING

from jobledger.adapters.client.connection import Connection
from jobledger.domain.errors import BadInput, Refused

if TYPE_CHECKING:
    from jobledger.adapters.archive.checkpoints import Checkpoint, Path, Report
    from jobledger.engine.proof.messages import End


class Proving(Connection):
    def checkpoint(self, key: "Path | None" = None) -> "Checkpoint":
        """Sign the log as it stands. Keep the result where the database's owner cannot write."""
        from jobledger.adapters.archive import checkpoints, keys

        signer = keys.signing_key(self._home, None if key is None else os.fspath(key))
        return checkpoints.sign(self.port.proof.tree_head(), self.port.now(), signer)

    def verify(
        self, *checkpoints: "Checkpoint | Path", public_keys: Iterable["Path"] = ()
    ) -> "Report":
        """Check the log, the files and the tables. Damage is in the report, and is not raised."""
        from jobledger.adapters.archive.checkpoints import verify_against

        return verify_against(self.port.proof.verify, checkpoints, public_keys, self._home)

    def export(
        self,
        path: "Path",
        *,
        anonymise: bool = False,
        environments: bool = False,
        overwrite: bool = False,
    ) -> "End":
        """Write the whole ledger to a file. `environments` adds submitters' private variables."""
        from jobledger.adapters.archive import export_file
        from jobledger.adapters.archive.new_file import new_file
        from jobledger.engine.proof.messages import End

        if anonymise and environments:
            raise BadInput("an anonymised export cannot hold private environments")
        try:
            with (
                new_file(os.fspath(path), overwrite) as file,
                closing(self.port.proof.export(anonymise, environments)) as records,
            ):
                end = export_file.write(file, records)
        except FileExistsError:
            remedy = "choose another name"
            remedy += ", or give --overwrite" if os.path.isfile(path) else ", for a regular file"
            raise Refused(f"{os.fspath(path)} exists: {remedy}") from None
        assert isinstance(end, End)
        return end

    def restore(self, path: "Path") -> "End":
        """Fill a database that has no ledger. For a private server, open with `set_up=False`."""
        from jobledger.adapters.archive import export_file

        with export_file.opened(os.fspath(path)) as records:
            return self.port.proof.restore(records)


def verify_export(
    path: "Path",
    checkpoints: Iterable["Checkpoint | Path"],
    public_keys: Iterable["Path"],
    home: str,
) -> "Report":
    from jobledger.adapters.archive import export_file
    from jobledger.adapters.archive.checkpoints import verify_against
    from jobledger.engine.proof.inspection import inspect

    with export_file.opened(os.fspath(path)) as records:
        return verify_against(lambda heads: inspect(records, heads), checkpoints, public_keys, home)
