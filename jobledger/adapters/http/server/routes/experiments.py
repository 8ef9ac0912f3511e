"""Experiments. They are started and steered on the port, as the Client would add local state."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType, structs

from jobledger.adapters.client import launching
from jobledger.adapters.client.client import Client
from jobledger.adapters.client.experiment_views import ExperimentInfo
from jobledger.adapters.client.jobspec import JobSpec
from jobledger.adapters.formats.experiments.planning import make_plan
from jobledger.adapters.http.server.routes import submitting
from jobledger.adapters.http.server.routes.queries import Past, keywords
from jobledger.adapters.http.server.routes.routing import (
    PAGE,
    Limit,
    Number,
    Page,
    Routes,
    Strict,
    page_after,
)
from jobledger.adapters.http.server.routes.submitting import Environment, Once
from jobledger.adapters.http.server.routes.tokens import Because
from jobledger.domain.experiment.plan import CHANGEABLE, Goal
from jobledger.engine.experiments.messages import Launch, Steering

route = Routes("experiments")

_Space = Annotated[
    dict[str, Any],
    Meta(
        description="In NNI's notation.", examples=[{"x": {"_type": "uniform", "_value": [0, 1]}}]
    ),
]


class NewExperiment(Strict):
    """The fields of a native experiment file. With no `trial`, a program asks for trials."""

    search_space: _Space
    trial: JobSpec | None = None
    name: str | None = None
    tuner: str | dict[str, Any] = "random"
    seed: int | None = None
    goal: Goal = "minimize"
    metric: str = "default"
    target: float | None = None
    concurrency: int | None = None
    max_trials: int | None = None
    max_duration: str | None = None
    early_stop: str | dict[str, Any] | None = None
    environment: Environment = {}


class ExperimentUpdate(Strict):
    """A null lifts a limit."""

    concurrency: int | UnsetType | None = UNSET
    max_trials: int | UnsetType | None = UNSET
    max_duration: str | UnsetType | None = UNSET
    target: float | UnsetType | None = UNSET
    search_space: _Space | UnsetType = UNSET
    reason: str | None = None


class Resumption(ExperimentUpdate):
    rerun_failed: bool = False
    environment: Environment = {}


class Paging(Past):
    after: Number | None = None
    limit: Limit = PAGE


@route("GET /experiments", "experiments.overviews")
def list_experiments(ledger: Client, query: Paging) -> Page[ExperimentInfo]:
    """Experiments, oldest first."""
    found = ledger.experiments(**keywords(query, "after", "limit"))
    return page_after(found, query.after, query.limit, lambda each: each.id)


@route("POST /experiments", "experiments.start", 201)
def start_experiment(ledger: Client, body: NewExperiment, headers: Once) -> ExperimentInfo:
    """Start an experiment. If its trials are jobs, the first ones are submitted too."""
    given = structs.asdict(body)
    environment = given.pop("environment")
    given["trial"] = body.trial and submitting.spec_of(ledger, body.trial, environment)
    launch = Launch(
        make_plan(**given), submitting.CONTEXT, environment=environment, key=headers.key
    )
    return ledger.experiment(ledger.port.experiments.start(launch).number).show()


@route("GET /experiments/{id}", "experiments.overview")
def show_experiment(ledger: Client, id: Number, query: Past) -> ExperimentInfo:
    """An experiment's state, its counts and its best trial."""
    return ledger.experiment(id).show(**keywords(query))


def _steer(ledger: Client, steering: Steering, update: Struct) -> ExperimentInfo:
    given = structs.asdict(update)
    limits = {name: given[name] for name in CHANGEABLE if given.get(name, UNSET) is not UNSET}
    plan = launching.amended(ledger.port.experiments.get(steering.experiment).plan, limits)
    ledger.port.experiments.steer(
        structs.replace(steering, fields=tuple(limits), plan=plan, reason=given["reason"])
    )
    return ledger.experiment(steering.experiment).show()


@route("PATCH /experiments/{id}", "experiments.steer")
def change_experiment(ledger: Client, id: Number, body: ExperimentUpdate) -> ExperimentInfo:
    """Change its limits or its search space. Trials that have begun go on as they are."""
    return _steer(ledger, Steering(id, ""), body)


@route("POST /experiments/{id}/stop", "experiments.steer")
def stop_experiment(ledger: Client, id: Number, body: Because) -> ExperimentInfo:
    """Cancel its open trials, and propose no more until it is resumed."""
    return _steer(ledger, Steering(id, "", "stop"), body)


@route("POST /experiments/{id}/resume", "experiments.steer")
def resume_experiment(ledger: Client, id: Number, body: Resumption) -> ExperimentInfo:
    """Go on, first with the trials that a stop cut short."""
    submitting.require_environment(ledger.port.experiments.get(id).plan.trial, body.environment)
    asked = Steering(
        id, "", "resume", reruns_failed=body.rerun_failed, environment=body.environment
    )
    return _steer(ledger, asked, body)
