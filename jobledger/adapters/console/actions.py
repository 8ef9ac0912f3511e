"""What the console's forms do. Each gives the words that tell how it went."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

from msgspec.structs import replace

from jobledger.adapters.commands.terminal import plural
from jobledger.adapters.console.pages.jobs import chosen
from jobledger.adapters.console.visit import Page, Visit
from jobledger.domain.errors import BadInput, Forbidden, Refused
from jobledger.domain.job import decisions
from jobledger.domain.job.filter import JobFilter
from jobledger.engine.messages import Action, Control

Form = Mapping[str, Sequence[str]]
_DONE = {"cancel": "Cancelled", "hold": "Held", "release": "Released", "rerun": "Requeued"}


def _first(form: Form, name: str) -> str | None:
    return next(iter(form.get(name, ())), "").strip() or None


def control(visit: Visit, form: Form) -> Page | str:
    action: Any = _first(form, "action")
    if action not in get_args(Action):
        raise BadInput(f"choose one of {', '.join(get_args(Action))}")
    reason, ids, wanted = _first(form, "reason"), tuple(form.get("job", ())), None
    if _first(form, "scope") == "all":
        ids, wanted = (), chosen(visit)
        if wanted == JobFilter():
            raise Refused("set a filter first: that would change every job in the ledger")
        if not _first(form, "confirmed"):
            return _confirmation(visit, action, wanted, reason)
    elif not ids:
        return "No job was ticked."
    # The server's own environment must never take the place of a submitter's.
    changes = visit.port.control(Control(action, visit.who.name, ids, wanted, reason, {}))
    said = f"{_DONE[action]} {plural(sum(change.changed for change in changes), 'job')}."
    errors = [change.error for change in changes if change.error]
    return f"{said} {len(errors):,} refused: {errors[0]}." if errors else said


def _confirmation(visit: Visit, action: str, wanted: JobFilter, reason: str | None) -> Page:
    if not all(map(visit.may_change, wanted.owner or [None])):
        raise Forbidden("this token may not change those jobs")
    if visit.who.role != "operator":
        wanted = replace(wanted, owner=(visit.who.name,))
    changeable = decisions.eligible(action, wanted)
    count = sum(visit.port.count(changeable).values()) if changeable else 0
    return Page("confirm", {"action": action, "count": count, "reason": reason})


def stop_experiment(visit: Visit, form: Form) -> str:
    visit.ledger.experiment(visit.names["id"]).stop(reason=_first(form, "reason"))
    return "Stopped. `jobledger experiment resume` goes on from here."


def stop_pipeline(visit: Visit, form: Form) -> str:
    visit.ledger.pipeline(visit.names["id"]).stop(reason=_first(form, "reason"))
    return "Stopped. `jobledger pipeline retry` goes on from here."
