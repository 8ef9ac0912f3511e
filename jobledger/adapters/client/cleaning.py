"""Retention, in the Python API."""

from typing import TYPE_CHECKING

from jobledger.adapters.client.connection import Connection

if TYPE_CHECKING:
    from jobledger.engine.retention.port import Cleaned


class Cleaning(Connection):
    def clean(self, *, dry_run: bool = False, **supposing: float | None) -> "Cleaned":
        """Remove the output and sandboxes that the policy no longer keeps.

        A dry run only counts, and may suppose other settings, in seconds: `keep_output=86400`.
        """
        return self.port.retention.clean(dry_run, supposing)
