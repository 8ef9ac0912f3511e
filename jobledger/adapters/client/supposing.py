"""What-if, in the Python API."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from datetime import datetime
from typing import TYPE_CHECKING, Any, Unpack, cast

from msgspec import Struct
from msgspec.structs import replace

from jobledger.adapters.client.connection import Connection
from jobledger.adapters.client.filters import Filters
from jobledger.adapters.client.times import to_datetime
from jobledger.domain.quantities import SECOND

if TYPE_CHECKING:
    from jobledger.domain.simulation.comparison import Comparison
    from jobledger.domain.simulation.simulator import Slot


class StartInfo(Struct, frozen=True, gc=False):
    site: str
    arrived_at: datetime
    started_at: datetime
    #: Seconds between the two.
    wait: float


class Supposing(Connection):
    def what_if(
        self,
        changes: str | os.PathLike[str] | Mapping[str, Any],
        *,
        runs: bool = False,
        **filters: Unpack[Filters],
    ) -> "Comparison[StartInfo]":
        """Play the recorded jobs again under the present rules, and under changed ones.

        `changes` is a what-if file, or a mapping with the same keys. With `runs`, the answer
        lists every attempt's start. Nothing is written to the log.
        """
        from jobledger.adapters.formats import what_if
        from jobledger.engine.past.what_if import WhatIfQuery

        with (
            nullcontext(what_if.parse(changes))
            if isinstance(changes, Mapping)
            else what_if.opened(os.fspath(changes))
        ) as scenario:
            found = self.port.past.what_if(WhatIfQuery(scenario, self.filter(**filters), runs))
        played = [
            replace(
                run,
                recorded=_start(run.recorded),
                unchanged=_start(run.unchanged),
                changed=_start(run.changed),
            )
            for run in found.runs
        ]
        return cast("Comparison[StartInfo]", replace(found, runs=played))


def _start(slot: "Slot | None") -> StartInfo | None:
    if slot is None:
        return None
    wait = (slot.started_at - slot.arrived_at) / SECOND
    return StartInfo(slot.site, to_datetime(slot.arrived_at), to_datetime(slot.started_at), wait)
