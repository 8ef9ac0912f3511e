"""An experiment's trials: looking at them, and asking and telling."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.experiment_views import TrialDetail, TrialInfo
from jobledger.adapters.http.server.routes.experiments import Paging
from jobledger.adapters.http.server.routes.queries import Past, keywords
from jobledger.adapters.http.server.routes.routing import (
    Items,
    Limit,
    Number,
    Page,
    Routes,
    Strict,
    page_of,
)
from jobledger.domain.errors import BadInput, Refused
from jobledger.domain.event import PRESENT
from jobledger.domain.trial.metrics import metrics_of, split
from jobledger.engine.experiments.messages import Curve, Telling
from jobledger.engine.messages import CHUNK

route = Routes("trials")

Metric = float | Annotated[dict[str, float], Meta(min_length=1, max_length=100)]


class TrialListing(Paging):
    state: tuple[
        Literal["waiting", "running", "succeeded", "stopped", "failed", "cancelled"], ...
    ] = ()


class Top(Past):
    top: Limit = 1


class Asked(Struct):
    """`trial` is null once the experiment has had enough, or is stopped."""

    trial: TrialInfo | None


class Told(Strict):
    """Steps to record, and a `final` metric or an `ending` if the trial is over."""

    steps: Annotated[list[Metric], Meta(max_length=CHUNK)] = []
    first_step: (
        Annotated[
            Number,
            Meta(description="Steps already recorded before these, so a repeat counts once."),
        ]
        | None
    ) = None
    final: Metric | None = None
    ending: Literal["failed", "stopped"] | None = None
    reason: str | None = None


@route("GET /experiments/{id}/trials", "experiments.trials")
def list_trials(ledger: Client, id: Number, query: TrialListing) -> Page[TrialInfo]:
    """In the order of their numbers."""
    cut = ledger.cut(**keywords(query, "after", "limit", "state"))
    found: list[TrialInfo] = []
    after = -1 if query.after is None else query.after
    while len(found) <= query.limit and (page := ledger.port.experiments.trials(id, after, cut)):
        chosen = [each for each in page if not query.state or each.state in query.state]
        found += [TrialInfo.of(each.trial, each.state) for each in chosen[: query.limit + 1]]
        after = page[-1].trial.number
    return page_of(found, query.limit, lambda trial: trial.number)


@route("GET /experiments/{id}/best", "experiments.best")
def best_trials(ledger: Client, id: Number, query: Top) -> Items[TrialInfo]:
    """The best trials, best first."""
    return Items(ledger.experiment(id).best(query.top, **keywords(query, "top")))


@route("GET /experiments/{id}/trials/{number}", "experiments.curve")
def show_trial(ledger: Client, id: Number, number: Number, query: Past) -> TrialDetail:
    """A trial, with what it reported at each step."""
    return TrialDetail.whole(ledger.experiment(id).curve(number, **keywords(query)))


@route("POST /experiments/{id}/ask", "experiments.ask")
def ask_trial(ledger: Client, id: Number) -> Asked:
    """The next trial, for the caller to run."""
    trial = ledger.port.experiments.ask(id)
    return Asked(TrialInfo.of(trial, "running") if trial else None)


@route("POST /experiments/{id}/trials/{number}/tell", "experiments.tell")
def tell_trial(ledger: Client, id: Number, number: Number, body: Told) -> TrialInfo:
    """Report on a trial that was asked for. Unless it comes back `running`, it is over."""
    port = ledger.port.experiments
    if not (body.steps or body.ending) and body.final is None:
        raise BadInput("tell of `steps`, a `final` metric or an `ending`")
    before = port.trial(id, number, PRESENT).trial
    first = before.steps if body.first_step is None else body.first_step
    steps, final = [metrics_of(step) or {} for step in body.steps], metrics_of(body.final)
    ending = body.ending or ("done" if final else None)
    telling = Telling(id, number, first, steps, final, ending, body.reason)
    after = port.tell(telling)
    # Whoever runs a trial cannot know that it was stopped or cancelled, and is told so with a 200.
    if after.state in ("succeeded", "failed"):
        metric = port.get(id).plan.metric
        # Another request may have ended it since `before` was read.
        is_kept = final is None or (
            after.has_final and split(final, metric) == (after.final, after.others)
        )
        if is_kept and before.state == after.state:
            is_kept = _repeats(body, telling, port.curve(id, number, PRESENT), metric)
        if not is_kept:
            raise Refused(
                f"trial {after.id} has already {after.state}, and this is not what it was told: "
                "nothing was recorded"
            )
    shown = port.trial(id, number, PRESENT)
    return TrialInfo.of(shown.trial, shown.state)


def _repeats(body: Told, telling: Telling, curve: Curve, metric: str) -> bool:
    """Whether a trial that is over has these steps and this ending already."""
    trial = curve.shown.trial
    if body.ending and (body.ending != trial.state or body.reason not in (None, trial.reason)):
        return False
    if body.first_step is None and telling.ending is None:
        return False
    first = trial.steps - len(telling.steps) if body.first_step is None else body.first_step
    if not 0 <= first <= trial.steps - len(telling.steps):
        return False
    for n, step in enumerate(telling.steps, first):
        others = {key: each[n] for key, each in curve.others.items() if each[n] is not None}
        if split(step, metric) != (curve.values[n], others):
            return False
    return True
