"""Cancel, hold, release and rerun."""

from typing import Annotated

from msgspec import Meta

from jobledger.adapters.client.client import Client
from jobledger.adapters.http.server.routes.queries import Filters, keywords
from jobledger.adapters.http.server.routes.routing import Items, Routes, Strict
from jobledger.adapters.http.server.routes.submitting import Environment
from jobledger.domain.errors import BadInput, NotFound, Refused
from jobledger.domain.job.filter import JobFilter
from jobledger.engine.messages import CHUNK, Action, Change, Control

route = Routes("control")

_ACTIONS: dict[Action, str] = {
    "cancel": "Cancel jobs, and stop those that run.",
    "hold": "Keep waiting jobs from starting.",
    "release": "Let held jobs start.",
    "rerun": "Put failed or cancelled jobs back in the queue.",
}


class Grounds(Strict):
    """Only a rerun uses `environment`."""

    reason: str | None = None
    environment: Environment = {}


class Choice(Grounds):
    """Either `ids` or `filter`. An array's id covers its elements."""

    ids: Annotated[list[str | int], Meta(max_length=CHUNK)] = []
    filter: Filters | None = None


def _control(ledger: Client, action: Action, choice: Choice) -> list[Change]:
    wanted = ledger.filter(**keywords(choice.filter or Filters()))
    if bool(choice.ids) == (wanted != JobFilter()):
        raise BadInput("choose jobs by `ids` or by a `filter` that is not empty, but not both")
    ids = tuple(map(ledger.resolve, choice.ids))
    return ledger.port.control(Control(action, "", ids, wanted, choice.reason, choice.environment))


def _add(action: Action, does: str) -> None:
    def many(ledger: Client, body: Choice) -> Items[Change]:
        return Items(_control(ledger, action, body))

    def one(ledger: Client, id: str, body: Grounds) -> Items[Change]:
        changes = _control(ledger, action, Choice(body.reason, body.environment, [id]))
        if changes and all(change.error for change in changes):
            raise (Refused if changes[0].state else NotFound)(changes[0].error)
        return Items(changes)

    many.__name__, one.__name__ = f"{action}_jobs", f"{action}_job"
    many.__doc__ = f"{does} Each has a result, which says if it was refused."
    one.__doc__ = f"{does} An array's id covers its elements."
    route(f"POST /jobs/{action}", "control")(many)
    route(f"POST /jobs/{{id}}/{action}", "control")(one)


for _action, _does in _ACTIONS.items():
    _add(_action, _does)
