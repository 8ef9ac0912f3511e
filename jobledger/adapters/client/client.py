"""The Python API. `docs/python.md` shows it in use."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jobledger.adapters.client.asking import Asking
from jobledger.adapters.client.cleaning import Cleaning
from jobledger.adapters.client.experimenting import Experimenting
from jobledger.adapters.client.feeding import Feeding
from jobledger.adapters.client.granting import Granting
from jobledger.adapters.client.importing import Importing
from jobledger.adapters.client.limiting import Limiting
from jobledger.adapters.client.pipelining import Pipelining
from jobledger.adapters.client.proving import Proving
from jobledger.adapters.client.siting import Siting
from jobledger.adapters.client.supposing import Supposing

if TYPE_CHECKING:
    from jobledger.adapters.checking.finding import Finding
    from jobledger.domain.policy.state import Policy


class Client(
    Asking,
    Cleaning,
    Granting,
    Experimenting,
    Feeding,
    Importing,
    Limiting,
    Pipelining,
    Proving,
    Siting,
    Supposing,
):
    """One connection to a ledger. Use it from one thread at a time."""

    def check_site(
        self,
        name: str,
        *,
        timeout: float = 300,
        on_finding: "Callable[[Finding], None] | None" = None,
    ) -> "list[Finding]":
        """Try a site with a tiny job. Each step is `ok`, a `warning`, a `fault` or `skipped`."""
        from jobledger.adapters.checking.check import check

        # In a database that is still empty, this makes the ledger and its site `local`.
        self.port.tidy()
        found = []
        for finding in check(self, self.site(name), self._access, timeout):
            found.append(finding)
            if on_finding is not None:
                on_finding(finding)
        return found

    def policy(self) -> "Policy":
        return self.port.policy()

    def set_policy(self, *, reason: str | None = None, **settings: Any) -> "Policy":
        """Sizes are bytes, and durations are seconds."""
        return self.port.set_policy(settings, reason)
