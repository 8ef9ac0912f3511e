"""The closed list of event types. A name here is stored for ever."""

from collections.abc import Callable
from typing import Any

from jobledger.domain import imports, ledger, token, webhook, worker
from jobledger.domain.event import Event
from jobledger.domain.experiment import events as experiment
from jobledger.domain.job import events as job
from jobledger.domain.pipeline import events as pipeline
from jobledger.domain.policy import events as policy
from jobledger.domain.site import events as site
from jobledger.domain.trial import events as trial

EVENTS: dict[str, type[Event]] = {
    kind.TYPE: kind
    for module in (
        job,
        site,
        policy,
        worker,
        ledger,
        imports,
        experiment,
        pipeline,
        trial,
        token,
        webhook,
    )
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, Event) and kind is not Event
}

#: For each type, the functions that turn a payload of schema version 1 into 2, 2 into 3, and so
#: on. Events are written at the newest version, and upcast only when read.
UPCASTERS: dict[str, list[Callable[[dict[str, Any]], dict[str, Any]]]] = {}
