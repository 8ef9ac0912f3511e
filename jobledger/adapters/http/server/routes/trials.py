"""An experiment's trials: looking at them, and asking and telling."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from jobledger.adapters.client.client import Client
from jobledger.adapters.client.experiment_views import TrialInfo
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
from jobledger.domain.errors import BadInput
from jobledger.domain.event import PRESENT
from jobledger.domain.trial.metrics import metrics_of
from jobledger.engine.experiments.messages import Telling
from jobledger.engine.messages import CHUNK

route = Routes("trials")

Metric = float | Annotated[dict[str, float], Meta(min_length=1, max_length=100)]


class TrialListing(Paging):
    state: tuple[
        Literal["waiting", "running", "succeeded", "stopped", "failed", "cancelled"], ...
    ] = ()


class Top(Past):
    top: Limit = 1


class Steps(Struct):
    values: list[float | None]
    metrics: dict[str, list[float | None]]


class TrialDetail(TrialInfo, frozen=True):
    curve: Steps


class Asked(Struct):
    """`trial` is null once the experiment has had enough, or is stopped."""

    trial: TrialInfo | None


class Told(Strict):
    """Steps to record, and a `final` metric or an `ending` if the trial is over."""

    steps: Annotated[list[Metric], Meta(max_length=CHUNK)] = []
    first_step: (
        Annotated[
            Number, Meta(description="How many steps came before these, so a repeat counts once.")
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
    curve = ledger.experiment(id).curve(number, **keywords(query))
    return TrialDetail(**structs.asdict(curve.trial), curve=Steps(curve.values, curve.metrics))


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
    first = (
        port.trial(id, number, PRESENT).trial.steps if body.first_step is None else body.first_step
    )
    steps, final = [metrics_of(step) or {} for step in body.steps], metrics_of(body.final)
    port.tell(
        Telling(
            id, number, first, steps, final, body.ending or ("done" if final else None), body.reason
        )
    )
    shown = port.trial(id, number, PRESENT)
    return TrialInfo.of(shown.trial, shown.state)
