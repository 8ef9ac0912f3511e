"""Removing steps' directories from the scratch that a worker shares with its executor's jobs."""

import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from jobledger.adapters.executors import tokens
from jobledger.adapters.executors.contract import Workplace
from jobledger.adapters.executors.kubernetes.steps import BENCH
from jobledger.adapters.executors.local.scratch import Scratch
from jobledger.adapters.steps import benches
from jobledger.domain.errors import JobledgerError

_EVERY = 60


@contextmanager
def sweeping(workplace: Workplace) -> Iterator[None]:
    """As the worker joins, as it leaves, and now and then between."""
    is_leaving = threading.Event()

    def keep_sweeping() -> None:
        _sweep(workplace)
        while not is_leaving.wait(_EVERY):
            _sweep(workplace)

    thread = threading.Thread(target=keep_sweeping, name="jobledger-sweeper", daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_leaving.set()
        thread.join()
        _sweep(workplace)


def _sweep(workplace: Workplace) -> None:
    """The ledger says which are left over, so those of live attempts are safe, whoever has them."""
    under, ledger = benches.shared_scratch(workplace.site), workplace.ledger
    with suppress(OSError, JobledgerError):
        names = (name for name in os.listdir(under) if name.endswith(BENCH))
        ids = {n: id for n in names if (id := tokens.attempt_of(ledger, n.removesuffix(BENCH)))}
        if ids:
            with closing(workplace.open_port()) as port:
                over = tokens.ended(port, ids.values())
            for name in (name for name, id in ids.items() if id in over):
                Scratch(f"{under}/{name}").remove()
